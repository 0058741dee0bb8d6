"""Record the resident memory of a process that serves varied requests, on onnxruntime or OpenVINO.

    record_traffic.py model.onnx --dim batch=8 --dim seq=32..256:32 --requests 200 --set pattern=off
    record_traffic.py model.xml --target openvino --traffic requests.csv
    record_traffic.py reranker.onnx --service reranker --vocabulary tokenizer.json --rows 16 --tokens 256 --log logs

Prints JSON: the peak while loading, the peak, and what rests at the end, as bytes over the idle process; the CPU seconds;
and each model's largest sizes. The flags that memstat has too mean the same here, and several files are one process.
A --service sends real requests, from services.py. Otherwise inputs are made up, and so are missing ONNX weights.
Each caller has one thread, and computes in float32; --line "config.clear()" leaves both to OpenVINO.
Needs Linux, numpy, onnx and the runtime; text needs tokenizers 1.
"""

import argparse
import csv
import json
import math
import os
import random
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import onnx
import services
from record_onnxruntime import pairs, statements_for, stored_as, with_weights
from traffic_process import Job

Dims = dict[str, int]

RELOADS = 6  # by when the peak has levelled off
ORDERS = ["mixed", "fixed", "ascending", "skewed"]
OPENVINO_STATEMENTS = {
    "caches=on": [],
    "caches=off": ['os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = "0"', 'config["CPU_RUNTIME_CACHE_CAPACITY"] = "0"'],
    "malloc=mmap": ['ctypes.CDLL("libc.so.6").mallopt(-3, 65536)'],
    "warmup=largest": [],  # see Job.warmup
}
# Of the lines that `memstat tune` prints, these set a process up. The others load or convert a file, or pad a request.
SETUP = ("options.", "run_options.", "core.set_property", "config[", "os.environ", "ctypes.", "import ")


@dataclass
class Input:
    dtype: str
    axes: list[int | str]  # an axis that is free and has no name is called INPUT[AXIS]


def inputs_of(model: Path) -> dict[str, Input]:
    inputs = {}
    if model.suffix == ".xml":
        import openvino

        for port in openvino.Core().read_model(model).inputs:
            name = port.get_any_name()
            axes = [axis.get_length() if axis.is_static else f"{name}[{i}]" for i, axis in enumerate(port.get_partial_shape())]
            inputs[name] = Input(port.get_element_type().to_dtype().name, axes)
        return inputs
    graph = onnx.load(model, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    for info in graph.input:
        if info.name not in weights:
            tensor = info.type.tensor_type
            axes = [axis.dim_param or max(axis.dim_value, 0) or f"{info.name}[{i}]" for i, axis in enumerate(tensor.shape.dim)]
            inputs[info.name] = Input(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name, axes)
    return inputs


def sizes_of(text: str) -> range:
    """Reads LOW..HIGH[:STEP], or a size, which means any up to it."""
    ends, _, step = text.partition(":")
    low, _, high = ends.rpartition("..")
    return range(int(low) if low else min(1, int(high)), int(high) + 1, int(step or 1))


def draw_sizes(args: argparse.Namespace) -> list[Dims]:
    """Returns the requests of a file or, in one of the orders, drawn ones with the largest among them."""
    if args.traffic not in ORDERS:
        with open(args.traffic) as file:
            return [{name: int(size) for name, size in row.items()} for row in csv.DictReader(file)]
    ranges = {name: sizes_of(text) for name, text in pairs(args.dim).items()}
    largest = {name: sizes[-1] for name, sizes in ranges.items()}
    if args.traffic == "fixed":
        return [largest] * int(args.requests)
    rng = random.Random(args.seed)
    power = 4 if args.traffic == "skewed" else 1
    requests = [
        {name: sizes[int(len(sizes) * rng.random() ** power)] for name, sizes in ranges.items()} for _ in range(args.requests)
    ]
    for at in rng.sample(range(len(requests)), max(len(requests) // 30, 1)):
        requests[at] = largest
    if args.traffic == "ascending":
        requests.sort(key=lambda dims: math.prod(max(size, 1) for size in dims.values()))
    return requests


def largest_sizes(args: argparse.Namespace) -> Dims:
    """Returns the largest size of each dimension. For a --service, --dim gives them."""
    requests = draw_sizes(args)
    return {name: max(dims[name] for dims in requests) for name in requests[0]}


def made_up(inputs: dict[str, Input], dims: Dims, args: argparse.Namespace) -> dict[str, Any]:
    """Returns one model's part of a request, for services.serve_sizes."""
    aliases, fills = pairs(args.same), pairs(args.fill)

    def size(axis: int | str) -> int:
        if isinstance(axis, int) or axis.isdigit():
            return int(axis)
        if axis in dims:
            return dims[axis]
        formula = aliases.get(axis, axis)
        if formula == axis and "+" not in axis:
            sys.exit(f"the dimension {axis} has no size; give --dim {axis}=N")
        return sum(size(term.strip()) for term in formula.split("+"))

    return {name: [[size(axis) for axis in x.axes], float(fills.get(name, 1)), x.dtype] for name, x in inputs.items()}


def draw_requests(args: argparse.Namespace, inputs: list[dict[str, Input]]) -> list[Any]:
    draw = services.SERVICES[args.service].draw
    if draw is None:
        return [[made_up(of_model, dims, args) for of_model in inputs] for dims in draw_sizes(args)]
    axes = {name: x.axes for name, x in inputs[-1].items()}
    plan = services.Plan(random.Random(args.seed), axes, args.vocabulary, args.rows, args.tokens, args.pad)
    return [draw(plan) for _ in range(args.requests)]


def setup(args: argparse.Namespace) -> tuple[list[str], list[str]]:
    """Returns the settings, and the Python that asks the runtime for them."""
    if args.tuned:
        option = json.loads(args.tuned.read_text())["options"][0]
        settings = [f"{name}={value}" for name, value in option["settings"].items()]
        return settings, [line for line in option["how"] if line.startswith(SETUP)]
    if args.target == "openvino":
        return args.set, [line for setting in args.set for line in OPENVINO_STATEMENTS[setting]]
    return args.set, statements_for([setting for setting in args.set if not setting.startswith(("load=", "reload="))])


def served_sizes(log: Path, inputs: list[dict[str, Input]]) -> list[list[Dims]]:
    """Returns, for each model, the free dimensions of each of its runs."""
    served: list[list[Dims]] = [[] for _ in inputs]
    for line in log.read_text().splitlines():
        index, shapes = json.loads(line)
        axes = (pair for name, shape in shapes.items() for pair in zip(inputs[index][name].axes, shape, strict=True))
        served[index].append({axis: size for axis, size in axes if isinstance(axis, str)})
    return served


def write_log(path: Path, runs: list[Dims]) -> None:
    with path.open("w") as file:
        writer = csv.DictWriter(file, list(runs[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(runs)


def record(args: argparse.Namespace, folder: Path) -> Any:
    settings, statements = setup(args)
    models = []
    for model in args.models:
        own = Path(tempfile.mkdtemp(dir=folder))
        models.append(model if model.suffix == ".xml" else stored_as(with_weights(model, own), settings, own))
    inputs = [inputs_of(model) for model in args.models]
    requests, log, job_file = folder / "requests", folder / "log", folder / "job"
    requests.write_text("".join(json.dumps(request) + "\n" for request in draw_requests(args, inputs)))
    job = Job(
        target=args.target,
        models=[str(model) for model in models],
        statements=statements + args.line,
        service=args.service,
        requests=str(requests),
        log=str(log),
        callers=args.streams,
        from_bytes="load=bytes" in settings,
        warmup=[made_up(of_model, largest_sizes(args), args) for of_model in inputs] if "warmup=largest" in settings else None,
        reloads=RELOADS if "reload=on" in settings else 0,
    )
    job_file.write_text(json.dumps(asdict(job)))

    command = [sys.executable, str(Path(__file__).with_name("traffic_process.py")), str(job_file)]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
    measured = json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)

    served = served_sizes(log, inputs)
    if args.log:
        args.log.mkdir(parents=True, exist_ok=True)
        for model, runs in zip(args.models, served, strict=True):
            write_log(args.log / f"{model.stem}.csv", runs)
    largest = [{name: max(dims[name] for dims in runs) for name in runs[0]} for runs in served]
    return measured | {"runs": [len(runs) for runs in served], "largest": largest}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("models", nargs="+", type=Path)
    add("--target", choices=["onnxruntime", "openvino"], default="onnxruntime")
    add("--set", action="append", default=[], metavar="NAME=VALUE")
    add("--tuned", type=Path, metavar="FILE", help="the JSON of `memstat tune`, whose first option takes the place of --set")
    add("--line", action="append", default=[], metavar="PYTHON", help="to run first, with options, run_options, core or config")
    add("--streams", type=int, default=1, help="callers at once")
    add("--requests", type=int, default=60)
    add("--seed", type=int, default=0)
    add("--log", type=Path, metavar="DIR", help="write the sizes that each model served to DIR/MODEL.csv, for --traffic")

    add = parser.add_argument_group("made-up requests").add_argument
    add("--traffic", default="mixed", metavar="|".join([*ORDERS, "FILE.csv"]))
    add("--dim", action="append", default=[], metavar="NAME=[LOW..]HIGH[:STEP]", help="an unnamed axis is INPUT[AXIS]")
    add("--same", action="append", default=[], metavar="NAME=NAME[+NAME]", help="a dimension that follows from others")
    add("--fill", action="append", default=[], metavar="INPUT=NUMBER", help="its every element, in place of 1")

    add = parser.add_argument_group("real requests").add_argument
    add("--service", choices=list(services.SERVICES), default="sizes")
    add("--vocabulary", type=Path, metavar="FILE", help="a tokenizer.json, or a Piper voice's JSON")
    add("--rows", type=int, default=8, help="the most texts in a request")
    add("--tokens", type=int, default=256, help="the most in a text, a transcript or a conversation")
    add("--pad", type=int, default=1, help="pad a batch of texts to a multiple of this")

    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(record(parser.parse_args(), Path(folder))))


if __name__ == "__main__":
    main()
