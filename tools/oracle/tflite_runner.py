"""Run a TFLite model on seeded inputs, with a program that was built from tflite_micro_run.cpp."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

AMPLE = 16 << 20
CALLS = 3  # the later ones find the arena, and any state, as the first left them
DTYPES = {"FLOAT32": "float32", "INT8": "int8", "UINT8": "uint8", "INT16": "int16", "INT32": "int32"}


@dataclass(frozen=True)
class Run:
    head: int
    outputs: bytes
    seconds: float  # of the processor, for all the calls


def seeded_inputs(model: Path) -> bytes:
    graph = schema.Model.GetRootAs(model.read_bytes()).Subgraphs(0)
    dtypes = {getattr(schema.TensorType, name): np.dtype(dtype) for name, dtype in DTYPES.items()}
    random = np.random.default_rng(0)
    inputs = []
    for _ in range(CALLS):
        for index in graph.InputsAsNumpy():
            tensor = graph.Tensors(index)
            dtype, shape = dtypes[tensor.Type()], tensor.ShapeAsNumpy()
            values = random.uniform(-1, 1, shape) if dtype.kind == "f" else random.integers(-128, 128, shape)
            inputs.append(values.astype(dtype).tobytes())
    return b"".join(inputs)


def run(runner: str, model: Path, inputs: bytes, arena: int = AMPLE, seconds: float | None = None) -> Run | None:
    """Return None if the model does not start, fails, crashes or takes too long."""
    with tempfile.TemporaryDirectory() as folder:
        given, got = Path(folder, "inputs"), Path(folder, "outputs")
        given.write_bytes(inputs)
        try:
            done = subprocess.run([runner, model, str(arena), given, got], capture_output=True, check=False, timeout=seconds)
        except subprocess.TimeoutExpired:
            return None
        if done.returncode:
            return None
        figures = json.loads(done.stdout)
        return Run(figures["head"], got.read_bytes(), figures["seconds"])
