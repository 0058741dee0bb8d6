"""Make up the weights that an ONNX file lacks, so that a runtime can load it."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx


def stored_tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.TENSOR:
                yield attribute.t
            elif attribute.type == onnx.AttributeProto.GRAPH:
                yield from stored_tensors(attribute.g)


def place_of(tensor: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def made_up_bytes(tensor: Any, rng: Any) -> bytes:
    """Returns contents that keep activations finite, and indices in range."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    count = int(place_of(tensor)["length"]) // dtype.itemsize
    sample = rng.random(min(count, 1_000_003), np.float32)
    if dtype.kind == "f":
        centre = 0.5 if len(tensor.dims) > 1 else 0  # vectors hold variances and scales, which must be positive
        sample = (sample - centre) / 50
    else:
        sample *= 100 if dtype.itemsize == 1 else 0  # bytes are quantised weights; wider integers may be indices
    return bytes(np.resize(sample.astype(dtype), count).tobytes())


def with_weights(source: Path, folder: Path) -> Path:
    """Returns the model itself or, if its weights are missing, a copy with made-up ones."""
    graph = onnx.load(source, load_external_data=False).graph
    external = [tensor for tensor in stored_tensors(graph) if tensor.external_data]
    if all((source.parent / place_of(tensor)["location"]).exists() for tensor in external):
        return source
    rng = np.random.default_rng(0)
    for tensor in external:
        place = place_of(tensor)
        data = folder / Path(place["location"]).name
        data.touch()
        with data.open("r+b") as file:
            file.seek(int(place.get("offset", 0)))
            file.write(made_up_bytes(tensor, rng))
    return Path(shutil.copyfile(source, folder / source.name))
