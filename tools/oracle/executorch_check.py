"""Hold memstat's copies of ExecuTorch programs against the real runtime.

Usage: executorch_check.py MEMSTAT RUNNER MODEL.pte...

RUNNER is executorch_run.cpp, built as its first lines say. Each model is planned in four ways, and each copy is then
planned once more. Every copy must pass `memstat verify` and be no larger. It must also give the original's output bits
under each use that the original bears: methods that take turns in the same buffers, inputs that are set once, outputs
that are fed back, and dynamic inputs that are broadcast. It prints one CSV row for each model and way, and exits with 1
if any fails.
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

WAYS = [[], ["--in-place"], ["--reorder"], ["--in-place", "--reorder"]]
POISON = 0xFF  # as a float it is NaN, which spreads to the outputs
SHARED_STATE_MEMORY = 2

# Each kind of inputs, with the careful kind that gives the right outputs for it.
CAREFUL = {"fresh": "fresh", "once": "same", "fed": "cloned", "rows": "rows", "columns": "columns"}

Outputs = dict[str, str]  # by method: a hash


class Use(NamedTuple):
    """A way to run a program, as the runner's arguments."""

    fill: int
    shared: str
    inputs: str


def run(runner: str, model: Path, use: Use, weights: Path) -> Outputs:
    """Return what the runtime gives, which is nothing if it cannot run the model."""
    command = [runner, str(model), *map(str, use), *([str(weights)] if weights.exists() else [])]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return {line.split()[0]: line.split()[1] for line in done.stdout.splitlines()}


def memories(memstat: str, model: Path) -> list[dict[str, int]]:
    """Return the size of each memory of each method."""
    report = json.loads(subprocess.run([memstat, str(model), "--format=json"], capture_output=True, check=True).stdout)
    return [{m["name"]: m["total_bytes"] for m in control["managers"]} for control in report["streams"][0]["controls"]]


def planned_bytes(memstat: str, model: Path) -> int:
    return sum(sum(method.values()) for method in memories(memstat, model))


def uses_borne(memstat: str, runner: str, model: Path, weights: Path) -> dict[Use, Outputs]:
    """Return the outputs that are right under each use. A method that the use spoils in the original is left out."""
    methods = memories(memstat, model)
    sizes = {method.get(f"Memory{SHARED_STATE_MEMORY}") for method in methods}
    apart = str(SHARED_STATE_MEMORY) if len(methods) > 1 and len(sizes) == 1 and all(sizes) else "0"
    # Poison shows a read of bytes that nothing wrote, but state without initial data needs zeros.
    zeroed, poisoned = (run(runner, model, Use(fill, apart, "same"), weights) for fill in (0, POISON))
    fill = POISON if poisoned == zeroed else 0
    borne = {}
    for inputs, careful in CAREFUL.items():
        right = run(runner, model, Use(fill, apart, careful), weights)
        for shared in [apart, "all"][: len(methods)]:
            use = Use(fill, shared, inputs)
            if outputs := dict(run(runner, model, use, weights).items() & right.items()):
                borne[use] = outputs
    return borne


def check(memstat: str, runner: str, model: Path, folder: Path) -> list[dict[str, Any]]:
    weights = model.with_suffix(".ptd")
    borne = uses_borne(memstat, runner, model, weights)
    tried = {model.read_bytes()}
    rows = []
    for flags in WAYS:
        sizes = [planned_bytes(memstat, model)]
        faults = set()
        source = model
        for copy in (folder / "once.pte", folder / "twice.pte"):
            copy.write_bytes(source.read_bytes())  # it stays so if nothing is saved
            planned = subprocess.run([memstat, "plan", source, "-o", copy, *flags], capture_output=True, check=False)
            if planned.returncode != 0:
                faults.add("REFUSED")
            sizes.append(planned_bytes(memstat, copy))
            if sizes[-1] > sizes[-2]:
                faults.add("LARGER")
            if subprocess.run([memstat, "verify", copy], capture_output=True, check=False).returncode != 0:
                faults.add("INVALID")
            if copy.read_bytes() not in tried:
                tried.add(copy.read_bytes())
                for use, right in borne.items():
                    if not right.items() <= run(runner, copy, use, weights).items():
                        faults.add(f"DIFFERENT({use.inputs},{use.shared})")
            source = copy
        rows.append(
            {
                "model": model.name,
                "flags": " ".join(flags),
                "stored_bytes": sizes[0],
                "planned_bytes": sizes[1],
                "uses": len(borne),
                "faults": " ".join(sorted(faults)),
            }
        )
    return rows


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    memstat, runner, *models = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for model in models for row in check(memstat, runner, Path(model), Path(folder))]
    writer = csv.DictWriter(sys.stdout, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    sys.exit(any(row["faults"] for row in rows))


if __name__ == "__main__":
    main()
