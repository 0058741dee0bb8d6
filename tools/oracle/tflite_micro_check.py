"""Hold memstat's tflm target against the real TFLite Micro interpreter.

Usage: tflite_micro_check.py MEMSTAT MODEL.tflite...

It needs the tflite-micro package, and prints one CSV row for each model. Each model runs
in a process of its own, because the interpreter aborts on some that it cannot load.
"""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from tflite_micro.python.tflite_micro import runtime

AMPLE = 256 << 20
CALLS = 3  # so that state takes part


def run(model: Path, arena: int) -> tuple[int, int, list[bytes]]:
    """Return the head, the tail, and the outputs for seeded inputs."""
    interpreter = runtime.Interpreter.from_file(str(model), arena_size=arena)
    with tempfile.TemporaryFile() as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        interpreter.print_allocations()
        os.dup2(stderr, 2)
        log.seek(0)
        head, tail = map(int, re.findall(rb"allocation (?:head|tail) (\d+)", log.read()))
    graph = runtime.convert_bytearray_to_object(model.read_bytes()).subgraphs[0]
    random = np.random.default_rng(0)
    outputs = []
    for _ in range(CALLS):
        for i in range(len(graph.inputs)):
            details = interpreter.get_input_details(i)
            scale = 1 if details["dtype"] == np.float32 else 100
            interpreter.set_input((scale * random.uniform(-1, 1, details["shape"])).astype(details["dtype"]), i)
        interpreter.invoke()
        outputs += [interpreter.get_output(i).tobytes() for i in range(len(graph.outputs))]
    return head, tail, outputs


def ask(*command: str | Path) -> Any:
    return json.loads(subprocess.run([*command, "--format", "json"], check=True, capture_output=True).stdout)


def check(memstat: str, model: Path) -> list[object]:
    head, tail, outputs = run(model, AMPLE)
    report = ask(memstat, model)
    estimate, declared = report["extras"][0]["bytes"], report["ram"]["limit_bytes"]
    row: list[object] = [head, report["activations"]["runtime_bytes"], tail, estimate, declared]
    same = run(model, declared)[2] == outputs
    for flags in [], ["--reorder"]:
        with tempfile.TemporaryDirectory() as folder:
            planned = Path(folder, "planned.tflite")
            promised = ask(memstat, "plan", model, "-o", planned, *flags)["best_bytes"]
            new_head, _, new_outputs = run(planned, ask(memstat, planned)["ram"]["limit_bytes"])
        row += [new_head, promised]
        same = same and new_outputs == outputs
    return [*row, same]


def main(memstat: str, *models: str) -> None:
    print("model,head,our_head,tail,our_tail,declared,planned,our_planned,reordered,our_reordered,boots_and_agrees", flush=True)
    for model in map(Path, models):
        if os.fork() == 0:
            csv.writer(sys.stdout).writerow([model.stem, *check(memstat, model)])
            sys.exit()
        if os.wait()[1] != 0:
            print(f"{model.stem},failed,our_loads={ask(memstat, model)['loads']}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
