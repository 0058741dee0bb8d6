"""Run `memstat plan` and other solvers on the same lifetime lists. See docs/benchmarks.md.

Needs memstat on the path, and the omnimalloc package. With --capacity, needs minimalloc on the path.
With --crowded, needs go, to generate the lists of BenchmarkCrowded.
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

ROOT = Path(__file__).parents[2]
CROWDED_KINDS = ("cut", "churn", "serve")
CROWDED_SIZES = (3000, 1500, 6000, 12000, 20000)
FIRST_SEED = 1_000_000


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


def minimise(paths: list[Path], seconds: float, omni: bool = True) -> None:
    solvers: dict[str, Callable[[Path], int]] = {
        "memstat": lambda path: memstat(path, seconds)["best_bytes"],
        "supermalloc": partial(peer, allocators.SupermallocAllocator(timeout=seconds)),
    }
    if omni:
        solvers["omni"] = partial(peer, allocators.OmniAllocator())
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
    behind = sum(own > other for own, other in zip(ratios["memstat"], ratios["supermalloc"], strict=True))
    print(f"memstat is behind supermalloc on {behind} of {len(paths)}")


def crowded(seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for kind in CROWDED_KINDS:
            paths = [Path(folder, f"{kind}{size}.csv") for size in CROWDED_SIZES]
            for seed, (size, path) in enumerate(zip(CROWDED_SIZES, paths, strict=True), FIRST_SEED):
                flags = [f"-crowded={kind}", f"-n={size}", f"-seed={seed}"]
                command = ["go", "run", "./internal/generate/instance", *flags]
                path.write_bytes(subprocess.check_output(command, cwd=ROOT))
            minimise(paths, seconds, omni=False)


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
    parser.add_argument("lists", nargs="*", type=Path)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--capacity", type=int, help="time how long it takes to fit this many bytes")
    parser.add_argument("--crowded", action="store_true", help="generate crowded lists in place of reading any")
    args = parser.parse_args()
    if args.crowded == bool(args.lists):
        parser.error("give either lists or --crowded")
    if args.crowded:
        crowded(args.seconds)
    elif args.capacity:
        fit(args.lists, args.capacity)
    else:
        minimise(args.lists, args.seconds)
