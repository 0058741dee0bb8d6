"""What the recorders add to a job of the memstat package: real services, and reading the probes.

This runs in the measured process, so it imports only what a user's program would.
"""

import ctypes
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from services import Run, Tensors

from memstat._measuring import resident
from memstat._measuring.inputs import Feed
from memstat._measuring.runtimes import Caller, Feeds
from memstat._measuring.serving import Job, infer

Streams = list[Sequence[Any]]


@dataclass
class TrafficJob(Job):
    """Logs each run, and may leave the requests to one of services.py."""

    log: Path = Path()  # gets a line of JSON for each run: the model's index, and the shapes of its inputs
    service: Callable[[list[Run], Any], None] | None = None
    lines: Sequence[str] = ()  # the JSON of each of its requests

    def request(self, callers: Sequence[Caller], number: int, title: str) -> None:
        if self.service:
            self.service([partial(self.run_on, i, caller) for i, caller in enumerate(callers)], json.loads(self.lines[number]))
            return
        for i, (model, caller) in enumerate(zip(self.models, callers, strict=True)):
            infer(caller, self.logged(i, self.feeds(model, model.order[number], number)))

    def run_on(self, index: int, caller: Caller, inputs: Tensors) -> Tensors:
        return infer(caller, self.logged(index, {name: Feed(x.shape, x) for name, x in inputs.items()}), wanted=True)[0]

    def logged(self, index: int, feeds: Feeds) -> Feeds:
        state = {x.name for x in self.models[index].inputs if x.state}
        with self.log.open("a") as log:
            log.write(json.dumps([index, {name: feed.shape for name, feed in feeds.items() if name not in state}]) + "\n")
        return feeds


class OnnxRuntimeJob(Job):
    """Serves each request on all the streams at once, and keeps the aligned allocations that it made."""

    PROBE_CAPACITY = 1 << 16

    def serve(self, streams: Streams) -> None:
        model = self.models[0]
        sizes, allocations = model.order, self.readings.extras.setdefault("allocations", [])
        self.take_allocations()
        for size in sizes:
            model.order = [size] * len(streams)
            super().serve(streams)
            allocations.append(self.take_allocations())
        model.order = sizes

    def take_allocations(self) -> list[int]:
        """Returns the sizes that aligned_probe.c has noted since the last call."""
        library = ctypes.CDLL(None)
        count = ctypes.c_long.in_dll(library, "probe_count")
        sizes = (ctypes.c_long * self.PROBE_CAPACITY).in_dll(library, "probe_sizes")
        taken = list(sizes[: min(count.value, self.PROBE_CAPACITY)])
        count.value = 0
        return taken


class OpenVINOJob(Job):
    """Runs on tensors that the request owns. With openvino_probe.c, it ends by noting what release_memory frees."""

    past = 0  # tokens that a stateful model is given before each request
    graph: str | None = None  # where to save the execution graph

    def request(self, callers: Sequence[Any], number: int, title: str) -> None:
        request, shapes = callers[0].request, self.models[0].shapes[0]
        request.reset_state()
        if self.past:
            infer_in_place(request, [with_tokens(*pair, self.past) for pair in zip(request.model_inputs, shapes, strict=True)])
        infer_in_place(request, shapes)

    def finish(self, streams: Streams) -> None:
        if "LD_PRELOAD" not in os.environ:
            return
        compiled = streams[0][0].compiled
        graph = compiled.get_runtime_model()
        nodes = count_nodes(graph)
        if self.graph:
            self.runtime.library.serialize(graph, self.graph)
        probe = ctypes.CDLL(os.environ["LD_PRELOAD"])
        recording = ctypes.c_int.in_dll(probe, "probe_recording")
        recording.value = 1
        compiled.release_memory()
        recording.value = 0
        count = ctypes.c_int.in_dll(probe, "probe_freed_count").value
        blocks = sorted((ctypes.c_size_t * count).in_dll(probe, "probe_freed"), reverse=True)
        self.readings.extras = {
            "nodes": nodes,
            "managed_bytes": sum(blocks),
            "scratchpad": ctypes.c_size_t.in_dll(probe, "probe_scratchpad_bytes").value,
            "blocks": " ".join(map(str, blocks)),
        }


def infer_in_place(request: Any, shapes: Sequence[Sequence[int]]) -> None:
    """Masks are all ones, and other inputs all zeros."""
    for i, port in enumerate(request.model_inputs):
        tensor = request.get_input_tensor(i)
        tensor.shape = list(shapes[i])
        tensor.data[...] = any("mask" in name for name in port.get_names())
    request.start_async()
    request.wait()


def with_tokens(port: Any, shape: Sequence[int], tokens: int) -> list[int]:
    """Returns the shape with its token axis, which is the last that the model leaves free after the batch, resized."""
    free = [axis for axis, size in enumerate(port.get_partial_shape()) if size.is_dynamic and axis > 0]
    return [tokens if axis in free[-1:] else size for axis, size in enumerate(shape)]


def count_nodes(graph: Any) -> int:
    """Counts the nodes of an execution graph that run for each request."""
    varying = set()
    count = 0
    for node in graph.get_ordered_ops():
        kind = node.get_rt_info()["layerType"].astype(str)
        if kind in ("Input", "MemoryInput") or any(v.get_node().get_name() in varying for v in node.input_values()):
            varying.add(node.get_name())
            count += kind not in ("Input", "Output")
    return count


class LiteRTJob(Job):
    """Reads litert_probe.c after the first request, and ends by running the other signatures."""

    ARENA, XNNPACK = 0, 1  # the probe's kinds of block

    def load(self) -> Streams:
        self.libc = ctypes.CDLL(None)
        self.idle_heap = heap_bytes(self.libc)
        ctypes.c_int.in_dll(self.libc, "probe_on").value = 1
        return super().load()

    def request(self, callers: Sequence[Any], number: int, title: str) -> None:
        super().request(callers, number, title)
        if number > 0:
            return
        row = self.readings.extras
        row["heap"] = heap_bytes(self.libc) - self.idle_heap
        arenas = dict(live_blocks(self.libc, self.ARENA))
        row["arena"] = arenas.pop(main_arena(callers[0].interpreter, arenas), 0)
        row["other_arenas"] = "+".join(map(str, sorted(arenas.values()))) or 0
        blocks = [size for _, size in live_blocks(self.libc, self.XNNPACK)]
        row["xnn_largest_block"], row["xnn_blocks"] = max(blocks, default=0), sum(blocks)

    def finish(self, streams: Streams) -> None:
        interpreter, r = streams[0][0].interpreter, self.readings
        run_signatures(interpreter)
        r.extras["rss_all"] = max(r.peak_bytes, resident.peak() - r.idle_bytes)
        r.extras["partitions"] = sum(operator["op_name"] == "DELEGATE" for operator in interpreter._get_ops_details())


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


def live_blocks(libc: ctypes.CDLL, kind: int) -> list[tuple[int, int]]:
    """Return the address and the size of each block of one kind."""
    count = ctypes.c_int.in_dll(libc, "probe_count").value
    blocks = (Block * count).in_dll(libc, "probe_blocks")
    return [(block.address, block.size) for block in blocks if block.kind == kind]


def run_signatures(interpreter: Any) -> None:
    """Run the other signatures. A signature's own runner would copy each input and output."""
    wrapper = interpreter._interpreter
    for name in interpreter.get_signature_list():
        if subgraph := wrapper.GetSubgraphIndexFromSignature(name):
            wrapper.AllocateTensors(subgraph)
            for details in interpreter.get_signature_runner(name).get_input_details().values():
                wrapper.tensor(wrapper, details["index"], subgraph)[...] = 0
            wrapper.Invoke(subgraph)


def main_arena(interpreter: Any, arenas: dict[int, int]) -> int:
    """Return the address of the arena that holds the inputs. Only an array tells its address, and a scalar is none."""
    for details in interpreter.get_input_details():
        if len(details["shape"]) > 0:
            inside = interpreter.tensor(details["index"])().ctypes.data
            return next((address for address, size in arenas.items() if address <= inside < address + size), 0)
    return 0
