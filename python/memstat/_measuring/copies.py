"""Holds a shrunk or planned copy to its original."""

import math
import pickle
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from memstat._measuring.bench import Bench
from memstat._measuring.compare import Comparison
from memstat._measuring.fresh import tell
from memstat._measuring.measurement import Measurement, extended, printable
from memstat._measuring.plan import Plan
from memstat._measuring.serving import Count, Job, infer
from memstat._measuring.workload import Workload
from memstat.errors import GateError

COMPARED = Count(6, 32)  # requests
OTHER_SIZES = 3  # that they have, besides the largest


def check_copy(bench: Bench, original: Plan, copy: Plan, folder: Path, tolerance: float | None, last_logits: bool) -> Measurement:
    """Measures both, and compares their outputs. Unless those are the same, it raises GateError."""
    model, other = original.models[0], copy.models[0]
    if _interface(other) != _interface(model):
        raise GateError(f"the copy differs: its inputs are {_interface(other)}, and the original's are {_interface(model)}", "no")
    copy.models = [replace(other, inputs=model.inputs, shapes=model.shapes, order=model.order, drawn=model.drawn)]

    c = Comparison(tolerance, _has_half_precision(original), last_logits)
    count = _compare(bench, original, copy, c, folder)
    before, after = bench.measure(original), bench.measure(copy)

    # Outputs that ignore the inputs would agree with those of a copy that is wrong.
    constant = [name for name, varied in c.varied.items() if not varied and not bench.own.shapes]
    kind, verdict = "yes", "its outputs are the same, " + (f"to within {c.difference:.1e}" if c.difference else "exactly")
    if c.fault:
        kind, verdict = "no", f"the copy differs: {c.fault}"
    elif after.refused > before.refused:
        kind, verdict = "no", "the copy differs: the runtime refuses it at sizes that the original takes"
    elif not c.finite or len(constant) == len(c.varied):
        outputs = "are the same for every input" if c.finite else "hold no finite number"
        kind, verdict = "cannot_tell", f"cannot tell if the copy differs: the original's outputs {outputs}; give real inputs"
    else:
        verdict += f", in {count} requests" + (f". Only real inputs would test {', '.join(constant)}" if constant else "")

    ram, time = after.peak_bytes / max(before.peak_bytes, 1), after.seconds / max(before.seconds, 1e-9)
    text = f"\n{after.text}\nThe copy takes {ram:.0%} of the RAM, and {time:.0%} of the time.\n"
    text += printable(verdict[0].upper() + verdict[1:]) + ".\n"
    result = extended(before, text, copy=after, difference=c.difference, compared=count, same=kind == "yes")
    if kind != "yes":
        error = GateError(verdict, kind)
        error.result = result
        raise error
    return result


def _interface(model: Workload) -> str:
    inputs = zip(model.inputs, model.shapes[0], strict=True)
    return ", ".join(f"{x.name} {x.type} {list(shape)}" for x, shape in inputs if not x.state)


def _has_half_precision(p: Plan) -> bool:
    computed = {tensor.dtype for tensor in p.report.tensors if tensor.kind == "activation"}
    return p.runtime.precision in ("f16", "bf16") or bool(computed & {"float16", "bfloat16"})


def _compare(bench: Bench, original: Plan, copy: Plan, c: Comparison, folder: Path) -> int:
    """Gives both the same requests, each in a fresh process so that their state starts alike. Returns how many."""
    sizes = _sizes(original.models[0]) if bench.resizes(original) else [0]
    count = COMPARED.at_least(len(bench.own.requests))
    numbers = bench.call(original, save_outputs, bench.job(original), sizes, count, folder / "original")
    bench.call(copy, save_outputs, bench.job(copy), sizes, numbers, folder / "copy")
    bench.progress.doing = "comparing the outputs"
    for number in numbers:
        want, got = (_take(folder / side / str(number)) for side in ("original", "copy"))
        c.add(want, got, f"request {number + 1}", sizes[number % len(sizes)])
    return len(numbers)


def _sizes(model: Workload) -> list[int]:
    """Returns the largest size in turn with some others, which are spread from the smallest up."""
    others = sorted(range(1, len(model.shapes)), key=lambda at: sum(map(math.prod, model.shapes[at])))
    spread = others[:: math.ceil(len(others) / OTHER_SIZES) or 1]
    return [at for other in spread for at in (0, other)] or [0]


def save_outputs(job: Job, sizes: list[int], numbers: Iterable[int], folder: Path) -> list[int]:
    """Runs in a fresh process, and returns the numbers of the requests that it served. The original chooses them."""
    job.runtime.streams = 1
    job.start()
    tell("loading the model")
    model, caller = job.models[0], job.load()[0][0]
    folder.mkdir()
    served = []
    for number in numbers:
        size = sizes[number % len(sizes)]
        tell(f"running request {number + 1} of the comparison{model.describe(size)}")
        with job.refusable(model, size if isinstance(numbers, Count) else 0):
            outputs, _ = infer(caller, job.feeds(model, size, number, vivid=True), wanted=True)
            served.append(number)
        if number in served:
            with (folder / str(number)).open("wb") as file:
                pickle.dump(outputs, file, pickle.HIGHEST_PROTOCOL)
    return served


def _take(path: Path) -> Any:
    with path.open("rb") as file:
        outputs = pickle.load(file)
    path.unlink()
    return outputs
