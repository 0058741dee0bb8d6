"""Each runtime behind one interface, set up as a report assumes and otherwise as its users run it."""

import ctypes
import importlib
import os
import re
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from memstat._measuring.workload import Workload
from memstat.errors import Error, MissingRuntimeError

if TYPE_CHECKING:
    from memstat._measuring.inputs import Feed

Feeds = Mapping[str, "Feed"]


class Caller(ABC):
    """What one thread holds of a loaded model."""

    @abstractmethod
    def feed(self, feeds: Feeds) -> None: ...

    @abstractmethod
    def invoke(self) -> None: ...

    @abstractmethod
    def take(self, wanted: bool) -> dict[str, Any]:
        """Lets go of the request, and returns its outputs if they are wanted."""


@dataclass
class Runtime(ABC):
    streams: int = 1
    static: bool = False
    precision: str = ""
    limit_bytes: int = 0  # as predicted

    module: ClassVar[str]
    package: ClassVar[str]  # as pip calls it
    # The settings that the code here follows, or that only describe a machine. For the others, memstat's own lines are run.
    knows: ClassVar[set[str]]
    limit_has_idle: ClassVar[bool] = False  # the limit includes an idle Python process, unless it is given a base
    has_arena: ClassVar[bool] = False  # its RAM is an arena of fixed shapes, and not what is resident

    def start(self, models: Sequence[Workload], setup: Sequence[str]) -> None:
        """Imports the runtime, and runs the Python that sets it up."""
        self.library = self.imported()
        names = {"ctypes": ctypes, "os": os} | self.options(models[0].settings)
        asked = {name: lines for model in models for name, lines in model.changed.items() if name not in self.knows}
        for lines in setup, *asked.values():
            exec("\n".join(lines), names)  # noqa: S102 - these are the lines that memstat tells its users to paste

    def imported(self) -> Any:
        return need(self.module, self.package)

    def options(self, settings: Mapping[str, str]) -> dict[str, Any]:
        """Makes the runtime's objects for options, and returns them by the names that memstat's advice has for them."""
        return {}

    @abstractmethod
    def load(self, model: Workload) -> list[Caller]:
        """Returns a caller for each stream."""

    def arena(self, caller: Any, feeds: Feeds) -> dict[str, int]:
        """Returns the sizes of a caller's arena, if the runtime has one."""
        return {}


def need(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing(package, f"{package} cannot be imported ({error})") from None


def missing(package: str, problem: str) -> MissingRuntimeError:
    return MissingRuntimeError(f"{problem}; install it with: {sys.executable} -m pip install {package}", "missing_runtime")


class OnnxRuntime(Runtime):
    module = package = "onnxruntime"
    knows: ClassVar = {"threads", "load", "reload", "weights", "vector"}
    limit_has_idle = True

    def imported(self) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        return super().imported()

    def options(self, settings: Mapping[str, str]) -> dict[str, Any]:
        self.library.set_seed(0)  # so that a model that draws random numbers gives its copy's outputs
        self.session_options, self.run_options = self.library.SessionOptions(), self.library.RunOptions()
        self.session_options.intra_op_num_threads = int(settings.get("threads", 1))
        self.session_options.log_severity_level = 4  # an error comes as an exception too
        return {"onnxruntime": self.library, "options": self.session_options, "run_options": self.run_options}

    def load(self, model: Workload) -> list[Caller]:
        for name, size in model.dims.items() if self.static else ():
            self.session_options.add_free_dimension_override_by_name(name, size)
        source = Path(model.path).read_bytes() if model.settings.get("load") == "bytes" else model.path
        if isinstance(source, bytes):
            folder = os.path.dirname(model.path)
            self.session_options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        session = self.library.InferenceSession(source, self.session_options, providers=["CPUExecutionProvider"])
        return [OnnxRuntimeCaller(session, self.run_options) for _ in range(self.streams)]


class OnnxRuntimeCaller(Caller):
    def __init__(self, session: Any, run_options: Any) -> None:
        self.session, self.run_options = session, run_options
        self.names = [output.name for output in session.get_outputs()]

    def feed(self, feeds: Feeds) -> None:
        self.inputs = {name: feed.array() for name, feed in feeds.items()}

    def invoke(self) -> None:
        self.outputs = self.session.run(None, self.inputs, self.run_options)

    def take(self, wanted: bool) -> dict[str, Any]:
        outputs = dict(zip(self.names, self.outputs, strict=True)) if wanted else {}
        del self.inputs, self.outputs
        return outputs


class OpenVINO(Runtime):
    module = package = "openvino"
    knows: ClassVar = {"warmup", "threads"}
    limit_has_idle = True

    def imported(self) -> Any:
        os.environ["CI"] = "true"  # or importing it sends telemetry
        return super().imported()

    def options(self, settings: Mapping[str, str]) -> dict[str, Any]:
        self.core = self.library.Core()
        self.config = {"INFERENCE_PRECISION_HINT": self.precision or "f32", "NUM_STREAMS": str(self.streams)}
        threads = settings.get("threads", "1")
        if threads.isdecimal():
            self.config["INFERENCE_NUM_THREADS"] = str(max(int(threads), self.streams))
        return {"openvino": self.library, "core": self.core, "config": self.config}

    def load(self, model: Workload) -> list[Caller]:
        source = model.path
        if self.static:
            source = self.core.read_model(model.path)
            names = [x.name for x in model.inputs]
            shapes = {i: model.shapes[0][names.index(name)] for i, name in enumerate(port_names(source.inputs, names))}
            source.reshape({i: self.library.PartialShape(list(shape)) for i, shape in shapes.items()})
        compiled = self.core.compile_model(source, "CPU", self.config)
        return [OpenVINOCaller(self.library, compiled, model) for _ in range(self.streams)]


def port_names(ports: Sequence[Any], ours: Sequence[str]) -> list[str]:
    """Returns memstat's name for each port. OpenVINO may have several for one, or none."""
    found = []
    for i, port in enumerate(ports):
        theirs = [*sorted(port.get_names()), port.get_node().get_friendly_name()]
        found.append(next((name for name in theirs if name in ours), ours[i] if i < len(ours) else theirs[0]))
    return found


class OpenVINOCaller(Caller):
    def __init__(self, library: Any, compiled: Any, model: Workload) -> None:
        self.library, self.compiled, self.request = library, compiled, compiled.create_infer_request()
        self.input_names = port_names(compiled.inputs, [x.name for x in model.inputs])
        self.output_names = port_names(compiled.outputs, model.outputs)
        self.state_names = sorted((x.name for x in model.inputs if x.state), key=len, reverse=True)

    def feed(self, feeds: Feeds) -> None:
        self.inputs = {i: feeds[name].array() for i, name in enumerate(self.input_names)}
        # A request starts with as long a past as the sizes say. A model with beams shapes an empty past by itself.
        has_beams = "beam_idx" in feeds
        for state in self.request.query_state() if self.state_names else ():
            state.reset()
            past = next((feeds[name] for name in self.state_names if name in state.name and name in feeds), None)
            if past and not (has_beams and 0 in past.shape):
                tensor = self.library.Tensor(state.state.element_type, list(past.shape))
                tensor.data[...] = 0
                state.state = tensor

    def invoke(self) -> None:
        self.outputs = self.request.infer(self.inputs).to_tuple()

    def take(self, wanted: bool) -> dict[str, Any]:
        outputs = dict(zip(self.output_names, self.outputs, strict=True)) if wanted else {}
        del self.inputs, self.outputs
        return outputs


class LiteRT(Runtime):
    module, package = "ai_edge_litert.interpreter", "ai-edge-litert"
    knows: ClassVar = {"threads", "delegate"}

    def load(self, model: Workload) -> list[Caller]:
        resolvers = self.library.OpResolverType
        resolver = resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES if model.settings.get("delegate") == "none" else resolvers.AUTO
        options = {"num_threads": int(model.settings.get("threads", 1)), "experimental_op_resolver_type": resolver}
        return [LiteRTCaller(self.library.Interpreter(model.path, **options), model) for _ in range(self.streams)]


class LiteRTCaller(Caller):
    """It drives the wrapper that a signature's runner uses. The runner itself would copy each input and output."""

    def __init__(self, interpreter: Any, model: Workload) -> None:
        self.interpreter, self.wrapper, self.subgraph = interpreter, interpreter._interpreter, model.subgraph
        inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
        for name in interpreter.get_signature_list() if self.subgraph else ():
            if self.wrapper.GetSubgraphIndexFromSignature(name) == self.subgraph:
                runner = interpreter.get_signature_runner(name)
                inputs, outputs = list(runner.get_input_details().values()), list(runner.get_output_details().values())
                del runner  # while one exists, the interpreter refuses to allocate
        names = [x.name for x in model.inputs]
        self.inputs = {x["name"] if x["name"] in names else names[i]: x for i, x in enumerate(inputs)}
        self.outputs = {f"{i} ({y['name']})": y["index"] for i, y in enumerate(outputs)}
        self.shapes = {name: tuple(x["shape"]) for name, x in self.inputs.items()}
        first = model.shapes[model.order[0] if model.order else 0]
        if not self.resize(dict(zip(names, map(tuple, first), strict=True))):
            self.wrapper.AllocateTensors(self.subgraph)

    def resize(self, shapes: Mapping[str, tuple[int, ...]]) -> bool:
        import numpy as np

        changed = [name for name in self.inputs if shapes[name] != self.shapes[name]]
        for name in changed:
            self.shapes[name] = shapes[name]
            self.wrapper.ResizeInputTensor(self.inputs[name]["index"], np.array(shapes[name], np.int32), False, self.subgraph)
        if changed:
            self.wrapper.AllocateTensors(self.subgraph)
        return bool(changed)

    def feed(self, feeds: Feeds) -> None:
        self.resize({name: feed.shape for name, feed in feeds.items()})
        for name, x in self.inputs.items():
            feed = feeds[name]
            if feed.pattern.dtype.kind == "O":
                self.wrapper.SetTensor(x["index"], feed.array().astype(bytes), self.subgraph)
            elif feed.shape == () or 0 in feed.shape:
                self.wrapper.SetTensor(x["index"], feed.array(), self.subgraph)
            else:
                feed.fill(self.wrapper.tensor(self.wrapper, x["index"], self.subgraph))

    def invoke(self) -> None:
        self.wrapper.Invoke(self.subgraph)

    def take(self, wanted: bool) -> dict[str, Any]:
        return {name: self.wrapper.GetTensor(index, self.subgraph) for name, index in self.outputs.items() if wanted}


class TFLiteMicro(Runtime):
    module, package = "tflite_micro.python.tflite_micro.runtime", "tflite-micro"
    knows: ClassVar = {"kernels", "pointer"}
    has_arena = True
    alignment = 16

    def load(self, model: Workload) -> list[Caller]:
        if model.subgraph:
            raise Error("TFLite Micro runs only a file's first signature; leave out the entry", "unsupported")
        ample = 4 * self.limit_bytes + (16 << 20)
        return [TFLiteMicroCaller(self.library, model, ample) for _ in range(self.streams)]

    def arena(self, caller: "TFLiteMicroCaller", feeds: Feeds) -> dict[str, int]:
        """Starting takes some bytes for a moment, so the smallest arena can be more than its head and tail."""
        head, tail = caller.head_and_tail()

        # Double the room until the model runs, and then bisect. Both ends count steps of the alignment beyond head and tail.
        def size(steps: int) -> int:
            return head + tail + steps * self.alignment

        fails, runs = -1, 0
        while size(runs) < caller.arena and not caller.runs_in(size(runs), feeds):
            fails, runs = runs, 2 * runs + 1
        while runs - fails > 1:
            middle = (fails + runs) // 2
            fails, runs = (fails, middle) if caller.runs_in(size(middle), feeds) else (middle, runs)
        return {"head": head, "tail": tail, "smallest": size(runs)}


class TFLiteMicroCaller(Caller):
    def __init__(self, library: Any, model: Workload, arena: int) -> None:
        self.library, self.model, self.arena = library, model, arena
        self.interpreter = library.Interpreter.from_file(model.path, arena_size=arena)

    def feed(self, feeds: Feeds) -> None:
        for i, x in enumerate(x for x in self.model.inputs if not x.state):
            self.interpreter.set_input(feeds[x.name].array(), i)

    def invoke(self) -> None:
        if status := self.interpreter.invoke():
            raise RuntimeError(f"Invoke returned {status}")

    def take(self, wanted: bool) -> dict[str, Any]:
        return {f"{i} ({name})": self.interpreter.get_output(i) for i, name in enumerate(self.model.outputs) if wanted}

    def head_and_tail(self) -> tuple[int, int]:
        """Returns what the interpreter has taken from each end of its arena, which it only prints."""
        with tempfile.TemporaryFile() as log:
            stderr = os.dup(2)
            os.dup2(log.fileno(), 2)
            try:
                self.interpreter.print_allocations()
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)
            log.seek(0)
            head, tail = map(int, re.findall(rb"allocation (?:head|tail) (\d+)", log.read()))
        return head, tail

    def runs_in(self, arena: int, feeds: Feeds) -> bool:
        """Tries another interpreter in a child process, since one whose arena is too small may crash."""
        if child := os.fork():
            return os.waitpid(child, 0)[1] == 0
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            trial = TFLiteMicroCaller(self.library, self.model, arena)
            trial.feed(feeds)
            trial.invoke()
            os._exit(0)
        finally:
            os._exit(1)


RUNTIMES: dict[str, type[Runtime]] = {"onnxruntime": OnnxRuntime, "openvino": OpenVINO, "litert": LiteRT, "tflm": TFLiteMicro}
