"""Record what the real LiteRT interpreter holds for some models.

Usage: record_litert.py [--threads N]... [--tokens N] MODEL.tflite...

It needs the memstat and ai-edge-litert packages, a C compiler for litert_probe.c, and Linux with glibc. It prints one CSV row
for each model, delegate and thread count, each measured in a fresh process. Sizes are bytes.

    loads              1, or 0 if the interpreter refused the model or failed to run it
    partitions         the runs of operators that XNNPACK took in the first subgraph
    arena              what the arena that holds the inputs asked of the heap
    other_arenas       the persistent arena and those of other subgraphs, joined by +
    xnn_largest_block  the largest of XNNPACK's aligned blocks, which is most often its workspace
    xnn_blocks         all of them together
    heap               the growth of the heap after one request
    rss_load           the most resident memory while loading, over a process that has only imported the library
    rss_peak           the same, after enough requests for it to settle
    rss_all            the same, once every signature has run too

Inputs are random, since kernels skip the work for zeros. refit.py compares memstat with the rows.
"""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from jobs import LiteRTJob
from recording import compiled_probe, run

import memstat
from memstat._measuring.runtimes import LiteRT
from memstat._measuring.serving import Count
from memstat._measuring.workload import Input, Workload

Row = dict[str, int | str]

KEYS = ["file", "delegate", "threads"]
BLOCKS = ["arena", "other_arenas", "xnn_largest_block", "xnn_blocks"]
FIGURES = ["loads", "partitions", *BLOCKS, "heap", "rss_load", "rss_peak", "rss_all"]
REQUESTS = 3
REQUESTS_WITH_SUBGRAPHS = 16  # whose arenas come and go, so that the heap takes longer to settle


def measure(model: Path, delegate: str, threads: int, tokens: int, probe: Path) -> Row:
    """Run a model at its stored shapes, which are read here so that a model that memstat refuses has its row too."""
    interpreter = Interpreter(str(model))
    workload = Workload(str(model), shapes=[[]], settings={"delegate": delegate, "threads": str(threads)})
    for details in interpreter.get_input_details():
        dtype = np.dtype(details["dtype"])
        rows = tokens if dtype.name in ("int32", "int64") else 0
        workload.inputs.append(Input(details["name"], "string" if dtype.kind in "SU" else dtype.name, rows=rows))
        workload.shapes[0].append(details["shape"].tolist())
    requests = REQUESTS if interpreter.num_subgraphs() == 1 else REQUESTS_WITH_SUBGRAPHS
    r = run(LiteRTJob(LiteRT(), [workload], Count(requests, requests)), probe)
    return {"loads": 1, "rss_load": r.load_bytes, "rss_peak": r.peak_bytes, **r.extras}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, action="append", help="a thread count to measure; the default is 1")
    parser.add_argument("--tokens", type=int, default=1, help="inputs of int32 and int64 are below this; the default is 1")
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()

    table = csv.DictWriter(sys.stdout, KEYS + FIGURES, lineterminator="\n")
    table.writeheader()
    with compiled_probe("litert_probe.c") as probe:
        for model in arguments.models:
            for delegate in "none", "xnnpack":
                for threads in arguments.threads or [1]:
                    row: Row = {"file": model.name, "delegate": delegate, "threads": threads}
                    try:
                        row |= measure(model, delegate, threads, arguments.tokens, probe)
                    except (memstat.RunError, ValueError) as error:
                        print(f"{model.name}, delegate {delegate}: {error}", file=sys.stderr)
                        row["loads"] = 0
                    table.writerow(row)
                    sys.stdout.flush()


if __name__ == "__main__":
    main()
