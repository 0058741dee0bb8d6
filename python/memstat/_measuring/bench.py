"""Runs the processes of a measurement."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from memstat._measuring import fresh
from memstat._measuring.figures import measurement
from memstat._measuring.measurement import Measurement, size
from memstat._measuring.own import OwnInputs
from memstat._measuring.plan import Plan
from memstat._measuring.progress import Progress
from memstat._measuring.serving import Count, Job
from memstat.errors import RunError

T = TypeVar("T")

FIXED = Count(3, 16)  # onnxruntime settles in 3 requests, and LiteRT with subgraphs in 16


@dataclass
class Bench:
    """What the measurements of an original and its copy share."""

    own: OwnInputs
    requests: int | None
    setup: list[str]
    progress: Progress

    def job(self, p: Plan) -> Job:
        count = FIXED if self.requests is None else Count(self.requests, self.requests)
        return Job(p.runtime, p.models, count.at_least(len(self.own.requests)), self.own.requests, self.setup)

    def resizes(self, p: Plan) -> bool:
        """Returns whether requests can have the sizes that were drawn."""
        return not self.own.largest() and not p.runtime.has_arena

    def measure(self, p: Plan) -> Measurement:
        """The estimate is for the largest sizes alone, and the limit for any mix. So drawn sizes get a process of their own."""
        job = self.job(p)
        if any(model.order and not model.drawn for model in p.models):
            return measurement(p, self.call(p, job.run), None, is_listed=True)
        fixed = self.call(p, replace(job, models=[replace(model, order=[]) for model in p.models]).run)
        mixed = self.call(p, job.run) if any(model.drawn for model in p.models) and self.resizes(p) else None
        return measurement(p, fixed, mixed, is_listed=self.own.vary())

    def call(self, p: Plan, function: Callable[..., T], *arguments: Any) -> T:
        """Calls a function in a fresh process, with progress, and with a hint if it fails."""
        name = p.report.file or p.report.model

        def show(doing: str) -> None:
            self.progress.doing = f"{Path(name).name}: {doing}"

        try:
            return fresh.call(f"{name}: {p.report.target}", function, *arguments, progress=show)
        except RunError as error:
            if error.kind == "out_of_memory":
                error.hint = f"memstat's limit for it is {size(p.report.ram.limit_bytes)}; try smaller sizes, or tune or shrink"
            elif p.report.warnings:
                error.hint = f"memstat warns: {p.report.warnings[0]}"
            elif " request " in error.message.partition("\n")[0] and not self.own.shapes:
                error.hint = "the inputs were made up; if the model needs particular values, give your own"
            raise
