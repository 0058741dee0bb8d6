"""Hold memstat's copies of ExecuTorch programs against the real runtime.

Usage: executorch_check.py MEMSTAT RUNNER MODEL.pte...

RUNNER is executorch_run.cpp, built as its first lines say. Each model is planned in four ways, and each copy is then
planned once more. Every copy must pass `memstat verify`, be no larger, and give the original's output bits.
It prints one CSV row for each model and way, and exits with 1 if any fails.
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


class Run(NamedTuple):
    outputs: list[list[str]]  # for each method: its name, a hash, and the number of values that are not finite
    allocator_bytes: int


def run(runner: str, model: Path, fill: int, shared: int, weights: Path) -> Run | None:
    """Return what the runtime gives, or None if it cannot run the model."""
    command = [runner, str(model), str(fill), str(shared), *([str(weights)] if weights.exists() else [])]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return None
    rows = [line.split() for line in done.stdout.splitlines()]
    return Run([row[:3] for row in rows], sum(int(row[3]) for row in rows))


def report(memstat: str, model: Path) -> Any:
    return json.loads(subprocess.run([memstat, str(model), "--format=json"], capture_output=True, check=True).stdout)


def memories(described: Any) -> list[dict[str, int]]:
    """Return the size of each memory of each method."""
    controls = described["streams"][0]["controls"]
    return [{m["name"]: m["total_bytes"] for m in control["managers"]} for control in controls]


def planned_bytes(described: Any) -> int:
    return sum(sum(method.values()) for method in memories(described))


def shared_memory(described: Any) -> int:
    """Return the id of the memory in which the exporter would have put shared state, or 0."""
    sizes = [method.get(f"Memory{SHARED_STATE_MEMORY}") for method in memories(described)]
    return SHARED_STATE_MEMORY if len(sizes) > 1 and len(set(sizes)) == 1 and sizes[0] else 0


def check(memstat: str, runner: str, model: Path, folder: Path) -> list[dict[str, Any]]:
    described = report(memstat, model)
    shared = shared_memory(described)
    weights = model.with_suffix(".ptd")
    # Poison shows a read of bytes that nothing wrote, but state without initial data needs zeros.
    original = run(runner, model, 0, shared, weights)
    fill = POISON if run(runner, model, POISON, shared, weights) == original else 0
    rows = []
    for flags in WAYS:
        sizes = [planned_bytes(described)]
        verdict = "same" if original else "not run"
        source = model
        for copy in (folder / "once.pte", folder / "twice.pte"):
            subprocess.run([memstat, "plan", str(source), "-o", str(copy), *flags], capture_output=True, check=True)
            sizes.append(planned_bytes(report(memstat, copy)))
            ran = run(runner, copy, fill, shared, weights)
            if subprocess.run([memstat, "verify", str(copy)], capture_output=True, check=False).returncode != 0:
                verdict = "INVALID"
            elif sizes[-1] > sizes[-2]:
                verdict = "LARGER"
            elif original and (ran is None or ran.outputs != original.outputs):
                verdict = "DIFFERENT"
            source = copy
        rows.append(
            {
                "model": model.name,
                "flags": " ".join(flags),
                "stored_bytes": sizes[0],
                "planned_bytes": sizes[1],
                "fill": fill,
                "outputs": verdict,
                "allocator_bytes": original.allocator_bytes if original else "",
                "estimate_bytes": described["ram"]["bytes"] - sizes[0],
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
    sys.exit(any(row["outputs"] not in ("same", "not run") for row in rows))


if __name__ == "__main__":
    main()
