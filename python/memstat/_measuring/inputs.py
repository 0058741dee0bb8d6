"""Makes up inputs that a model accepts."""

import math
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from memstat._measuring.workload import Input, Shape, Workload
from memstat.errors import Error

PERIOD = 2039  # the elements in a pattern: a prime, so that rows differ, and few, so that it takes no memory to speak of
UNKNOWN_VOCABULARY = 30  # where the table of tokens was not found; even an alphabet has so many
SAMPLE_RATE = 16000
MOST_PARAMETERS = 4  # an input with no more elements than this holds scales or sizes, and not data


@dataclass
class Feed:
    """An input's contents, as a pattern that repeats. No temporary is large, since that would count in the peak."""

    shape: tuple[int, ...]
    pattern: Any

    def fill(self, array: Any) -> None:
        flat, pattern = array.reshape(-1), self.pattern.reshape(-1)
        if flat.size:
            whole = flat.size - flat.size % pattern.size
            flat[:whole].reshape(-1, pattern.size)[:] = pattern
            flat[whole:] = pattern[: flat.size - whole]

    def array(self) -> Any:
        if self.pattern.shape == self.shape:
            return self.pattern
        array = np.empty(self.shape, self.pattern.dtype)
        self.fill(array)
        return array


def feeds_for(model: Workload, size: int, own: Mapping[str, Any], seed: int, *, vivid: bool = False) -> dict[str, Feed]:
    """Returns a request at one of the model's sizes. own has a number or a .npy file for some inputs.

    A vivid request is one for comparing outputs. It takes more memory to make.
    """
    shapes = dict(zip((x.name for x in model.inputs), map(tuple, model.shapes[size]), strict=True))
    feeds = {}
    for i, x in enumerate(model.inputs):
        shape = shapes[x.name]
        if x.state:
            feeds[x.name] = Feed(shape, np.zeros(1, np.float32))
        elif isinstance(own.get(x.name), str):
            array = np.load(own[x.name])
            feeds[x.name] = Feed(array.shape, array.astype(dtype_of(x), copy=False))
        elif x.name in own:
            feeds[x.name] = Feed(shape, np.array([own[x.name]], dtype_of(x)))
        else:
            noise = _vivid_noise(shape, seed, i) if vivid else _noise(shape, seed, i)
            pattern = _by_role(x, shapes, model, vivid)
            if pattern is None:
                pattern = _by_type(x, shape, noise, signed=vivid and seed % 3 == 2)
            feeds[x.name] = Feed(shape, np.asarray(pattern).astype(dtype_of(x)))
    return feeds


def dtype_of(x: Input) -> Any:
    try:
        return np.dtype(object if x.type == "string" else x.type)
    except TypeError:
        raise Error(f"cannot feed the input {x.name!r}, since numpy has no type {x.type}", "unsupported") from None


def _noise(shape: Shape, seed: int, index: int) -> Any:
    """Returns a pattern of numbers from 0 up to 1."""
    count = max(min(math.prod(shape), PERIOD), 1)
    return np.frombuffer(random.Random(f"{seed} {index}").randbytes(2 * count), np.uint16) / (1 << 16)


def _vivid_noise(shape: Shape, seed: int, index: int) -> Any:
    """Returns a number from 0 up to 1 for each element.

    A network averages white noise away, and gives much the same answer to all of it. So most requests are
    patches of a random coarseness, with a little noise on top.
    """
    rng = np.random.default_rng([seed, index])
    noise = rng.random(shape, np.float32)
    if seed % 4 == 0 or noise.size <= 1:
        return noise
    cells = rng.integers(2, 12)
    patches = rng.random([min(size, cells) for size in shape], np.float32)
    for axis, size in enumerate(shape):
        patches = patches.take(np.arange(size) * patches.shape[axis] // size, axis)
    return 0.85 * patches + 0.14 * noise


def _by_role(x: Input, shapes: Mapping[str, Shape], model: Workload, vivid: bool) -> Any:
    """Returns the contents that an input's usual name calls for, or None."""
    shape = shapes[x.name]
    words = set(re.findall("[a-z]+", x.name.lower()))
    is_integer = x.type in ("int32", "int64")
    caches = [shapes[other.name] for other in model.inputs if "past" in other.name and other.free and len(shapes[other.name]) > 2]

    if "mask" in words and len(shape) == 2 and vivid and not caches:  # each row ends in its own amount of padding
        return np.arange(shape[1]) < shape[1] - np.arange(shape[0])[:, None] % max(shape[1], 1)
    if "mask" in words and (x.type != "float32" or len(shape) <= 2):
        return [1]
    if x.type == "bool" and "cache" in words:  # the branch of a merged decoder that reads the past
        return [any(0 not in cache for cache in caches)]
    if not is_integer:
        return None
    if words & {"position", "positions", "pos", "beam"}:
        return np.arange(max(shape[-1], 1) if shape else 1) % (x.rows or math.inf)
    if words & {"sr", "rate"}:
        return [SAMPLE_RATE]
    if words & {"len", "lens", "length", "lengths"} and len(shape) <= 1:
        lengths = [shapes[other.name][other.free[-1]] for other in model.inputs if other.free and other.free[-1] > 0]
        return lengths[:1] or [1]
    return None


def _by_type(x: Input, shape: Shape, noise: Any, signed: bool) -> Any:
    dtype = dtype_of(x)
    is_parameter = len(shape) <= 1 and math.prod(shape) <= MOST_PARAMETERS
    if x.type == "string":
        return np.array(["one", "two words", "three more words"])[(noise * 3).astype(int)]
    if x.type == "bool":
        return noise < 0.5
    if x.rows and dtype.kind in "iuf":
        return np.floor(noise * min(x.rows, np.iinfo(dtype).max if dtype.kind != "f" else x.rows) * 0.999)
    if dtype.kind in "fc":  # mostly positive, for the sake of logarithms and roots
        return 0.5 + noise / 2 if is_parameter else 4 * noise - 2 if signed else noise
    if dtype.itemsize <= 2:  # pixels, samples or quantized numbers
        bounds = np.iinfo(dtype)
        return np.floor(bounds.min + noise * (bounds.max - bounds.min + 0.99))
    if is_parameter:
        return [1]
    is_text = re.search("ids|token|input", x.name.lower()) and not re.search("type|segment", x.name.lower())
    return np.floor(noise * (UNKNOWN_VOCABULARY if is_text else 2))
