"""Sets what the processes read beside what the report predicts."""

import importlib.metadata
import platform
import statistics

from memstat._measuring.measurement import Measurement, written
from memstat._measuring.plan import Plan
from memstat._measuring.serving import Readings


def measurement(p: Plan, first: Readings, mixed: Readings | None, is_listed: bool) -> Measurement:
    ram, last = p.report.ram, mixed or first
    peak = max(first.peak_bytes, last.peak_bytes)
    used = sum(arena["head"] + arena["tail"] for arena in first.arenas)
    predicted_peak = used or first.peak_bytes  # the one that the estimate is for
    base = p.report.json.get("base_bytes")
    if base is not None:
        total, whole = peak + base, "With your base, and the limit"
    elif p.runtime.limit_has_idle:
        total, whole = peak + first.idle_bytes, "With the idle process, and the limit"
    else:
        total, whole = peak, "The smallest that runs, and the limit" if p.runtime.has_arena else "The most, and the limit"

    rows: list[tuple[str, int, int | None]] = []
    if p.runtime.has_arena:
        for end, part in zip(("head", "tail"), ram.parts, strict=False):
            rows.append((f"The arena's {end}", sum(arena[end] for arena in first.arenas), part.bytes))
        rows.append(("Both", used, ram.bytes))
    else:
        served = f"Over the {len(first.seconds)} requests" if is_listed else "At the sizes given"
        rows += [("While loading", first.load_bytes, ram.load_bytes), (served, first.peak_bytes, ram.bytes)]
    if mixed:
        rows.append((f"Over {len(mixed.seconds)} requests of mixed sizes", mixed.peak_bytes, None))
    rows.append((whole, total, ram.limit_bytes))

    m = Measurement(
        json={},
        text="",
        html="",
        file=p.report.file or p.report.model,
        target=p.report.target,
        version=_version(p.runtime.package),
        machine=f"{platform.system()} {platform.machine()}",
        peak_bytes=peak,
        fixed_peak_bytes=None if is_listed else predicted_peak,
        load_bytes=sum(arena["tail"] for arena in first.arenas) or first.load_bytes,
        rest_bytes=used or last.rest_bytes,
        idle_bytes=0 if first.arenas else first.idle_bytes,
        total_bytes=total,
        estimate_bytes=ram.bytes,
        limit_bytes=ram.limit_bytes,
        within_limit=total <= ram.limit_bytes,
        error_percent=round(100 * (ram.bytes / max(predicted_peak, 1) - 1), 2),
        load_seconds=first.load_seconds,
        seconds=statistics.median(first.seconds),
        requests=len(last.seconds),
        refused=len(last.refusals),
        notes=tuple(_notes(p, last)),
        report=p.report,
    )
    return written(m, rows)


def _notes(p: Plan, readings: Readings) -> list[str]:
    notes = list(p.report.warnings)
    settings = p.models[0].settings
    if p.report.ram.not_counted:
        notes.append(f"The estimate and the limit leave out {' and '.join(p.report.ram.not_counted)}.")
    if refused := readings.refusals:
        notes.append(f"The runtime refused {len(refused)} of the drawn requests, as one{refused[0]}; list the sizes that occur.")
    if settings.get("kernels", "reference") != "reference" or settings.get("pointer", "64") != "64":
        notes.append("The prediction is for another build: the tflite-micro package has the reference kernels, and 64 bits.")
    if settings.get("max-length", "none") != "none":
        notes.append("The prediction has the cache that onnxruntime-genai reserves, and this is a plain session.")
    if len({model.path for model in p.models}) == 2 == len(p.models) and p.models[0].outputs == p.models[1].outputs:
        notes.append("The two files ran in one process. To compare them, give the second as the copy (--copy).")
    return notes


def _version(package: str) -> str:
    """A runtime may come in a package of another name, such as onnxruntime-gpu."""
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        others = importlib.metadata.packages_distributions().get(package)
        return importlib.metadata.version(others[0]) if others else "(unknown version)"
