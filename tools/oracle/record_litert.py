"""Record what the real LiteRT interpreter holds for some models.

Usage: record_litert.py [--threads N]... [--tokens N] MODEL.tflite...

It needs the ai-edge-litert package, a C compiler for litert_probe.c, and Linux with glibc. It prints one CSV row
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
import ctypes
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter, OpResolverType

Row = dict[str, int | str]

RESOLVERS = {"none": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, "xnnpack": OpResolverType.AUTO}
KEYS = ["file", "delegate", "threads"]
BLOCKS = ["arena", "other_arenas", "xnn_largest_block", "xnn_blocks"]
FIGURES = ["loads", "partitions", *BLOCKS, "heap", "rss_load", "rss_peak", "rss_all"]
REQUESTS = 3
REQUESTS_WITH_SUBGRAPHS = 16  # whose arenas come and go, so that the heap takes longer to settle
ARENA, XNNPACK = 0, 1  # the kinds of block in litert_probe.c


class Block(ctypes.Structure):
    _fields_ = [("address", ctypes.c_size_t), ("size", ctypes.c_size_t), ("kind", ctypes.c_size_t)]


class HeapInfo(ctypes.Structure):
    """The mallinfo2 structure of glibc."""

    _fields_ = [
        (name, ctypes.c_size_t)
        for name in ("arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost")
    ]


def heap_bytes(libc: ctypes.CDLL) -> int:
    libc.mallinfo2.restype = HeapInfo
    info = libc.mallinfo2()
    return int(info.uordblks + info.hblkhd)


def resident_bytes(field: str) -> int:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024


def live_blocks(libc: ctypes.CDLL, kind: int) -> list[tuple[int, int]]:
    """Return the address and the size of each block of one kind."""
    count = ctypes.c_int.in_dll(libc, "probe_count").value
    blocks = (Block * count).in_dll(libc, "probe_blocks")
    return [(block.address, block.size) for block in blocks if block.kind == kind]


def request(interpreter: Interpreter, tokens: int) -> None:
    for details in interpreter.get_input_details():
        if len(details["shape"]) > 0:
            bound = tokens if details["dtype"].__name__ in ("int32", "int64") else 4
            # A short pattern is repeated in place, so that no copy counts.
            interpreter.tensor(details["index"])().flat[:] = [random.randrange(bound) for _ in range(509)]
        else:
            interpreter.set_tensor(details["index"], details["dtype"](0))
    interpreter.invoke()


def run_signatures(interpreter: Interpreter) -> None:
    """Run the other signatures. A signature's own runner would copy each input and output."""
    wrapper = interpreter._interpreter
    for name in interpreter.get_signature_list():
        if subgraph := wrapper.GetSubgraphIndexFromSignature(name):
            wrapper.AllocateTensors(subgraph)
            for details in interpreter.get_signature_runner(name).get_input_details().values():
                wrapper.tensor(wrapper, details["index"], subgraph)[...] = 0
            wrapper.Invoke(subgraph)


def main_arena(interpreter: Interpreter, arenas: dict[int, int]) -> int:
    """Return the address of the arena that holds the inputs. Only an array tells its address, and a scalar is none."""
    for details in interpreter.get_input_details():
        if len(details["shape"]) > 0:
            inside = interpreter.tensor(details["index"])().ctypes.data
            return next((address for address, size in arenas.items() if address <= inside < address + size), 0)
    return 0


def measure(model: Path, delegate: str, threads: int, tokens: int) -> Row:
    """Load and run a model. The process must be fresh, and have the probe preloaded."""
    random.seed(0)
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)  # or the pages that the imports freed would hold a small model for nothing
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    idle = resident_bytes("VmRSS")
    idle_heap = heap_bytes(libc)
    ctypes.c_int.in_dll(libc, "probe_on").value = 1

    interpreter = Interpreter(str(model), num_threads=threads, experimental_op_resolver_type=RESOLVERS[delegate])
    interpreter.allocate_tensors()
    row: Row = {"loads": 1, "rss_load": resident_bytes("VmHWM") - idle}
    request(interpreter, tokens)
    row["heap"] = heap_bytes(libc) - idle_heap

    arenas = dict(live_blocks(libc, ARENA))
    row["arena"] = arenas.pop(main_arena(interpreter, arenas), 0)
    row["other_arenas"] = "+".join(map(str, sorted(arenas.values()))) or 0
    blocks = [size for _, size in live_blocks(libc, XNNPACK)]
    row["xnn_largest_block"] = max(blocks, default=0)
    row["xnn_blocks"] = sum(blocks)

    for _ in range(1, REQUESTS if interpreter.num_subgraphs() == 1 else REQUESTS_WITH_SUBGRAPHS):
        request(interpreter, tokens)
    row["rss_peak"] = resident_bytes("VmHWM") - idle
    run_signatures(interpreter)
    row["rss_all"] = resident_bytes("VmHWM") - idle
    row["partitions"] = sum(operator["op_name"] == "DELEGATE" for operator in interpreter._get_ops_details())
    return row


def measure_apart(model: Path, delegate: str, threads: int, tokens: int) -> Row:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        try:
            return process.submit(measure, model, delegate, threads, tokens).result()
        except (RuntimeError, ValueError, BrokenProcessPool) as error:
            print(f"{model.name}, delegate {delegate}: {error}", file=sys.stderr)
            return {"loads": 0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, action="append", help="a thread count to measure; the default is 1")
    parser.add_argument("--tokens", type=int, default=1, help="inputs of int32 and int64 are below this; the default is 1")
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()

    table = csv.DictWriter(sys.stdout, KEYS + FIGURES, lineterminator="\n")
    table.writeheader()
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "litert_probe.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_name("litert_probe.c"), "-o", probe], check=True)
        os.environ["LD_PRELOAD"] = str(probe)
        for model in arguments.models:
            for delegate in RESOLVERS:
                for threads in arguments.threads or [1]:
                    row: Row = {"file": model.name, "delegate": delegate, "threads": threads}
                    row |= measure_apart(model, delegate, threads, arguments.tokens)
                    table.writerow(row)
                    sys.stdout.flush()


if __name__ == "__main__":
    main()
