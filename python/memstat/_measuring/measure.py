"""The call that measures a case as a report states it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from memstat._measuring.bench import Bench
from memstat._measuring.measurement import Measurement
from memstat._measuring.own import OwnInputs, Request, own_inputs
from memstat._measuring.plan import planned
from memstat._measuring.progress import Progress
from memstat._models import Model, listed
from memstat._options import Case, check_names
from memstat.errors import Error

if TYPE_CHECKING:
    from typing_extensions import Unpack

DRAWN = 30  # requests, where sizes vary


def measure(
    model: Model | Sequence[Model],
    *,
    copy: Model | None = None,
    inputs: Request | Sequence[Request] | None = None,
    requests: int | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    last_logits: bool = False,
    setup: str | Sequence[str] = (),
    progress: bool = True,
    **options: Unpack[Case],
) -> Measurement:
    """Runs the real runtime in a fresh process, and returns its peak beside the estimate and the limit.

    The options are a report's. A list of models is one process.

    copy         a shrunk or planned copy to measure too. Unless it gives the model's outputs, GateError is raised.
    inputs       a dict of arrays or a .npz file, or a list of those. Their shapes are the sizes. A number fills an input.
                 Any other input is made up.
    requests     how many to serve; by default 30 where sizes vary, which the seed draws, and otherwise 3 to 16
    tolerance    how far outputs may differ, as a share of their largest; by default 1e-4 for floats and 0 for integers
    last_logits  the copy was made with it, so only the last token's logits are compared
    setup        Python to run before loading, with onnxruntime's options and run_options, or OpenVINO's core and config
    progress     whether a long run says what it is doing, on standard error

    It raises MissingRuntimeError if the runtime is not installed, and RunError if it fails, crashes or runs out of memory.
    """
    check_names("measure", options, Case)
    models = listed(model)
    if copy is not None and len(models) > 1:
        raise Error("a copy is compared with one model; give one", "usage")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise Error(f"the tolerance is {tolerance}; give a number from 0 up, such as 1e-3", "usage")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="memstat-")))
        own = own_inputs(inputs, folder)
        case = _with_own_sizes(dict(options), own)
        lines = [setup] if isinstance(setup, str) else list(setup)
        bench = Bench(own, requests, lines, Progress(progress))
        stack.enter_context(bench.progress)
        drawn = DRAWN if requests is None else requests
        original = stack.enter_context(planned(models, case, drawn, seed))
        own.check(original.models)
        if copy is None:
            return bench.measure(original)

        from memstat._measuring.copies import check_copy  # it needs numpy, which comes with the runtime

        case["target"] = original.report.target
        changed = stack.enter_context(planned([copy], case, drawn, seed, "copy"))
        return check_copy(bench, original, changed, folder, tolerance, last_logits)


def _with_own_sizes(options: dict[str, Any], own: OwnInputs) -> dict[str, Any]:
    """Returns the options of a report that covers the user's arrays."""
    if not own.largest():
        return options
    if options.get("traffic") not in (None, "fixed", "mixed"):
        raise Error("your own arrays are the traffic; leave out one or the other", "usage")
    traffic = options.get("traffic") or ("mixed" if own.vary() else "fixed")
    return options | {"shapes": dict(options.get("shapes") or {}) | own.largest(), "traffic": traffic}
