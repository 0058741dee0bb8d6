"""Record what OpenVINO's CPU plugin really holds for a model. See docs/targets/openvino.md.

Prints one CSV row for each model, computed in float32 on one thread. With --compare it prints memstat's errors instead.

`release_memory()` frees the blocks of the static and the non-overlapping-sets managers and no others, so a preloaded
record of frees (openvino_probe.c) gives their sizes. A second process, without the probe, gives resident memory.

Needs Linux with glibc, a C compiler, the memstat package, onnx and openvino. Missing ONNX weights are made up.
"""

import argparse
import csv
import fnmatch
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from jobs import OpenVINOJob
from recording import compiled_probe, pairs, run
from weights import with_weights

import memstat
from memstat._measuring.runtimes import OpenVINO
from memstat._measuring.serving import Count
from memstat._measuring.workload import Input, Workload

COLUMNS = [
    "model",
    "shapes",
    "mode",
    "past",
    "nodes",
    "managed_bytes",
    "scratchpad",
    "rss_load",
    "rss_peak",
    "rss_after",
    "anon_after",
    "blocks",
]
REQUESTS = 2  # the second shows what the first left behind

Shapes = dict[str, list[int]]  # by a pattern of input names; the last that matches holds


@dataclass
class Case:
    """One model at one size."""

    model: str
    shapes: Shapes
    static: bool
    past: int  # tokens that a stateful model is given before the request that is measured
    kv_precision: str | None
    graph: str | None  # where to save the execution graph


def shape_of(port: Any, shapes: Shapes) -> list[int]:
    names = [*port.get_names(), port.get_node().get_friendly_name()]
    for pattern, shape in reversed(shapes.items()):
        if pattern in names or fnmatch.filter(names, pattern):
            return shape
    if port.get_partial_shape().is_dynamic:
        sys.exit(f"input {names[0]} has the shape {port.get_partial_shape()}: give it a size with --dim or --shape")
    return list(port.shape)


def record(case: Case, probe: Path) -> dict[str, Any]:
    """Runs the case in two fresh processes, with the probe and without."""
    row: dict[str, Any] = {
        "model": Path(case.model).name,
        "shapes": ";".join(f"{name}={'x'.join(map(str, shape))}" for name, shape in case.shapes.items()),
        "mode": "static" if case.static else "dynamic",
        "past": case.past,
    }
    ports = OpenVINO().imported().Core().read_model(case.model).inputs
    inputs = [Input(port.get_node().get_friendly_name(), port.get_element_type().to_dtype().name) for port in ports]
    workload = Workload(case.model, inputs, shapes=[[shape_of(port, case.shapes) for port in ports]])
    setup = [f'config["KV_CACHE_PRECISION"] = "{case.kv_precision}"'] if case.kv_precision else []
    job = OpenVINOJob(OpenVINO(static=case.static), [workload], Count(REQUESTS, REQUESTS), setup=setup)
    job.past, job.graph = case.past, case.graph
    r = run(job)
    row |= {"rss_load": r.load_bytes, "rss_peak": r.peak_bytes, "rss_after": r.rest_bytes, "anon_after": r.anonymous_bytes}
    return row | run(job, probe).extras


def compare(case: Case, row: dict[str, Any]) -> str:
    """Returns memstat's errors on a recorded row."""
    settings = {"kv-precision": case.kv_precision} if case.kv_precision else {}
    report = memstat.report(case.model, target="openvino", shapes=case.shapes, static=case.static, settings=settings).json
    managers = report["streams"][0]["controls"][0]["managers"]
    managed = sum(manager["total_bytes"] for manager in managers if manager["name"] != "MemoryManagerIO")
    figures = {
        "managers": (managed, row["managed_bytes"]),
        "RAM": (report["ram"]["bytes"], row["rss_peak"]),
        "limit": (report["ram"]["limit_bytes"], row["rss_peak"]),
    }
    errors = [f"{name} {ours:,} for {real:,} ({ours / max(real, 1) - 1:+.1%})" for name, (ours, real) in figures.items()]
    return f"{row['model']} {row['mode']}: " + ", ".join(errors)


def onnx_shapes(path: Path, dims: dict[str, int]) -> Shapes:
    """Returns the shapes of an ONNX model's inputs, given the sizes of its named dimensions."""
    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    axes = {port.name: port.type.tensor_type.shape.dim for port in graph.input if port.name not in weights}
    if missing := {axis.dim_param for shape in axes.values() for axis in shape if axis.dim_param} - dims.keys():
        sys.exit(f"{path} needs --dim for {', '.join(sorted(missing))}")
    return {name: [dims.get(axis.dim_param, axis.dim_value) for axis in shape] for name, shape in axes.items()}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="an ONNX file or an IR")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=8", help="size a dimension of an ONNX model")
    parser.add_argument("--shape", action="append", default=[], metavar="PATTERN=1x3x8", help="size the inputs that match")
    parser.add_argument("--static", action="store_true", help="reshape the model before compiling it")
    parser.add_argument("--past", type=int, default=0, metavar="TOKENS", help="first give a stateful model this many tokens")
    parser.add_argument("--kv-precision", choices=["u8", "f16", "f32"])
    parser.add_argument("--graph", metavar="OUT.xml", help="save the execution graph")
    parser.add_argument("--compare", action="store_true", help="print memstat's errors in place of the rows")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    dims = {name: int(size) for name, size in pairs(arguments.dim).items()}
    given = {name: [int(n) for n in sizes.split("x") if n] for name, sizes in pairs(arguments.shape).items()}
    rows = csv.DictWriter(sys.stdout, COLUMNS, lineterminator="\n")
    if not arguments.compare:
        rows.writeheader()
    with compiled_probe("openvino_probe.c") as probe:
        for path in arguments.models:
            shapes = (onnx_shapes(path, dims) if dims else {}) | given
            with tempfile.TemporaryDirectory() as folder:
                model = with_weights(path, Path(folder)) if path.suffix == ".onnx" else path
                case = Case(str(model), shapes, arguments.static, arguments.past, arguments.kv_precision, arguments.graph)
                row = record(case, probe)
                if arguments.compare:
                    print(compare(case, row), flush=True)
                else:
                    rows.writerow(row)


if __name__ == "__main__":
    main()
