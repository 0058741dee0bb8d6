"""Run `memstat plan` and other solvers on the same lifetime lists. See docs/benchmarks.md.

Needs memstat on the path, and the omnimalloc package. With --capacity, needs minimalloc on the path.
"""

import argparse
import csv
import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean

import omnimalloc
from omnimalloc import allocators


def memstat(path: Path, seconds: float) -> dict[str, int]:
    command = ["memstat", "plan", str(path), f"--time-limit={seconds}s", "--format=json"]
    summary: dict[str, int] = json.loads(subprocess.check_output(command))
    return summary


def peer(allocator: allocators.BaseAllocator, path: Path) -> int:
    with path.open() as rows:
        buffers = tuple(
            omnimalloc.Allocation(id=i, size=int(r["size"]), start=int(r["lower"]), end=int(r["upper"]))
            for i, r in enumerate(csv.DictReader(rows))
        )
    return int(omnimalloc.allocate(omnimalloc.Pool(id=0, allocations=buffers), allocator=allocator).size)


def minimise(paths: list[Path], seconds: float) -> None:
    solvers: dict[str, Callable[[Path], int]] = {
        "memstat": lambda path: memstat(path, seconds)["best_bytes"],
        "omni": partial(peer, allocators.OmniAllocator()),
        "supermalloc": partial(peer, allocators.SupermallocAllocator(timeout=seconds)),
    }
    ratios: dict[str, list[float]] = {name: [] for name in solvers}
    for path in paths:
        bound = memstat(path, 0.001)["lower_bound_bytes"]
        for name, solve in solvers.items():
            start = time.perf_counter()
            size = solve(path)
            ratios[name].append(size / bound)
            print(f"{path.name} {name}: {size} bytes, {size - bound} over, {time.perf_counter() - start:.2f} s")
    for name, found in ratios.items():
        print(f"{name}: {found.count(1)} of {len(found)} at the bound, mean {mean(found):.4f}")


def fit(paths: list[Path], capacity: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--capacity={capacity}", f"--output={folder}/plan.csv"]
        for command in (["memstat", "plan", "--threads=1"], ["minimalloc", "--input"]):
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            for path in paths:
                subprocess.run([*command, str(path), *flags], check=True, capture_output=True)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print(f"{command[0]}: {seconds:.3f} CPU seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lists", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--capacity", type=int, help="time how long it takes to fit this many bytes")
    args = parser.parse_args()
    if args.capacity:
        fit(args.lists, args.capacity)
    else:
        minimise(args.lists, args.seconds)
