"""Run the copies that `memstat plan` makes on the real TFLite Micro interpreter, with each kernel library.

A copy for any library runs with every runner, and one for a named library with that library's.
It must pass `memstat verify`, and give its original's output bits, with the head that memstat reports,
in the arena that it recommends. It may not need more RAM than its original.

It needs the tflite-micro package, and a runner for each library: see tflite_micro_run.cpp.
It prints a CSV row for each run of a copy, and exits with 1 if any has a fault.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tflite_networks import Network, with_feature_map
from tflite_runner import run, seeded_inputs


def ask(*command: str | Path) -> Any:
    """Return memstat's answer, or None if it fails."""
    done = subprocess.run([*command, "--format", "json"], capture_output=True, check=False)
    return None if done.returncode else json.loads(done.stdout)


def plans(libraries: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the flags of each kind of copy, and the libraries that it must run with."""
    yield [], libraries
    yield ["--in-place", "--reorder"], libraries
    for library in libraries:
        yield ["--overlap", "--set", f"kernels={library}"], [library]
    yield ["--overlap", "--reorder", "--set", f"kernels={libraries[0]}"], libraries[:1]


def check(memstat: str, runners: dict[str, str], model: Path, copy: Path) -> Iterator[tuple[object, ...]]:
    """Yield the flags, the library, the original's real head, the copy's reported one, and what went wrong."""
    inputs = seeded_inputs(model)
    originals = {library: run(runner, model, inputs) for library, runner in runners.items()}
    for flags, libraries in plans(list(runners)):
        planned = ask(memstat, "plan", model, "-o", copy, "--time-limit", "1s", *flags)
        for library in libraries:
            setting = ["--set", f"kernels={library}"]
            before = originals[library]
            report = planned and ask(memstat, copy, *setting)
            if not before or not report:
                fault = "no copy" if before else "a copy of a model that does not run" if planned else ""
                yield " ".join(flags), library, "", "", fault
                continue
            after = run(runners[library], copy, inputs, report["ram"]["limit_bytes"])
            sizes = [report["activations"][key] for key in ("lower_bound_bytes", "best_bytes", "runtime_bytes")]
            faults = {
                "does not run": not after,
                "not valid": not ask(memstat, "verify", copy, *setting),
                "other outputs": after and after.outputs != before.outputs,
                # A portable build of CMSIS-NN leaves out some of the scratch that its builds for Arm take.
                "another head": after and (after.head > sizes[-1] or after.head < sizes[-1] and library == "reference"),
                "more RAM": report["ram"]["bytes"] > ask(memstat, model, *setting)["ram"]["bytes"],
                "figures out of order": sizes != sorted(sizes),
            }
            yield " ".join(flags), library, before.head, sizes[-1], "; ".join(name for name, found in faults.items() if found)


def models(arguments: list[str]) -> Iterator[tuple[str, bytes]]:
    if arguments[0].isdigit():
        for seed in range(int(arguments[0])):
            yield str(seed), Network(seed).grow()
        return
    for path in map(Path, arguments):
        file = path.read_bytes()
        yield path.stem, file
        yield path.stem + " with a feature map", with_feature_map(file)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("memstat")
    parser.add_argument("models", nargs="+", help="files, or a count of random networks")
    parser.add_argument("--runner", action="append", required=True, metavar="LIBRARY=PROGRAM")
    options = parser.parse_args()
    runners = dict(runner.split("=", 1) for runner in options.runner)

    print("model,flags,library,original,reported,faults")
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.tflite")
        for name, file in models(options.models):
            model.write_bytes(file)
            for row in check(options.memstat, runners, model, Path(folder, "copy.tflite")):
                print(name, *row, sep=",", flush=True)
                failed += [name] if row[-1] else []
    print(f"{len(set(failed))} failed", *dict.fromkeys(failed), file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
