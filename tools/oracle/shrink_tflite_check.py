"""Run the copies that `memstat shrink` makes of TFLite models on the real interpreters.

Each model is shrunk with no kernel library named, and again for each library that has a runner. On TFLite Micro, a copy
must give its original's output bits, with the head that memstat reports, in the arena that it recommends.
On LiteRT it must give them with the reference kernels, and come within rounding with the default ones.

It needs the packages tflite-micro and ai-edge-litert, and a runner for each library: see tflite_micro_run.cpp.
It prints a CSV row for each copy, whose time is a multiple of the original's, and exits with 1 if any has a fault.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from shrink_tflite_networks import TallNetwork
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema
from tflite_networks import with_feature_map
from tflite_runner import Run, run

CALLS = 2  # the second finds the arena as the first left it
RANGES = {"float32": (-1, 1), "uint8": (0, 256), "int8": (-128, 128), "int16": (-20000, 20000)}

Arrays = list[Any]


def ask(*command: str | Path) -> Any:
    """Return memstat's answer, or None if it exits with 1."""
    done = subprocess.run([*command, "--format", "json"], capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise RuntimeError(done.stderr.strip())
    return None if done.returncode else json.loads(done.stdout)


def random_inputs(model: Path) -> list[Arrays]:
    random = np.random.default_rng(0)
    graph = schema.ModelT.InitFromPackedBuf(model.read_bytes(), 0).subgraphs[0]
    types = {getattr(schema.TensorType, name.upper()): name for name in RANGES}
    tensors = [(types[graph.tensors[i].type], graph.tensors[i].shape) for i in graph.inputs]
    return [[random.uniform(*RANGES[dtype], shape).astype(dtype) for dtype, shape in tensors] for _ in range(CALLS)]


def on_micro(runner: str, model: Path, arena: int, inputs: list[Arrays]) -> Run:
    if done := run(runner, model, b"".join(array.tobytes() for call in inputs for array in call), arena):
        return done
    raise RuntimeError(f"{model.name} fails on {Path(runner).name}")


def on_litert(model: Path, kernels: OpResolverType, inputs: list[Arrays]) -> Arrays:
    interpreter = Interpreter(str(model), num_threads=1, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    outputs = []
    for call in inputs:
        for details, array in zip(interpreter.get_input_details(), call, strict=True):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        outputs += [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
    return outputs


def distance(these: Arrays, those: Arrays) -> float:
    """Return the largest difference between two lists of outputs, as a share of the output's range."""
    pairs = [(a.astype(np.float64), b.astype(np.float64)) for a, b in zip(these, those, strict=True)]
    return max(float(np.abs(a - b).max() / max(np.ptp(a), 1e-9)) for a, b in pairs)


def litert_faults(model: Path, copy: Path, inputs: list[Arrays]) -> Iterator[str]:
    try:
        exact = on_litert(model, OpResolverType.BUILTIN_REF, inputs)
    except ValueError:
        print("LiteRT does not load this original", file=sys.stderr)
        return
    if distance(exact, on_litert(copy, OpResolverType.BUILTIN_REF, inputs)) != 0:
        yield "other outputs with LiteRT's reference kernels"
    # The default kernels round otherwise than the reference ones, and LiteRT may use either kind within a loop.
    usual = on_litert(model, OpResolverType.AUTO, inputs)
    if (far := distance(usual, on_litert(copy, OpResolverType.AUTO, inputs))) > max(2 * distance(exact, usual), 1e-5):
        yield f"outputs {far:.1%} off with LiteRT's default kernels"


def check(options: argparse.Namespace, model: Path, folder: Path) -> Iterator[tuple[list[object], list[str]]]:
    """Yield the figures and the faults of each copy of a model."""
    runners = dict(pair.split("=", 1) for pair in options.runner)
    inputs = random_inputs(model)
    ample = 2 * ask(options.memstat, model)["ram"]["limit_bytes"]
    originals = {library: on_micro(runner, model, ample, inputs) for library, runner in runners.items()}
    copy = folder / "copy.tflite"
    for named in ["", *runners]:
        flags = ["--max-extra-work", options.max_extra_work] + ["--set", f"kernels={named}"] * bool(named)
        shrunk = ask(options.memstat, "shrink", model, "-o", copy, *flags)
        if not shrunk:
            yield [named, "", "", "", ""], []
            continue
        faults = [] if ask(options.memstat, "verify", copy) else ["verify refuses it"]
        times = []
        for library in [named] if named else runners:
            reported = ask(options.memstat, copy, "--set", f"kernels={library}")
            arena = min(reported["ram"]["limit_bytes"], shrunk["after"]["limit_bytes"])
            before, after = originals[library], on_micro(runners[library], copy, arena, inputs)
            # A build for this machine lacks the buffers that a library takes only for a board's instructions.
            head = reported["activations"]["runtime_bytes"]
            times.append(round(after.seconds / max(before.seconds, 1e-6), 2))
            rules = {
                "other outputs": after.outputs == before.outputs,
                "another head": after.head == head if library == "reference" else after.head <= head,
                "a larger head": after.head <= before.head,
            }
            faults += [f"{fault} with {library}" for fault, holds in rules.items() if not holds]
        loops = sum("as a loop" in change for change in shrunk["changes"])
        faults += litert_faults(model, copy, inputs)
        yield [named, loops, shrunk["before"]["limit_bytes"], shrunk["after"]["limit_bytes"], times[0]], faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("memstat")
    parser.add_argument("models", nargs="+", help="files, or the seeds of random networks, such as 0..499")
    parser.add_argument("--runner", action="append", required=True, metavar="LIBRARY=PROGRAM")
    parser.add_argument("--max-extra-work", default="100%")
    options = parser.parse_args()
    names: list[str] = []
    for name in options.models:
        first, _, last = name.partition("..")
        names += map(str, range(int(first), int(last) + 1)) if first.isdigit() and last.isdigit() else [name]

    print("model,kernels,loops,before,after,time,faults", flush=True)
    failed = set()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.tflite")
        for name in names:
            model.write_bytes(TallNetwork(int(name)).grow() if name.isdigit() else with_feature_map(Path(name).read_bytes()))
            try:
                rows = list(check(options, model, Path(folder)))
            except (RuntimeError, ValueError) as error:
                rows = [(["", "", "", "", ""], [repr(error).replace(",", " ")])]
            for figures, faults in rows:
                print(Path(name).stem, *figures, "; ".join(faults), sep=",", flush=True)
                failed |= {name} if faults else set()
    print(f"{len(failed)} of {len(names)} failed", *sorted(failed), file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
