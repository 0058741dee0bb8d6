"""Asks the program what a report assumes, and readies the files for a runtime to do the same."""

import base64
import importlib.util
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memstat._command import Question, question
from memstat._measuring import fresh
from memstat._measuring.runtimes import RUNTIMES, Runtime, missing, need
from memstat._measuring.workload import Input, Workload
from memstat._models import Model
from memstat.errors import Error
from memstat.results import Report

EXTENSIONS = {"onnxruntime": ".onnx", "openvino": ".onnx", "litert": ".tflite", "tflm": ".tflite"}


@dataclass
class Plan:
    report: Report
    runtime: Runtime
    models: list[Workload]


@contextmanager
def planned(
    models: Sequence[Model], options: Mapping[str, Any], requests: int = 1, seed: int = 0, stem: str = ""
) -> Iterator[Plan]:
    """Yields a plan whose files last as long as it does. Where sizes vary, it draws so many requests."""
    with question(models, options, [stem] if stem else ()) as q:
        yield _plan(q, requests, seed)


def _plan(q: Question, requests: int, seed: int) -> Plan:
    report = q.result("", Report)
    described = q.ask("workload", f"--requests={requests}", f"--seed={seed}")[0]["models"]
    runtime = _runtime({model["target"] for model in described}, report)
    models = []
    for i, (keys, alone) in enumerate(zip(described, report.models or [report], strict=True)):
        folder = q.scratch / str(i)
        folder.mkdir()
        model = _workload(keys, q.cwd or Path.cwd(), folder)
        model.dims = alone.dims
        _check_settings(model, runtime)
        if "weights" in model.changed:
            model.path = fresh.call("onnx", with_weights_moved, model.path, model.settings["weights"], folder)
        models.append(model)
    return Plan(report, runtime, models)


def _runtime(targets: set[str], report: Report) -> Runtime:
    served = f"measure runs {', '.join(RUNTIMES)}"
    if len(targets) > 1:
        raise Error(f"the files are for {' and '.join(sorted(targets))}; {served}, but one at a time", "unsupported")
    target = targets.pop()
    if target not in RUNTIMES:
        raise Error(f"cannot measure the target {target}; {served}", "unsupported")
    kind = RUNTIMES[target]
    if importlib.util.find_spec(kind.module.partition(".")[0]) is None:
        raise missing(kind.package, f"measuring on {target} needs the package {kind.package}")
    return kind(report.json["streams_count"], report.json["static"], report.json["precision"], report.ram.limit_bytes)


def _workload(keys: dict[str, Any], cwd: Path, folder: Path) -> Workload:
    target, contents = keys.pop("target"), keys.pop("contents", None)
    for weights in keys.pop("weights", ()):
        if not (cwd / weights).is_file():
            raise Error(f"{keys['path']}: its weights are missing, and a runtime needs them; put them at {weights}", "file")
    path = cwd / keys["path"]
    if contents:  # it was an array in C source, or a part of a bundle
        path = folder / ("model" + EXTENSIONS[target])
        path.write_bytes(base64.b64decode(contents))
    keys |= {"path": str(path), "inputs": [Input(**x) for x in keys["inputs"]], "outputs": keys["outputs"] or []}
    return Workload(**keys)


def _check_settings(model: Workload, runtime: Runtime) -> None:
    for name, lines in model.changed.items():
        if name not in runtime.knows and not lines:
            setting = f"{name}={model.settings[name]}"
            raise Error(f"cannot measure {setting}, since {runtime.package} has no option for it; leave it out", "unsupported")


def with_weights_moved(path: str, where: str, folder: Path) -> str:
    """Saves an ONNX model again, with its weights "external" or "embedded"."""
    fresh.tell("moving the weights")
    onnx = need("onnx", "onnx")
    copy = os.path.join(folder, "moved.onnx")
    onnx.save(onnx.load(path), copy, save_as_external_data=where == "external", location="moved.data", convert_attribute=True)
    return copy
