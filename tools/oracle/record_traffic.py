"""Record the resident memory of a process that serves varied requests, on onnxruntime or OpenVINO.

    record_traffic.py model.onnx --dim batch=8 --dim seq=32..256:32 --requests 200 --set pattern=off
    record_traffic.py model.xml --target openvino --traffic requests.csv
    record_traffic.py reranker.onnx --service reranker --vocabulary tokenizer.json --rows 16 --tokens 256 --log logs

Prints JSON: the peak while loading, the peak, and what rests at the end, as bytes over the idle process; the CPU seconds;
and each model's largest sizes. The flags that memstat has too mean the same here, and several files are one process.
A --service sends real requests, from services.py. Otherwise inputs are made up, and so are missing ONNX weights.
Each caller has one thread, and computes in float32; --line "config.clear()" leaves both to OpenVINO.
Needs the memstat package, onnx and the runtime; text needs tokenizers 1.
"""

import argparse
import csv
import json
import math
import random
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import onnx
import services
from jobs import TrafficJob
from recording import pairs, run
from weights import with_weights

import memstat
from memstat._measuring.plan import Plan, planned
from memstat._measuring.serving import Count

Dims = dict[str, int]
Axes = dict[str, list[int | str]]  # of each input; an axis that is free and has no name is called INPUT[AXIS]

ORDERS = ["mixed", "fixed", "ascending", "skewed"]


def inputs_of(model: Path) -> Axes:
    inputs: Axes = {}
    if model.suffix == ".xml":
        import openvino

        for port in openvino.Core().read_model(model).inputs:
            name = port.get_any_name()
            axes = [axis.get_length() if axis.is_static else f"{name}[{i}]" for i, axis in enumerate(port.get_partial_shape())]
            inputs[name] = axes
        return inputs
    graph = onnx.load(model, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    for info in graph.input:
        if info.name not in weights:
            tensor = info.type.tensor_type
            axes = [axis.dim_param or max(axis.dim_value, 0) or f"{info.name}[{i}]" for i, axis in enumerate(tensor.shape.dim)]
            inputs[info.name] = axes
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


def shapes_at(inputs: Axes, dims: Dims, aliases: dict[str, str]) -> dict[str, list[int]]:
    def size(axis: int | str) -> int:
        if isinstance(axis, int) or axis.isdigit():
            return int(axis)
        if axis in dims:
            return dims[axis]
        formula = aliases.get(axis, axis)
        if formula == axis and "+" not in axis:
            sys.exit(f"the dimension {axis} has no size; give --dim {axis}=N")
        return sum(size(term.strip()) for term in formula.split("+"))

    return {name: [size(axis) for axis in axes] for name, axes in inputs.items()}


def set_sizes(plan: Plan, inputs: list[Axes], args: argparse.Namespace) -> None:
    """Gives each model the requests that the recorder draws, after the largest size of each dimension for a warm-up."""
    requests = draw_sizes(args)
    largest = {name: max(dims[name] for dims in requests) for name in requests[0]}
    for model, axes in zip(plan.models, inputs, strict=True):
        shapes = (shapes_at(axes, dims, pairs(args.same)) for dims in [largest, *requests])
        model.shapes = [[at.get(x.name, [0]) for x in model.inputs] for at in shapes]  # state starts empty
        model.order = list(range(1, len(model.shapes)))


def plan_for(models: list[Path], args: argparse.Namespace, stack: ExitStack) -> Plan:
    """Returns the runtime with its settings, and the models at any sizes that memstat takes."""
    settings = json.loads(args.tuned.read_text())["options"][0]["settings"] if args.tuned else pairs(args.set)
    options = {"target": args.target, "settings": settings, "streams": args.streams, "traffic": "fixed"}
    while True:
        try:
            return stack.enter_context(planned(models, options))
        except memstat.SizeError as error:
            if options | error.arguments == options:
                raise
            options |= error.arguments


def served_sizes(log: Path, inputs: list[Axes]) -> list[list[Dims]]:
    """Returns, for each model, the free dimensions of each of its runs."""
    served: list[list[Dims]] = [[] for _ in inputs]
    for line in log.read_text().splitlines():
        index, shapes = json.loads(line)
        axes = (pair for name, shape in shapes.items() for pair in zip(inputs[index][name], shape, strict=True))
        served[index].append({axis: size for axis, size in axes if isinstance(axis, str)})
    return served


def write_log(path: Path, runs: list[Dims]) -> None:
    with path.open("w") as file:
        writer = csv.DictWriter(file, list(runs[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(runs)


def record(arguments: list[str]) -> dict[str, Any]:
    args = parser().parse_args(arguments)
    inputs = [inputs_of(model) for model in args.models]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        files = [
            model if model.suffix == ".xml" else with_weights(model, Path(tempfile.mkdtemp(dir=folder))) for model in args.models
        ]
        plan = plan_for(files, args, stack)
        fills = {name: 1.0 for axes in inputs for name in axes} | {name: float(n) for name, n in pairs(args.fill).items()}
        job = TrafficJob(plan.runtime, plan.models, Count(0, 0), [fills], args.line, log=folder / "log")
        if not args.service or plan.models[0].settings.get("warmup") == "largest":
            set_sizes(plan, inputs, args)
        if args.service:
            service = services.SERVICES[args.service]
            source = services.Plan(random.Random(args.seed), inputs[-1], args.vocabulary, args.rows, args.tokens, args.pad)
            job.service, job.lines = service.serve, [json.dumps(service.draw(source)) for _ in range(args.requests)]
            for model in plan.models:
                model.order = [0] * args.requests
        r = run(job)
        served = served_sizes(job.log, inputs)

    if args.log:
        args.log.mkdir(parents=True, exist_ok=True)
        for model, runs in zip(args.models, served, strict=True):
            write_log(args.log / f"{model.stem}.csv", runs)
    largest = [{name: max(dims[name] for dims in runs) for name in runs[0]} for runs in served]
    measured = {"load_bytes": r.load_bytes, "peak_bytes": r.peak_bytes, "rest_bytes": r.rest_bytes}
    return measured | {"cpu_seconds": round(r.cpu_seconds, 1), "runs": [len(runs) for runs in served], "largest": largest}


def parser() -> argparse.ArgumentParser:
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
    add("--service", choices=list(services.SERVICES))
    add("--vocabulary", type=Path, metavar="FILE", help="a tokenizer.json, or a Piper voice's JSON")
    add("--rows", type=int, default=8, help="the most texts in a request")
    add("--tokens", type=int, default=256, help="the most in a text, a transcript or a conversation")
    add("--pad", type=int, default=1, help="pad a batch of texts to a multiple of this")
    return parser


if __name__ == "__main__":
    print(json.dumps(record(sys.argv[1:])))
