"""The calls that stand for the program's commands. A keyword has the name of its flag."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from memstat._command import question
from memstat._models import Model, listed
from memstat._options import Options, Size, check_names
from memstat.results import Diff, Fit, Report, Shrink, Sweep, Tuning

if TYPE_CHECKING:
    from typing_extensions import Unpack


def report(
    model: Model | Sequence[Model],
    *,
    ram: Size | None = None,
    flash: Size | None = None,
    level: int | None = None,
    **options: Unpack[Options],
) -> Report:
    """Tells how much RAM a model takes on its runtime, and why. A list of models is one process.

    ram and flash are gates: unless the model runs within them, it raises GateError. level 2 or 3 adds detail to the text.

    Every call takes these options:
        target    "onnxruntime", "openvino", "tflm", "litert", "executorch" or "plain"
        dims      {"batch": 8, "seq": range(32, 257, 32), "total": "past+seq"}
        shapes    {"image": (1, 3, 224, 224)}
        traffic   "mixed", "fixed", a CSV file, or a list such as [{"batch": 1}, {"batch": 8}]
        settings  {"arena": "off"}; `memstat targets` lists them
    and entry, streams, base, static, precision, sockets, kv, planner, reorder and disable_passes: see `memstat --help`.
    """
    check_names("report", options, Options)
    with question(listed(model), {**options, "ram": ram, "flash": flash, "level": level}) as q:
        return q.result("", Report)


def tune(model: Model, *, ram: Size | None = None, **options: Unpack[Options]) -> Tuning:
    """Finds the runtime and the settings that take the least RAM. It raises GateError if no option is within ram."""
    check_names("tune", options, Options)
    with question([model], {**options, "ram": ram}) as q:
        return q.result("tune", Tuning)


def fit(model: Model, *, ram: Size, solve: str, chunk: int | None = None, **options: Unpack[Options]) -> Fit:
    """Finds the largest value of a dimension, or of "context", that fits in ram. It raises GateError if none does.

    chunk is the number of a prompt's tokens that go in at a time.
    """
    check_names("fit", options, Options)
    with question([model], {**options, "ram": ram, "solve": solve, "chunk": chunk}) as q:
        return q.result("fit", Fit)


def sweep(model: Model, *, replay: bool = False, **options: Unpack[Options]) -> Sweep:
    """Shows how memory grows with each dimension that has a list or range of sizes.

    replay feeds the points in order to one process, as a server would get them.
    """
    check_names("sweep", options, Options)
    with question([model], {**options, "replay": replay}) as q:
        return q.result("sweep", Sweep)


def diff(
    old: Model | Report,
    new: Model | Report,
    *,
    max_ram_growth: Size | None = None,
    max_growth: Size | None = None,
    nth: int | None = None,
    **options: Unpack[Options],
) -> Diff:
    """Compares two models, reports or OpenVINO dumps, and names the tensors responsible.

    It raises GateError if the RAM or the total grew by more than its limit, which is a size or text such as "2%".
    nth picks one of several dumps in a log.
    """
    check_names("diff", options, Options)
    own = {"max_ram_growth": max_ram_growth, "max_growth": max_growth, "nth": nth}
    with question([old, new], {**options, **own}, ["old", "new"]) as q:
        return q.result("diff", Diff)


def shrink(
    model: Model,
    output: str | os.PathLike[str],
    *,
    ram: Size | None = None,
    max_extra_work: str | float | None = None,
    last_logits: bool = False,
    inexact: bool = False,
    symbol: str | None = None,
    section: str | None = None,
    **options: Unpack[Options],
) -> Shrink:
    """Writes a copy that takes less RAM on the same runtime: the smallest or, with ram, the cheapest that fits.

    If none fits or none saves anything, it writes nothing and raises GateError. max_extra_work is a percentage, as 25 or "25%".
    last_logits and inexact change the results. symbol and section are for a copy in C source.
    """
    check_names("shrink", options, Options)
    if isinstance(max_extra_work, int | float):
        max_extra_work = f"{max_extra_work:f}%"
    own = {"output": output, "ram": ram, "max_extra_work": max_extra_work, "last_logits": last_logits, "inexact": inexact}
    with question([model], {**options, **own, "symbol": symbol, "section": section}) as q:
        return q.result("shrink", Shrink)
