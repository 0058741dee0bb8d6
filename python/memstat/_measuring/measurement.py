"""What measure returns, and its text."""

import html
from dataclasses import dataclass, fields, replace
from typing import Any

from memstat.results import Report, Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Measurement(Result):
    """Sizes are resident bytes beyond an idle process that has imported the runtime. For TFLite Micro they are the arena's."""

    file: str
    target: str
    version: str
    """Of the runtime's package."""
    machine: str

    peak_bytes: int
    """The most over loading and all the traffic. For TFLite Micro, the smallest arena that the model runs in."""
    fixed_peak_bytes: int | None
    """In a process that gets only the largest sizes, or an arena's head and tail. None if the requests were listed."""
    load_bytes: int
    rest_bytes: int
    idle_bytes: int
    total_bytes: int
    """What the limit must cover: the peak, and the base or the idle process where the limit includes one."""
    estimate_bytes: int
    limit_bytes: int
    within_limit: bool
    error_percent: float
    """How far the estimate is over the peak that it predicts: the fixed one, if there is one."""

    load_seconds: float
    seconds: float
    """The median for a request, at the largest sizes or over those that were listed."""
    requests: int
    refused: int
    """Further requests that were drawn, whose sizes the runtime does not take."""
    notes: tuple[str, ...]
    report: Report

    copy: "Measurement | None" = None
    same: bool | None = None
    """Whether the copy was shown to give the original's outputs."""
    difference: float | None = None
    """The largest between the outputs of the copy and the original, as a share of an output's largest element."""
    compared: int = 0
    """The number of requests whose outputs were compared."""

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>"


def written(m: Measurement, rows: list[tuple[str, int, int | None]]) -> Measurement:
    """Returns a measurement with its text, page and JSON. A row is a label, what was measured, and what was predicted."""
    peak = "Smallest arena" if m.target == "tflm" else "Peak"
    standing = "which holds" if m.within_limit else f"which is TOO LOW by {size(m.total_bytes - m.limit_bytes)}"
    dims = " ".join(f"{name}={size}" for name, size in m.report.dims.items())
    table = [("", "Measured", "Predicted", "Error")]
    for label, real, predicted in rows:
        error = f"{predicted / real - 1:+.1%}" if predicted and real > 0 and label != rows[-1][0] else ""
        table.append((label, size(real), size(predicted) if predicted else "", error))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        f"{peak}: {size(m.peak_bytes)}, measured. Estimate: {size(m.estimate_bytes)}. Limit: {size(m.limit_bytes)}, {standing}.",
        f"{m.file}{' at ' + dims if dims else ''}, on {m.target} {m.version}, {m.machine}",
        *("  " + "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in table),
        f"Time: {duration(m.load_seconds)} to load, and {duration(m.seconds)} a request.",
        *(f"Note: {note}" for note in m.notes),
    ]
    return extended(m, "".join(printable(line) + "\n" for line in lines))


def extended(m: Measurement, text: str, **changes: Any) -> Measurement:
    """Returns a measurement with more text, and with a page and JSON to match."""
    m = replace(m, text=m.text + text, **changes)
    keys = {f.name: getattr(m, f.name) for f in fields(m) if f.name not in ("json", "text", "html", "report")}
    keys |= {"notes": list(m.notes), "dims": m.report.dims, "copy": m.copy and m.copy.json}
    if m.difference == float("inf"):  # which JSON lacks
        keys["difference"] = "infinite"
    page = f'<!doctype html>\n<meta charset="utf-8">\n<title>memstat</title>\n{m._repr_html_()}\n'
    return replace(m, json={"schema": 1} | {key: value for key, value in keys.items() if value is not None}, html=page)


def size(count: int) -> str:
    power = min(max(abs(count).bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.2f} {' KMGT'[power]}iB" if power else f"{count} B"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds * 1000:.0f} ms"


def printable(text: str) -> str:
    """Spells out control characters, so that a name in a model cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
