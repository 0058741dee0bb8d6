"""One serving process, on onnxruntime or OpenVINO, for record_traffic.py.

Usage: traffic_process.py JOB.json

Prints the JSON of a Measurement. It imports only what a user's program would, so that the idle process is a fair baseline.
"""

import ctypes
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import services
from services import Run, Tensors


@dataclass
class Job:
    """What to run."""

    target: str
    models: list[str]  # a file that is named twice is loaded twice
    statements: list[str]  # Python to run before loading, as memstat prints it
    service: str  # the name of what serves a request: see services.py
    requests: str  # a file with a line of JSON for each
    log: str  # a file that gets a line of JSON for each run: the model's index, and the shapes of its inputs
    callers: int
    from_bytes: bool
    warmup: Any  # a made-up request that each caller serves first, or None
    reloads: int


@dataclass
class Measurement:
    """Resident sizes are growth over the idle process, in bytes."""

    load_bytes: int  # the peak while the models first load
    peak_bytes: int
    rest_bytes: int  # after the last request
    cpu_seconds: float


def status(key: str) -> int:
    """Returns one of the sizes that Linux keeps for this process."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(key + ":"))


def paste(statements: list[str], **names: Any) -> None:
    """Runs the very lines that memstat prints, which is the test of them."""
    names |= {"ctypes": ctypes, "os": os}
    for statement in statements:
        exec(statement, names)  # noqa: S102


def onnxruntime_loader(job: Job) -> Callable[[str], Run]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    run_options = onnxruntime.RunOptions()
    paste(job.statements, onnxruntime=onnxruntime, options=options, run_options=run_options)

    def load(path: str) -> Run:
        source = Path(path).read_bytes() if job.from_bytes else path
        session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda inputs: dict(zip(names, session.run(None, inputs, run_options), strict=True))

    return load


def openvino_loader(job: Job) -> Callable[[str], Run]:
    import openvino

    core = openvino.Core()
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": str(job.callers), "NUM_STREAMS": str(job.callers)}
    paste(job.statements, openvino=openvino, core=core, config=config)

    def load(path: str) -> Run:
        compiled = core.compile_model(path, "CPU", config)
        names = [next(iter(port.get_names()), str(i)) for i, port in enumerate(compiled.outputs)]
        by_thread: dict[int, Any] = {}

        def run(inputs: Tensors) -> Tensors:
            caller = threading.get_ident()
            if caller not in by_thread:
                by_thread[caller] = compiled.create_infer_request()
            return dict(zip(names, by_thread[caller].infer(inputs).to_tuple(), strict=True))

        return run

    return load


LOADERS = {"onnxruntime": onnxruntime_loader, "openvino": openvino_loader}


def logged(run: Run, index: int, log: TextIO, lock: threading.Lock) -> Run:
    def run_and_log(inputs: Tensors) -> Tensors:
        with lock:
            print(json.dumps([index, {name: np.shape(x) for name, x in inputs.items()}]), file=log)
        return run(inputs)

    return run_and_log


def serve_all(job: Job, runs: list[Run], lines: Iterator[str], lock: threading.Lock) -> None:
    """Lets each caller take the next request as soon as it is free."""

    def call() -> None:
        if job.warmup:
            services.serve_sizes(runs, job.warmup)
        while True:
            with lock:
                line = next(lines, None)
            if line is None:
                return
            services.SERVICES[job.service].serve(runs, json.loads(line))

    others = [threading.Thread(target=call) for _ in range(job.callers - 1)]
    for thread in others:
        thread.start()
    call()
    for thread in others:
        thread.join()


def fail(error: threading.ExceptHookArgs) -> None:
    """Ends the process, since a caller that died would leave a peak that is too low."""
    print(error.exc_value, file=sys.stderr, flush=True)
    os._exit(1)


def measure(job: Job) -> Measurement:
    threading.excepthook = fail
    load = LOADERS[job.target](job)
    lock = threading.Lock()
    idle = status("VmRSS")
    load_bytes = 0
    with open(job.log, "w") as log:
        for _ in range(1 + job.reloads):
            # The old sessions last until the new ones have loaded, as in a server that must not pause.
            runs = [logged(load(path), i, log, lock) for i, path in enumerate(job.models)]
            load_bytes = load_bytes or status("VmHWM") - idle
            with open(job.requests) as lines:
                serve_all(job, runs, lines, lock)
    return Measurement(load_bytes, status("VmHWM") - idle, status("VmRSS") - idle, round(time.process_time(), 1))


if __name__ == "__main__":
    print(json.dumps(asdict(measure(Job(**json.loads(Path(sys.argv[1]).read_text()))))))
