"""The user's own inputs."""

import numbers
import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memstat._measuring.runtimes import need
from memstat._measuring.workload import Workload
from memstat.errors import Error

Request = Mapping[str, Any] | str | os.PathLike[str]
"""A .npz file, or for some inputs an array, a .npy file, or a number to give every element."""


@dataclass
class OwnInputs:
    requests: list[dict[str, Any]] = field(default_factory=list)  # each input is a number, or the path of a .npy file
    shapes: dict[str, list[tuple[int, ...]]] = field(default_factory=dict)  # of each input's arrays
    types: dict[str, set[Any]] = field(default_factory=dict)

    def largest(self) -> dict[str, tuple[int, ...]]:
        """Returns shapes that cover all the arrays. A scalar needs none."""
        return {name: tuple(map(max, zip(*shapes, strict=True))) for name, shapes in self.shapes.items() if shapes[0]}

    def vary(self) -> bool:
        return any(len(set(shapes)) > 1 for shapes in self.shapes.values())

    def check(self, models: Sequence[Workload]) -> None:
        """Refuses a name that no model has, and numbers that would lose their meaning in the model's type."""
        inputs = {x.name: x for model in models for x in model.inputs if not x.state}
        for name in {name for request in self.requests for name in request}:
            if name not in inputs:
                raise Error(f"the model has no input {name!r}; its inputs are {', '.join(inputs)}")
            wanted = inputs[name].type
            for dtype in self.types.get(name, ()):
                changes_kind = dtype.kind in "fc" and "float" not in wanted and "complex" not in wanted
                narrows = wanted.endswith(("int8", "int16")) and dtype.name != wanted
                if changes_kind or narrows or (dtype.kind in "SU") != (wanted == "string"):
                    raise Error(f"the input {name!r} is {wanted}, and its array is {dtype}; convert it")


def own_inputs(given: Request | Sequence[Request] | None, folder: Path) -> OwnInputs:
    """Saves each array, so that the measured process holds only those of one request."""
    own = OwnInputs()
    for request in [given] if isinstance(given, Mapping | str | os.PathLike) else given or ():
        np = need("numpy", "numpy")
        own.requests.append({})
        for name, value in _items(np, request).items():
            if isinstance(value, numbers.Real):
                own.requests[-1][name] = value
                continue
            array = np.asarray(_load(np, value) if isinstance(value, str | os.PathLike) else value)
            array = array.astype(str) if array.dtype.kind == "O" else array
            shapes = own.shapes.setdefault(name, [])
            if shapes and len(shapes[0]) != array.ndim:
                raise Error(f"the arrays for {name!r} have {len(shapes[0])} axes and {array.ndim}; give them all one rank")
            shapes.append(array.shape)
            own.types.setdefault(name, set()).add(array.dtype)
            path = folder / f"{len(own.requests)}-{len(own.requests[-1])}.npy"
            np.save(path, array.copy(order="C"))
            own.requests[-1][name] = str(path)
    return own


def _items(np: Any, request: Request) -> Mapping[str, Any]:
    items = _load(np, request) if isinstance(request, str | os.PathLike) else request
    if not isinstance(items, Mapping):
        raise Error("inputs need their names: give a dict of arrays or a .npz file, or a list of those", "usage")
    return items


def _load(np: Any, path: str | os.PathLike[str]) -> Any:
    try:
        with open(path, "rb") as file:
            loaded = np.load(file)
            return dict(loaded) if isinstance(loaded, Mapping) else loaded
    except OSError as error:
        raise Error(f"{os.fspath(path)}: {error.strerror}", "file") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise Error(f"{os.fspath(path)} is not a whole .npy or .npz file of plain arrays; write it with numpy.save") from None
