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

Needs Linux with glibc, cc, numpy, onnx and onnxruntime; compare needs memstat on the path.
"""

import argparse
import csv
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

HERE = Path(__file__).parent
MIB = 1 << 20
RUNS = 3  # of one size: the first records the pattern, the second takes its block, and the third shows that no more comes
OPEN_ENDED = 99  # the last version of a kernel that has none
COLUMNS = ["case", "pattern_block_bytes", "arena_bytes", "load_bytes", "loaded_bytes", "run_bytes", "anonymous_bytes"]

LEVELS = {"all": "ENABLE_ALL", "extended": "ENABLE_EXTENDED", "basic": "ENABLE_BASIC", "none": "DISABLE_ALL"}
STATEMENTS = {
    "arena=off": "options.enable_cpu_mem_arena = False",
    "pattern=off": "options.enable_mem_pattern = False",
    "shrink=on": 'run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")',
    "prepack=off": 'options.add_session_config_entry("session.disable_prepacking", "1")',
    "malloc=mmap": 'ctypes.CDLL("libc.so.6").mallopt(-3, 131072)',
} | {
    f"optimization={name}": f"options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_{level}"
    for name, level in LEVELS.items()
}
NO_STATEMENT = {"arena=on", "pattern=on", "shrink=off", "prepack=on", "malloc=default", "weights=external", "weights=embedded"}


@dataclass
class Case:
    """One line of CASES."""

    model: Path
    sizes: list[dict[str, int]]  # the named dimensions of each request
    shapes: dict[str, list[int]]
    fills: dict[str, float]
    settings: list[str]
    callers: int
    flags: list[str]  # those that memstat takes


def pairs(words: list[str]) -> dict[str, str]:
    return dict(word.rsplit("=", 1) for word in words)


def parse_case(line: str, models: Path) -> Case:
    parser = argparse.ArgumentParser(prog=f"the case {line!r}")
    parser.add_argument("model")
    parser.add_argument("--streams", type=int, default=1)
    for flag in ("--dim", "--shape", "--set", "--fill", "--then"):
        parser.add_argument(flag, action="append", default=[])
    args = parser.parse_args(shlex.split(line))

    first = {name: int(size) for name, size in pairs(args.dim).items()}
    later = [first | {name: int(size) for name, size in pairs(change.split(",")).items()} for change in args.then]
    flags = [f"--{flag}={value}" for flag in ("dim", "shape", "set") for value in getattr(args, flag)]
    return Case(
        model=models / args.model,
        sizes=[first, *later] if later else [first] * RUNS,
        shapes={name: [int(size) for size in shape.split("x")] for name, shape in pairs(args.shape).items()},
        fills={name: float(number) for name, number in pairs(args.fill).items()},
        settings=args.set,
        callers=args.streams,
        flags=[*flags, f"--streams={args.streams}"],
    )


def case_lines(path: Path) -> list[str]:
    return [line for line in map(str.strip, path.read_text().splitlines()) if line and not line.startswith("#")]


def statements_for(settings: list[str]) -> list[str]:
    """Returns the Python that asks onnxruntime for memstat's settings."""
    statements = []
    for setting in settings:
        if setting.startswith("threads="):
            statements.append(f"options.intra_op_num_threads = {int(setting.removeprefix('threads='))}")
        elif setting in STATEMENTS:
            statements.append(STATEMENTS[setting])
        elif setting not in NO_STATEMENT:
            sys.exit(f"cannot record --set {setting}; choose threads=N or one of {sorted(STATEMENTS.keys() | NO_STATEMENT)}")
    return statements


def stored_tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.TENSOR:
                yield attribute.t
            elif attribute.type == onnx.AttributeProto.GRAPH:
                yield from stored_tensors(attribute.g)


def place_of(tensor: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def made_up_bytes(tensor: Any, rng: Any) -> bytes:
    """Returns contents that keep activations finite, and indices in range."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    count = int(place_of(tensor)["length"]) // dtype.itemsize
    sample = rng.random(min(count, 1_000_003), np.float32)
    if dtype.kind == "f":
        centre = 0.5 if len(tensor.dims) > 1 else 0  # vectors hold variances and scales, which must be positive
        sample = (sample - centre) / 50
    else:
        sample *= 100 if dtype.itemsize == 1 else 0  # bytes are quantised weights; wider integers may be indices
    return bytes(np.resize(sample.astype(dtype), count).tobytes())


def with_weights(source: Path, folder: Path) -> Path:
    """Returns the model itself or, if its weights are missing, a copy with made-up ones."""
    graph = onnx.load(source, load_external_data=False).graph
    external = [tensor for tensor in stored_tensors(graph) if tensor.external_data]
    if all((source.parent / place_of(tensor)["location"]).exists() for tensor in external):
        return source
    rng = np.random.default_rng(0)
    for tensor in external:
        place = place_of(tensor)
        data = folder / Path(place["location"]).name
        data.touch()
        with data.open("r+b") as file:
            file.seek(int(place.get("offset", 0)))
            file.write(made_up_bytes(tensor, rng))
    return Path(shutil.copyfile(source, folder / source.name))


def stored_as(model: Path, settings: list[str], folder: Path) -> Path:
    """Saves the model again if a setting moves its weights."""
    copy = folder / "moved.onnx"
    if "weights=embedded" in settings:
        onnx.save(onnx.load(model), copy)
    elif "weights=external" in settings:
        onnx.save(onnx.load(model), copy, save_as_external_data=True, location="moved.data", convert_attribute=True)
    else:
        return model
    return copy


def input_shape(info: Any, case: Case, sizes: dict[str, int]) -> list[int]:
    if info.name in case.shapes:
        return case.shapes[info.name]
    shape = []
    for axis in info.type.tensor_type.shape.dim:
        if not axis.dim_param:
            shape.append(axis.dim_value)
        elif axis.dim_param in sizes:
            shape.append(sizes[axis.dim_param])
        else:  # exporters write the length of a mask as a sum of names
            shape.append(sum(int(term) if term.isdigit() else sizes[term] for term in axis.dim_param.replace(" ", "").split("+")))
    return shape


def input_contents(info: Any, shape: list[int], case: Case) -> Any:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
    rng = np.random.default_rng(1)
    if info.name in case.fills:
        return np.full(shape, case.fills[info.name], dtype)
    if "mask" in info.name:
        return np.ones(shape, dtype)
    if info.name == "token_type_ids":
        return np.zeros(shape, dtype)
    if dtype.kind in "iu":
        return rng.integers(3, 100, shape).astype(dtype)
    return rng.random(shape, np.float32).astype(dtype)


def write_requests(model: Path, case: Case, folder: Path) -> list[dict[str, str]]:
    graph = onnx.load(model, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [info for info in graph.input if info.name not in weights]
    requests = []
    for sizes in case.sizes:
        files = {}
        for i, info in enumerate(inputs):
            path = folder / f"input{i}.{case.sizes.index(sizes)}.npy"
            if not path.exists():
                np.save(path, input_contents(info, input_shape(info, case, sizes), case))
            files[info.name] = str(path)
        requests.append(files)
    return requests


def run_session(job: dict[str, Any], probe: Path | None = None) -> Any:
    """Returns the Measurement of onnxruntime_session.py for a Job."""
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
    if probe:
        env["LD_PRELOAD"] = str(probe)
    command = [sys.executable, str(HERE / "onnxruntime_session.py"), json.dumps(job)]
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


def job_for(case: Case, folder: Path) -> dict[str, Any]:
    model = stored_as(with_weights(case.model, folder), case.settings, folder)
    return {
        "model": str(model),
        "statements": statements_for(case.settings),
        "requests": write_requests(model, case, folder),
        "callers": case.callers,
    }


def pattern_block(job: dict[str, Any], probe: Path) -> int:
    """With the arena off, the block is the first allocation of the second run."""
    statements = [statement for statement in job["statements"] if statement != STATEMENTS["shrink=on"]]
    alone = job | {"statements": [*statements, STATEMENTS["arena=off"]], "requests": job["requests"][:1] * 2, "callers": 1}
    first, second = run_session(alone, probe)["allocations"]
    return int(second[0]) if second and second != first else 0


def arena_regions(allocations: list[list[int]]) -> int:
    """By the last run the arena has stopped growing. What that run allocates bypasses it, and does so in every run."""
    return sum(sum(run) - sum(allocations[-1]) for run in allocations)


def record(lines: list[str], models: Path) -> None:
    writer = csv.DictWriter(sys.stdout, COLUMNS, lineterminator="\n")
    writer.writeheader()
    with tempfile.TemporaryDirectory() as tools:
        probe = Path(tools, "probe.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", str(HERE / "aligned_probe.c"), "-o", str(probe)], check=True)
        for line in lines:
            case = parse_case(line, models)
            with tempfile.TemporaryDirectory() as folder:
                job = job_for(case, Path(folder))
                measured = run_session(job, probe)
                row = {"case": line, "run_bytes": measured["run_bytes"][-1]}
                row |= {key: measured[key] for key in ("load_bytes", "loaded_bytes", "anonymous_bytes")}
                if "pattern=off" not in case.settings:
                    row["pattern_block_bytes"] = pattern_block(job, probe)
                if not {"arena=off", "shrink=on"} & set(case.settings) and "--then" not in line:
                    row["arena_bytes"] = arena_regions(measured["allocations"])
            writer.writerow(row)
            sys.stdout.flush()


def memstat(*args: str) -> Any:
    command = ["memstat", *args, "--target=onnxruntime", "--format=json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare(recorded: Path, models: Path) -> None:
    errors = []
    print(f"{'real MiB':>9} {'memstat':>9} {'error':>7} {'limit':>6} {'block':>7}  case")
    with recorded.open() as file:
        rows = [row for row in csv.DictReader(file) if "--then" not in row["case"]]
    for row in rows:
        case = parse_case(row["case"], models)
        report = memstat(str(case.model), *case.flags)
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
        printed = subprocess.run([sys.executable, str(HERE / "record_traffic.py"), *words], stdout=subprocess.PIPE, check=True)
        writer.writerow({"case": line} | json.loads(printed.stdout))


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
