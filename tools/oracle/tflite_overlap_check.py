"""Run plans whose outputs overlap their inputs on the real TFLite Micro interpreter.

Usage: tflite_overlap_check.py MEMSTAT COUNT            on the first COUNT random networks
       tflite_overlap_check.py MEMSTAT MODEL.tflite...  on these models

It needs the tflite-micro package. It prints a CSV row of heads for each model, and exits with 1 if any copy
fails `memstat verify`, gives other output bits than its original, has another head than memstat reported,
has a larger head than its original, or does not run in the arena that memstat recommends.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tflite_micro_check import AMPLE, ask, run
from tflite_networks import Network

OVERLAP = ["--overlap", "--set", "kernels=reference"]
PLANS = {"apart": [], "in_place": ["--in-place"], "overlap": OVERLAP, "overlap_reorder": [*OVERLAP, "--reorder"]}


def check(memstat: str, model: Path, copy: Path) -> tuple[list[int], list[str]]:
    """Return the real heads of the original and of each copy, and what went wrong."""
    original, _, outputs = run(model, AMPLE)
    heads, faults = [original], []
    for name, flags in PLANS.items():
        promised = ask(memstat, "plan", model, "-o", copy, *flags)["best_bytes"]
        ask(memstat, "verify", copy)  # it raises unless the plan is valid
        report = ask(memstat, copy)
        sizes = [report["activations"][key] for key in ("lower_bound_bytes", "best_bytes", "runtime_bytes")]
        head, _, new_outputs = run(copy, report["ram"]["limit_bytes"])
        heads.append(head)
        rules = {
            "other outputs": new_outputs == outputs,
            "another head": head == promised == sizes[-1],
            "a larger head": head <= original,
            "figures out of order": sizes == sorted(sizes),
        }
        faults += [f"{name}: {fault}" for fault, holds in rules.items() if not holds]
    return heads, faults


def passes(memstat: str, model: Path, copy: Path) -> bool:
    """Check a model in a process of its own, because the interpreter aborts on some errors."""
    if os.fork() == 0:
        status = 1
        try:
            heads, faults = check(memstat, model, copy)
            print(model.stem, *heads, "; ".join(faults), sep=",", flush=True)
            status = int(bool(faults))
        except (RuntimeError, subprocess.CalledProcessError) as error:
            print(model.stem, *[""] * (1 + len(PLANS)), type(error).__name__, sep=",", flush=True)
        finally:
            os._exit(status)
    return os.wait()[1] == 0


def main(memstat: str, *arguments: str) -> int:
    print("model", "original", *PLANS, "faults", sep=",", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        models = [Path(argument) for argument in arguments]
        if arguments[0].isdigit():
            models = [Path(folder, f"{seed}.tflite") for seed in range(int(arguments[0]))]
            for seed, model in enumerate(models):
                model.write_bytes(Network(seed).grow())
        failed = [model.stem for model in models if not passes(memstat, model, Path(folder, "copy.tflite"))]
    print(f"{len(failed)} of {len(models)} failed", *failed, file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
