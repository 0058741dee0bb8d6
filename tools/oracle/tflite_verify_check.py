"""Spoil the plans in TFLite files on purpose, and hold `memstat verify` to the real interpreter.

In a file with loops over rows, each loop's result is put at several leads below its input. In any file,
tensors that have one offset are moved a little. A copy that `verify` passes must give the same outputs.

It needs the tflite-micro package, and a runner: see tflite_micro_run.cpp.
It prints how many copies had each verdict and each outcome, and exits with 1 if a valid one was wrong.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema
from tflite_runner import run, seeded_inputs

HEADER = 3  # words before the offsets
ALIGNMENT = 16
FAR = 4 << 20  # beyond every tensor


def offline_plan(model: Any) -> Any:
    """Return the offsets, as a view of the file's bytes, or None."""
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == b"OfflineMemoryAllocation":
            return model.Buffers(entry.Buffer()).DataAsNumpy().view(np.int32)[HEADER:]
    return None


def carried_values(model: Any) -> Iterator[list[list[int]]]:
    """Yield for each loop, and each value that it carries, the places in the plan of that value's five tensors."""
    graphs = [model.Subgraphs(i) for i in range(model.SubgraphsLength())]
    starts = np.cumsum([0, *(graph.TensorsLength() for graph in graphs)])
    for loop in map(graphs[0].Operators, range(graphs[0].OperatorsLength())):
        if loop.BuiltinOptionsType() == schema.BuiltinOptions.WhileOptions:
            options = schema.WhileOptions()
            options.Init(loop.BuiltinOptions().Bytes, loop.BuiltinOptions().Pos)
            condition, body = options.CondSubgraphIndex(), options.BodySubgraphIndex()
            inner = [(condition, graphs[condition].Inputs), (body, graphs[body].Inputs), (body, graphs[body].Outputs)]
            yield [
                [loop.Inputs(k), loop.Outputs(k), *(starts[graph] + tensor(k) for graph, tensor in inner)]
                for k in range(loop.InputsLength())
            ]


def shorter_leads(model: Any, plan: Any) -> Iterator[dict[int, int]]:
    """Yield new offsets that move a loop's input and its result to a place of their own, ever closer together."""
    loops = list(carried_values(model))
    values = [value for loop in loops for value in loop]
    for loop in loops:
        inputs = [value for value in loop if value[3] == value[4]]
        results = [value for value in loop if model.Subgraphs(0).Tensors(value[0]).IsVariable()]
        if not inputs or not results or plan[results[0][0]] > plan[inputs[0][0]]:
            continue
        # An image that one loop hands to the next moves in both.
        x, y = ([place for value in values if set(value) & set(image) for place in value] for image in (inputs[0], results[0]))
        lead = plan[inputs[0][0]] - plan[results[0][0]]
        for shortfall in [0, *(ALIGNMENT << shift for shift in range(0, 10, 2))]:
            yield dict.fromkeys(x, FAR + lead - shortfall) | dict.fromkeys(y, FAR)


def nudges(plan: Any, count: int) -> Iterator[dict[int, int]]:
    """Yield new offsets that move one tensor, or those near it in the file that have its offset."""
    random = np.random.default_rng(0)
    for chosen in random.choice(np.flatnonzero(plan >= 0), count):
        reach = random.choice([0, 3, len(plan)])
        offset = max(plan[chosen] + random.choice([-1, 1]) * (ALIGNMENT << random.integers(6)), 0)
        yield {index: offset for index in np.flatnonzero(plan == plan[chosen]) if abs(index - chosen) <= reach}


def check(options: argparse.Namespace, path: Path, copy: Path) -> Iterator[tuple[str, str, str]]:
    """Yield the kind of change, the verdict and the outcome of each spoilt copy."""
    file = bytearray(path.read_bytes())
    model = schema.Model.GetRootAs(file)
    plan = offline_plan(model)
    inputs = seeded_inputs(path)
    start = time.monotonic()
    right = run(options.runner, path, inputs)
    patience = 2 + 10 * (time.monotonic() - start)  # a wrong plan may spoil a loop's counter
    if plan is None or right is None:
        return
    own = plan.copy()
    for kind, changes in ("lead", shorter_leads(model, own)), ("nudge", nudges(own, options.nudges)):
        for change in changes:
            plan[:] = own
            plan[list(change)] = list(change.values())
            copy.write_bytes(file)
            verify = [options.memstat, "verify", copy, "--set", f"kernels={options.kernels}"]
            verdict = "refused" if subprocess.run(verify, capture_output=True, check=False).returncode else "valid"
            got = run(options.runner, copy, inputs, seconds=patience)
            outcome = "same" if got and got.outputs == right.outputs else "wrong"
            if (verdict, outcome) == ("valid", "wrong"):
                print(f"{path}: verify passes {change}", file=sys.stderr)
            yield kind, verdict, outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("memstat")
    parser.add_argument("runner")
    parser.add_argument("copies", nargs="+", type=Path, help="planned files, best with feature maps as outputs")
    parser.add_argument("--kernels", default="reference", help="the runner's library")
    parser.add_argument("--nudges", type=int, default=8, help="for each file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts = Counter(row for path in options.copies for row in check(options, path, Path(folder, "copy.tflite")))
    print("change,verdict,outputs,copies")
    for row, count in sorted(counts.items()):
        print(*row, count, sep=",")
    return int(any(row[1:] == ("valid", "wrong") for row in counts))


if __name__ == "__main__":
    sys.exit(main())
