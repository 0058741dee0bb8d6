"""One onnxruntime session in a process of its own, for record_onnxruntime.py.

Usage: onnxruntime_session.py JOB

JOB is the JSON of a Job. Prints the JSON of a Measurement. This file imports only what a user's program would,
so that the idle process is a fair baseline.
"""

import ctypes
import json
import os
import sys
import threading
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from traffic_process import paste, status

PROBE_CAPACITY = 1 << 16


@dataclass
class Job:
    """What to run."""

    model: str
    statements: list[str]  # Python that sets up `options` and `run_options`
    requests: list[dict[str, str]]  # for each run, the .npy file of each input
    callers: int = 1


@dataclass
class Measurement:
    """Resident sizes are growth over the idle process, in bytes."""

    load_bytes: int = 0  # the peak while loading
    loaded_bytes: int = 0
    run_bytes: list[int] = field(default_factory=list)  # the peak since loading, after each run
    anonymous_bytes: int = 0  # after the last run
    allocations: list[list[int]] = field(default_factory=list)  # the aligned ones of each run, if the probe is loaded


def take_allocations() -> list[int]:
    """Returns the sizes that the probe has noted since the last call."""
    if "LD_PRELOAD" not in os.environ:
        return []
    library = ctypes.CDLL(None)
    count = ctypes.c_long.in_dll(library, "probe_count")
    sizes = (ctypes.c_long * PROBE_CAPACITY).in_dll(library, "probe_sizes")
    taken = list(sizes[: min(count.value, PROBE_CAPACITY)])
    count.value = 0
    return taken


def serve(session: Any, run_options: Any, files: dict[str, str], callers: int) -> None:
    """Runs one request for each caller, all at once. Each has its own inputs, and drops its outputs."""
    feeds = [{name: np.load(path) for name, path in files.items()} for _ in range(callers)]
    if callers == 1:
        session.run(None, feeds[0], run_options)
        return
    threads = [threading.Thread(target=session.run, args=(None, feed, run_options)) for feed in feeds]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def measure(job: Job) -> Measurement:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    run_options = onnxruntime.RunOptions()
    paste(job.statements, onnxruntime=onnxruntime, options=options, run_options=run_options)

    idle = status("VmRSS")
    idle_anonymous = status("RssAnon")
    session = onnxruntime.InferenceSession(job.model, options, providers=["CPUExecutionProvider"])
    result = Measurement(load_bytes=status("VmHWM") - idle, loaded_bytes=status("VmRSS") - idle)

    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    take_allocations()
    for files in job.requests:
        serve(session, run_options, files, job.callers)
        result.run_bytes.append(status("VmHWM") - idle)
        result.allocations.append(take_allocations())
    result.anonymous_bytes = status("RssAnon") - idle_anonymous
    return result


if __name__ == "__main__":
    print(json.dumps(asdict(measure(Job(**json.loads(sys.argv[1]))))))
