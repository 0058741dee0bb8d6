"""Puts what a call was given into files, for the command to read."""

import csv
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from memstat._options import spell
from memstat.errors import Error
from memstat.results import Report


class Proto(Protocol):
    """An onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


Model = str | os.PathLike[str] | bytes | bytearray | memoryview | Proto
"""A path, a file's contents, or an onnx.ModelProto."""

# By the four bytes that a FlatBuffer has after its first four. The command goes by contents, so a name is only for show.
EXTENSIONS = {b"TFL3": ".tflite", b"ET12": ".pte"}


def listed(models: Model | Sequence[Model]) -> list[Model]:
    if not isinstance(models, list | tuple):
        return [models]  # type: ignore[list-item]
    if not models:
        raise Error("there is no model; give at least one", "usage")
    return list(models)


def is_path(model: object) -> bool:
    return isinstance(model, str | os.PathLike)


def stored(model: Any, folder: Path, stem: str) -> Path:
    """Writes a model or a report that is in memory to a file."""
    contents: bytes | bytearray | memoryview
    if isinstance(model, Report):
        contents, extension = json.dumps(model.json).encode(), ".json"
    else:
        contents = model if isinstance(model, bytes | bytearray | memoryview) else _serialized(model)
        extension = EXTENSIONS.get(bytes(contents[4:8]), ".onnx")
    path = folder / (stem + extension)
    path.write_bytes(contents)
    return path


def _serialized(model: Any) -> bytes:
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}; export it to a file first")
    try:
        return bytes(model.SerializeToString())
    except Exception as error:  # protobuf's own classes, which cannot be imported here
        remedy = "if it is over 2 GiB, save it with save_as_external_data=True and give the path"
        raise Error(f"cannot serialize the model: {error}; {remedy}") from error


def stored_traffic(requests: Sequence[Mapping[str, int]], folder: Path) -> Path:
    if not all(isinstance(request, Mapping) for request in requests):
        raise TypeError('traffic is "mixed", "fixed", a CSV file, or a list of dicts such as {"batch": 1}')
    names = list(dict.fromkeys(name for request in requests for name in request))
    path = folder / "traffic.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([names, *([spell(request.get(name, "")) for name in names] for request in requests)])
    return path
