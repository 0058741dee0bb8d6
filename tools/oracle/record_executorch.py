"""Measure the memory of processes that serve ExecuTorch programs, and hold memstat's figures against it.

Usage: record_executorch.py MEMSTAT PROBE MODEL.pte...

PROBE is executorch_probe.cpp, built. Each model runs under each loader, and with XNNPACK's weights cache. It prints
one CSV row for each, with the median of three processes, and a summary of memstat's errors on standard error.
It exits with 1 if a process passed its limit.
"""

import csv
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

SETTINGS = [("file", "off"), ("mmap", "off"), ("file", "on")]
PROCESSES = 3
RECORDED = ["model", "loader", "weights-cache", "load_bytes", "peak_bytes", "rest_bytes"]


def record(memstat: str, probe: str, model: Path, loader: str, cache: str) -> dict[str, Any]:
    weights = model.with_suffix(".ptd")
    command = [probe, str(model), loader, cache, *([str(weights)] if weights.exists() else [])]
    runs = [subprocess.check_output(command).split() for _ in range(PROCESSES)]
    loaded, peak, rest, _ = (statistics.median(map(int, column)) for column in zip(*runs, strict=True))
    settings = [f"--set=loader={loader}", f"--set=weights-cache={cache}"]
    ram = json.loads(subprocess.check_output([memstat, str(model), "--format=json", *settings]))["ram"]
    return {
        "model": model.name,
        "loader": loader,
        "weights-cache": cache,
        "load_bytes": loaded,
        "peak_bytes": peak,
        "rest_bytes": rest,
        "ram_bytes": ram["bytes"],
        "limit_bytes": ram["limit_bytes"],
    }


def summarize(rows: list[dict[str, Any]]) -> str:
    errors = [100 * (row["ram_bytes"] / row["peak_bytes"] - 1) for row in rows]
    limits = [row["limit_bytes"] / row["peak_bytes"] for row in rows]
    return (
        f"median error {statistics.median(map(abs, errors)):.1f}%, from {min(errors):+.1f}% to {max(errors):+.1f}%; "
        f"limit {statistics.median(limits):.2f} times the peak, from {min(limits):.2f} to {max(limits):.2f}"
    )


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    memstat, probe, *models = sys.argv[1:]
    rows = []
    for loader, cache in SETTINGS:
        recorded = [record(memstat, probe, Path(model), loader, cache) for model in models]
        print(f"loader={loader} weights-cache={cache}: {summarize(recorded)}", file=sys.stderr)
        rows += recorded
    writer = csv.DictWriter(sys.stdout, RECORDED, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    sys.exit(any(row["peak_bytes"] > row["limit_bytes"] for row in rows))


if __name__ == "__main__":
    main()
