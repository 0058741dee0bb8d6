"""Record what OpenVINO's CPU plugin really holds for a model. See docs/targets/openvino.md.

Prints one CSV row for each model, computed in float32 on one thread. With --compare it prints memstat's errors instead.

`release_memory()` frees the blocks of the static and the non-overlapping-sets managers and no others, so a preloaded
record of frees (openvino_probe.c) gives their sizes. A second process, without the probe, gives resident memory.

Needs Linux with glibc, a C compiler and openvino; onnx for --dim and --fill; memstat on the path for --compare.
"""

import argparse
import csv
import ctypes
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

CONFIG = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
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


def status(key: str) -> int:
    """Returns a figure of this process's memory, in bytes."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(key + ":"))


def shape_of(port: Any, shapes: Shapes) -> list[int]:
    names = [*port.get_names(), port.get_node().get_friendly_name()]
    for pattern, shape in reversed(shapes.items()):
        if pattern in names or fnmatch.filter(names, pattern):
            return shape
    if port.get_partial_shape().is_dynamic:
        sys.exit(f"input {names[0]} has the shape {port.get_partial_shape()}: give it a size with --dim or --shape")
    return list(port.shape)


def infer(request: Any, shapes: list[list[int]]) -> None:
    """Runs one request, on tensors that the request owns. Masks are all ones, and other inputs all zeros."""
    for i, port in enumerate(request.model_inputs):
        tensor = request.get_input_tensor(i)
        tensor.shape = shapes[i]
        tensor.data[...] = any("mask" in name for name in port.get_names())
    request.start_async()
    request.wait()


def with_tokens(port: Any, shape: list[int], tokens: int) -> list[int]:
    """Returns the shape with its token axis, which is the last that the model leaves free after the batch, resized."""
    free = [axis for axis, size in enumerate(port.get_partial_shape()) if size.is_dynamic and axis > 0]
    return [tokens if axis in free[-1:] else size for axis, size in enumerate(shape)]


def count_nodes(graph: Any) -> int:
    """Counts the nodes of an execution graph that run for each request."""
    varying = set()
    count = 0
    for node in graph.get_ordered_ops():
        kind = node.get_rt_info()["layerType"].astype(str)
        if kind in ("Input", "MemoryInput") or any(v.get_node().get_name() in varying for v in node.input_values()):
            varying.add(node.get_name())
            count += kind not in ("Input", "Output")
    return count


def measure(case: Case) -> dict[str, Any]:
    """Runs the case in this process."""
    core = ov.Core()
    idle, idle_anonymous = status("VmRSS"), status("RssAnon")
    model = core.read_model(case.model)
    shapes = [shape_of(port, case.shapes) for port in model.inputs]
    if case.static:
        model.reshape(dict(enumerate(shapes)))
    config = CONFIG | ({"KV_CACHE_PRECISION": case.kv_precision} if case.kv_precision else {})
    compiled = core.compile_model(model, "CPU", config)
    del model
    load = status("VmHWM") - idle

    request = compiled.create_infer_request()
    for _ in range(REQUESTS):
        request.reset_state()
        if case.past:
            infer(request, [with_tokens(port, shape, case.past) for port, shape in zip(compiled.inputs, shapes, strict=True)])
        infer(request, shapes)
    if "LD_PRELOAD" not in os.environ:
        return {
            "rss_load": load,
            "rss_peak": status("VmHWM") - idle,
            "rss_after": status("VmRSS") - idle,
            "anon_after": status("RssAnon") - idle_anonymous,
        }

    graph = compiled.get_runtime_model()
    nodes = count_nodes(graph)
    if case.graph:
        ov.serialize(graph, case.graph)
    probe = ctypes.CDLL(os.environ["LD_PRELOAD"])
    recording = ctypes.c_int.in_dll(probe, "probe_recording")
    recording.value = 1
    compiled.release_memory()
    recording.value = 0
    count = ctypes.c_int.in_dll(probe, "probe_freed_count").value
    blocks = sorted((ctypes.c_size_t * count).in_dll(probe, "probe_freed"), reverse=True)
    return {
        "nodes": nodes,
        "managed_bytes": sum(blocks),
        "scratchpad": ctypes.c_size_t.in_dll(probe, "probe_scratchpad_bytes").value,
        "blocks": " ".join(map(str, blocks)),
    }


def record(case: Case, probe: Path) -> dict[str, Any]:
    """Runs the case in two fresh processes, with the probe and without."""
    row: dict[str, Any] = {
        "model": Path(case.model).name,
        "shapes": ";".join(f"{name}={'x'.join(map(str, shape))}" for name, shape in case.shapes.items()),
        "mode": "static" if case.static else "dynamic",
        "past": case.past,
    }
    plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    for environment in plain | {"LD_PRELOAD": str(probe)}, plain:
        command = [sys.executable, __file__, "--child", json.dumps(asdict(case))]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
        if done.returncode:
            sys.exit(f"{case.model} does not run")
        row |= json.loads(done.stdout)
    return row


def compare(case: Case, row: dict[str, Any]) -> str:
    """Returns memstat's errors on a recorded row."""
    command = ["memstat", case.model, "--target=openvino", "--format=json"]
    command += [f"--shape={shape}" for shape in row["shapes"].split(";") if shape]
    command += ["--static"] if case.static else []
    command += [f"--set=kv-precision={case.kv_precision}"] if case.kv_precision else []
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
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
    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    axes = {port.name: port.type.tensor_type.shape.dim for port in graph.input if port.name not in weights}
    if missing := {axis.dim_param for shape in axes.values() for axis in shape if axis.dim_param} - dims.keys():
        sys.exit(f"{path} needs --dim for {', '.join(sorted(missing))}")
    return {name: [dims.get(axis.dim_param, axis.dim_value) for axis in shape] for name, shape in axes.items()}


def fill(path: Path) -> None:
    """Writes small random weights to each file of external data that an ONNX model lacks."""
    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    tensors = [*graph.initializer, *(a.t for node in graph.node for a in node.attribute if a.HasField("t"))]
    places = [(tensor, {entry.key: entry.value for entry in tensor.external_data}) for tensor in tensors if tensor.external_data]
    rng = np.random.default_rng(0)
    for name in {Path(place["location"]).name for _, place in places}:
        if (path.parent / name).exists():
            continue
        with (path.parent / name).open("xb") as file:
            for tensor, place in places:
                if place["location"] == name:
                    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
                    numbers = rng.random(int(place["length"]) // dtype.itemsize, np.float32)
                    scale = 1 / 50 if dtype.kind == "f" else 100 if dtype.itemsize == 1 else 0  # wide integers may be indices
                    file.seek(int(place.get("offset", 0)))
                    file.write((numbers * scale).astype(dtype).tobytes())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="an ONNX file or an IR")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=8", help="size a dimension of an ONNX model")
    parser.add_argument("--shape", action="append", default=[], metavar="PATTERN=1x3x8", help="size the inputs that match")
    parser.add_argument("--static", action="store_true", help="reshape the model before compiling it")
    parser.add_argument("--past", type=int, default=0, metavar="TOKENS", help="first give a stateful model this many tokens")
    parser.add_argument("--kv-precision", choices=["u8", "f16", "f32"])
    parser.add_argument("--graph", metavar="OUT.xml", help="save the execution graph")
    parser.add_argument("--fill", action="store_true", help="make up the external data that an ONNX model lacks")
    parser.add_argument("--compare", action="store_true", help="print memstat's errors in place of the rows")
    return parser.parse_args()


def main() -> None:
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(measure(Case(**json.loads(sys.argv[2])))))
        return
    arguments = parse_arguments()
    dims = {name: int(size) for name, size in (text.rsplit("=", 1) for text in arguments.dim)}
    given = {name: [int(n) for n in sizes.split("x") if n] for name, sizes in (text.rsplit("=", 1) for text in arguments.shape)}
    rows = csv.DictWriter(sys.stdout, COLUMNS, lineterminator="\n")
    if not arguments.compare:
        rows.writeheader()
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder) / "probe.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_name("openvino_probe.c"), "-o", probe], check=True)
        for path in arguments.models:
            if arguments.fill:
                fill(path)
            shapes = (onnx_shapes(path, dims) if dims else {}) | given
            case = Case(str(path), shapes, arguments.static, arguments.past, arguments.kv_precision, arguments.graph)
            row = record(case, probe)
            if arguments.compare:
                print(compare(case, row), flush=True)
            else:
                rows.writerow(row)


if __name__ == "__main__":
    main()
