"""Record what onnxruntime's CPU provider really holds, and compare memstat with it. See docs/targets/onnxruntime.md.

Usage: record_onnxruntime.py record CASES [--models DIR] > recorded.csv
       record_onnxruntime.py compare recorded.csv [--models DIR]
       record_onnxruntime.py serve CASES [--models DIR] > served.csv
       record_onnxruntime.py kernels > kernels.txt

Each line of CASES is a model with memstat's own flags: --dim, --shape, --set and --streams. Two more are the recorder's:
--fill INPUT=NUMBER gives every element of an input, and --then DIM=N,... adds a request at other sizes.

    resnet50.onnx --dim batch=8 --set pattern=off

record   runs each case in fresh processes, and prints a row of CSV. Weights whose file is missing are made up.
compare  prints memstat's error on each recorded row that has one size, and a summary.
serve    takes each line as the arguments of record_traffic.py instead, and prints a row of CSV.
kernels  lists the provider's kernels, for internal/target/onnxruntime.

Needs Linux with glibc, cc, the memstat package, onnx and onnxruntime.
"""

import argparse
import csv
import shlex
import statistics
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx
import record_traffic
from jobs import OnnxRuntimeJob
from recording import compiled_probe, pairs, run
from weights import with_weights

import memstat
from memstat._measuring.plan import planned
from memstat._measuring.serving import Count

MIB = 1 << 20
RUNS = 3  # of one size: the first records the pattern, the second takes its block, and the third shows that no more comes
OPEN_ENDED = 99  # the last version of a kernel that has none
COLUMNS = ["case", "pattern_block_bytes", "arena_bytes", "load_bytes", "loaded_bytes", "run_bytes", "anonymous_bytes"]


@dataclass
class Case:
    """One line of CASES."""

    model: Path
    options: dict[str, Any]  # of a report
    fills: dict[str, float]


def parse_case(line: str, models: Path) -> Case:
    parser = argparse.ArgumentParser(prog=f"the case {line!r}")
    parser.add_argument("model")
    parser.add_argument("--streams", type=int, default=1)
    for flag in ("--dim", "--shape", "--set", "--fill", "--then"):
        parser.add_argument(flag, action="append", default=[])
    args = parser.parse_args(shlex.split(line))

    first = {name: int(size) for name, size in pairs(args.dim).items()}
    later = [first | {name: int(size) for name, size in pairs(change.split(",")).items()} for change in args.then]
    options = {"target": "onnxruntime", "shapes": pairs(args.shape), "settings": pairs(args.set), "streams": args.streams}
    options |= {"traffic": [first, *later]} if later else {"dims": first}
    return Case(models / args.model, options, {name: float(number) for name, number in pairs(args.fill).items()})


def case_lines(path: Path) -> list[str]:
    return [line for line in map(str.strip, path.read_text().splitlines()) if line and not line.startswith("#")]


def pattern_block(job: OnnxRuntimeJob, probe: Path) -> int:
    """With the arena off, the block is the first allocation of the second run."""
    model = job.models[0]
    changed = {name: lines for name, lines in model.changed.items() if name != "shrink"}
    alone = replace(
        job,
        runtime=replace(job.runtime, streams=1),
        models=[replace(model, changed=changed, order=model.order[:1] * 2)],
        setup=["options.enable_cpu_mem_arena = False"],
    )
    first, second = run(alone, probe).extras["allocations"]
    return int(second[0]) if second and second != first else 0


def arena_regions(allocations: list[list[int]]) -> int:
    """By the last run the arena has stopped growing. What that run allocates bypasses it, and does so in every run."""
    return sum(sum(run) - sum(allocations[-1]) for run in allocations)


def record_case(case: Case, probe: Path, folder: Path) -> dict[str, int]:
    settings, has_one_size = case.options["settings"], "traffic" not in case.options
    with planned([with_weights(case.model, folder)], case.options) as plan:
        if has_one_size:
            plan.models[0].order = [0] * RUNS
        job = OnnxRuntimeJob(plan.runtime, plan.models, Count(RUNS, RUNS), [case.fills])
        r = run(job, probe)
        row = {"load_bytes": r.load_bytes, "loaded_bytes": r.loaded_bytes}
        row |= {"run_bytes": r.serve_bytes, "anonymous_bytes": r.anonymous_bytes}
        if settings.get("pattern") != "off":
            row["pattern_block_bytes"] = pattern_block(job, probe)
        if settings.get("arena") != "off" and settings.get("shrink") != "on" and has_one_size:
            row["arena_bytes"] = arena_regions(r.extras["allocations"])
    return row


def record(lines: list[str], models: Path) -> None:
    writer = csv.DictWriter(sys.stdout, COLUMNS, lineterminator="\n")
    writer.writeheader()
    with compiled_probe("aligned_probe.c") as probe:
        for line in lines:
            with tempfile.TemporaryDirectory() as folder:
                writer.writerow({"case": line, **record_case(parse_case(line, models), probe, Path(folder))})
            sys.stdout.flush()


def compare(recorded: Path, models: Path) -> None:
    errors = []
    print(f"{'real MiB':>9} {'memstat':>9} {'error':>7} {'limit':>6} {'block':>7}  case")
    with recorded.open() as file:
        rows = [row for row in csv.DictReader(file) if "--then" not in row["case"]]
    for row in rows:
        case = parse_case(row["case"], models)
        report = memstat.report(case.model, **case.options).json
        ram = report["ram"]
        real = max(int(row["load_bytes"]), int(row["run_bytes"]))
        errors.append(ram["bytes"] / real - 1)

        block_error = ""
        if real_block := int(row["pattern_block_bytes"] or 0):
            managers = report["streams"][0]["controls"][0]["managers"]
            block = sum(manager["total_bytes"] for manager in managers if manager["name"] == "MemoryPattern")
            block_error = f"{block / real_block - 1:+.1%}"
        sizes = f"{real / MIB:9.1f} {ram['bytes'] / MIB:9.1f}"
        print(f"{sizes} {errors[-1]:+7.1%} {ram['limit_bytes'] / real:6.2f} {block_error:>7}  {row['case']}")
    print(
        f"{len(errors)} rows: median error {statistics.median(map(abs, errors)):.1%}, from {min(errors):+.1%} to {max(errors):+.1%}"
    )


def serve(lines: list[str], models: Path) -> None:
    writer = csv.DictWriter(
        sys.stdout, ["case", "load_bytes", "peak_bytes", "rest_bytes"], extrasaction="ignore", lineterminator="\n"
    )
    writer.writeheader()
    for line in lines:
        words = [str(models / word) if word.endswith(".onnx") else word for word in shlex.split(line)]
        writer.writerow({"case": line} | record_traffic.record(words))
        sys.stdout.flush()


def kernels() -> None:
    """Prints each operator's domain, name and versions, and then the types that one of its inputs may have."""
    import onnxruntime
    from onnxruntime.capi import _pybind_state as state

    schemas = defaultdict(list)
    for schema in state.get_all_operator_schema():
        schemas[schema.domain, schema.name].append(schema)
    types: dict[tuple[str, str, int, int, int], set[str]] = defaultdict(set)
    for kernel in state.get_all_opkernel_def():
        if kernel.provider != "CPUExecutionProvider":
            continue
        first, last = kernel.version_range
        if last > OPEN_ENDED:  # such a kernel serves only the version of the operator that it starts at
            later = [schema.since_version for schema in schemas[kernel.domain, kernel.op_name] if schema.since_version > first]
            last = min(later) - 1 if later else OPEN_ENDED
        known = [schema for schema in schemas[kernel.domain, kernel.op_name] if schema.since_version <= first]
        formals = max(known, key=lambda schema: schema.since_version).inputs if known else []
        checked = next((i for i, formal in enumerate(formals) if formal.typeStr in kernel.type_constraints), -1)
        allowed = kernel.type_constraints[formals[checked].typeStr] if checked >= 0 else []
        key = (kernel.domain or "ai.onnx", kernel.op_name, first, last, checked)
        types[key] |= {name.removeprefix("tensor(").removesuffix(")") for name in allowed if name.startswith("tensor(")}

    print(f"# The kernels of onnxruntime {onnxruntime.__version__}'s CPU provider, from `record_onnxruntime.py kernels`.")
    print("# Domain, operator, first and last version, an input or -1, and that input's types by their numbers in ONNX.")
    for key, names in sorted(types.items()):
        print(*key, *sorted(onnx.TensorProto.DataType.Value(name.upper()) for name in names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["record", "compare", "serve", "kernels"])
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--models", type=Path, default=Path(), help="the folder that the cases' paths start from")
    args = parser.parse_args()
    if args.action == "kernels":
        kernels()
    elif args.file is None:
        parser.error(f"{args.action} needs a file")
    elif args.action == "serve":
        serve(case_lines(args.file), args.models)
    elif args.action == "compare":
        compare(args.file, args.models)
    else:
        record(case_lines(args.file), args.models)


if __name__ == "__main__":
    main()
