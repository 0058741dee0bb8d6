"""Build random networks that are worth shrinking, for shrink_tflite_check.py.

A network is int8, float32 or int16, by its seed. It has one or two tall, thin inputs, and wide images between
its layers, so that loops over rows pay. Each int8 layer that can has a zero point of its own.
"""

import math
from collections.abc import Callable, Sequence

import flatbuffers
import numpy as np
import tflite_networks
from tflite_networks import SCALE, Network

tflite_networks.TYPES.update(int16="INT16", int64="INT64")

MOST_ELEMENTS = 40_000


class TallNetwork(Network):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.dtype = ["int8", "float32", "int8", "int16"][seed % 4]
        self.scale = SCALE / 256 if self.dtype == "int16" else SCALE

    def image(self, shape: Sequence[int]) -> int:
        return self.tensor(shape, scales=[self.scale], zero=self.between(-30, 30) * (self.dtype == "int8"))

    def like(self, x: int, shape: Sequence[int]) -> int:
        y = self.tensor(shape)
        self.graph.tensors[y].quantization = self.graph.tensors[x].quantization
        return y

    def filters(self, shape: Sequence[int], fan_in: int, axis: int = 0) -> list[int]:
        if self.dtype != "int16":
            return self.weights(shape, fan_in, shape[axis], axis)
        scale = math.sqrt(3 / fan_in) / 127
        kernel = self.constant(self.random.integers(-127, 128, shape, np.int8), [scale] * shape[axis])
        self.graph.tensors[kernel].quantization.quantizedDimension = axis
        bias = self.random.uniform(-0.3, 0.3, shape[axis]) / scale / self.scale
        return [kernel, self.constant(bias.astype(np.int64), [scale * self.scale] * shape[axis])]

    def slide(self, x: int, channels: int, taps: Sequence[int], sizes: Sequence[int], **options: int) -> int:
        """Add a convolution, or a depthwise one if no channels are given."""
        depth = self.shape(x)[3]
        if channels:
            weights = self.filters([channels, *taps, depth], math.prod(taps) * depth)
            return self.add("CONV_2D", [x, *weights], self.image([1, *sizes, channels]), "Conv2D", **options)
        weights = self.filters([1, *taps, depth], math.prod(taps), axis=3)
        y = self.image([1, *sizes, depth])
        return self.add("DEPTHWISE_CONV_2D", [x, *weights], y, "DepthwiseConv2D", depthMultiplier=1, **options)

    def same_size(self, x: int, channels: int, taps: int = 1) -> int:
        return self.slide(x, channels, [taps, taps], self.shape(x)[1:3], strideH=1, strideW=1)

    def convolution(self, x: int) -> int:
        taps, sizes, options = self.window(x, 3)
        return self.slide(x, self.between(2, 16), taps, sizes, **options)

    def depthwise(self, x: int) -> int:
        taps, sizes, options = self.window(x, 3)
        return self.slide(x, 0, taps, sizes, **options)

    def pool(self, x: int) -> int:
        taps, sizes, options = self.window(x, 1)
        name, y = self.choose(["AVERAGE_POOL_2D", "MAX_POOL_2D"]), self.like(x, [1, *sizes, self.shape(x)[3]])
        return self.add(name, [x], y, "Pool2D", filterHeight=taps[0], filterWidth=taps[1], **options)

    def unary(self, x: int) -> int:
        names = ["RELU", "RELU6", "LEAKY_RELU"] + ["HARD_SWISH", "ELU", "SOFTMAX", "LOGISTIC", "TANH"] * (self.dtype != "int16")
        name = self.choose(names + ["ABS", "NEG", "SQUARE"] * (self.dtype == "float32"))
        options = {"LEAKY_RELU": "LeakyRelu", "SOFTMAX": "Softmax"}.get(name, "")
        if name not in tflite_networks.SQUASHING or self.dtype != "int8":
            return self.add(name, [x], self.like(x, self.shape(x)), options, alpha=0.2, beta=1.0)
        scale, zero = tflite_networks.SQUASHING[name]
        y = self.add(name, [x], self.tensor(self.shape(x), scales=[scale], zero=zero), options, beta=1.0)
        return self.add("QUANTIZE", [y], self.image(self.shape(x)))

    def binary(self, x: int) -> int:
        """Combine an image with an earlier one, with itself, with its mean, or with a constant."""
        shape = self.shape(x)
        other = self.choose([image for image in self.images if self.shape(image) == shape])
        name = self.choose(["ADD", "ADD", "SUB", "MUL"])
        if (kind := self.between(0, 5)) == 0:
            other = self.add("MEAN", [x, self.ints([1, 2])], self.image([1, 1, 1, shape[3]]), "Reducer", keepDims=True)
        elif kind == 1:
            values = self.random.uniform(-40, 40, self.choose([shape, shape[3:], [1, shape[1], 1, 1]]))
            other = self.constant(values.astype(self.dtype), [self.scale])
        elif kind == 2 and self.dtype != "int16":
            slopes = self.constant(self.random.uniform(1, 9, [1, 1, shape[3]]).astype(self.dtype))
            return self.add("PRELU", [x, slopes], self.image(shape))
        elif kind == 3:
            name, other = self.choose(["MAXIMUM", "MINIMUM"]), self.neighbours(x)
            return self.add(name, [x, other], self.like(x, shape))
        return self.add(name, self.choose([[x, other], [other, x]]), self.image(shape), name.title(), potScaleInt16=False)

    def neighbours(self, x: int) -> int:
        window = {"filterHeight": self.between(2, 5), "filterWidth": 3, "strideH": 1, "strideW": 1}
        return self.add("MAX_POOL_2D", [x], self.like(x, self.shape(x)), "Pool2D", **window)

    def residual(self, x: int) -> int:
        y = self.same_size(self.same_size(x, self.between(8, 32)), 0, self.between(2, 5))
        return self.add("ADD", [x, self.same_size(y, self.shape(x)[3])], self.image(self.shape(x)), "Add", potScaleInt16=False)

    def concatenation(self, x: int) -> int:
        shape, axis = self.shape(x), self.choose([2, 3, 3])
        shape[axis] *= 2
        return self.add("CONCATENATION", [x, self.neighbours(x)], self.like(x, shape), "Concatenation", axis=axis)

    def pad(self, x: int) -> int:
        """Pad an image as exporters do, before a VALID convolution. Some of these can be folded."""
        before, stride = self.between(0, 1), self.between(1, 2)
        paddings = [[0, 0], [before, 1], [before, self.choose([1, 1, 2])], [0, self.choose([0, 0, 0, 3])]]
        shape = [size + sum(both) for size, both in zip(self.shape(x), paddings, strict=True)]
        y = self.add("PAD", [x, self.ints(paddings)], self.like(x, shape))
        taps = [min(3, size) for size in shape[1:3]]
        sizes = [(size - count) // stride + 1 for size, count in zip(shape[1:3], taps, strict=True)]
        return self.slide(y, self.choose([0, 8]), taps, sizes, padding=1, strideH=stride, strideW=stride)

    def resize(self, x: int) -> int:
        _, height, width, depth = self.shape(x)
        sizes = [height * self.choose([2, 2, 4]), self.choose([width, 2 * width, width + 3])]
        kinds = [("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")] + [("RESIZE_BILINEAR", "ResizeBilinear")] * (
            self.dtype != "int16"
        )
        name, options = self.choose(kinds)
        y = self.add(name, [x, self.ints(sizes)], self.like(x, [1, *sizes, depth]), options, halfPixelCenters=self.between(0, 1))
        return self.convolution(y)

    def transposed(self, x: int) -> int:
        _, height, width, depth = self.shape(x)
        stride, valid, channels = self.choose([2, 2, 2, 3]), self.between(0, 1), self.between(2, 8)
        taps = stride + self.between(0, 2)
        shape = [1, *(size * stride + valid * (taps - stride) for size in (height, width)), channels]
        kernel, bias = self.filters([channels, taps, taps, depth], depth * (taps // stride) ** 2)
        options = {"padding": valid, "strideH": stride, "strideW": stride}
        return self.add("TRANSPOSE_CONV", [self.ints(shape), kernel, x, bias], self.image(shape), "TransposeConv", **options)

    def crop(self, x: int) -> int:
        shape = self.shape(x)
        begin = [0, 0, self.between(0, shape[2] // 3), shape[3] // 2]
        sizes = [size - first for size, first in zip(shape, begin, strict=True)]
        if self.between(0, 1):
            return self.add("SLICE", [x, self.ints(begin), self.ints(sizes)], self.like(x, sizes))
        mask = self.choose([0, 2])
        lists = [begin, [1, 0 if mask else shape[1], *shape[2:]], [1] * 4]
        return self.add("STRIDED_SLICE", [x, *map(self.ints, lists)], self.like(x, sizes), "StridedSlice", endMask=mask)

    def global_pool(self, x: int) -> int:
        """Widen an image, and make one pixel of it."""
        x = self.same_size(x, self.between(16, 48), self.choose([1, 3]))
        _, height, width, depth = self.shape(x)
        name = self.choose(["MEAN", "MEAN", "AVERAGE_POOL_2D", "MAX_POOL_2D"] + ["REDUCE_MAX"] * (self.dtype != "int16"))
        if "POOL" in name:
            window = {"filterHeight": height, "filterWidth": width, "strideH": height, "strideW": width}
            return self.add(name, [x], self.like(x, [1, 1, 1, depth]), "Pool2D", padding=self.between(0, 1), **window)
        keeps = self.between(0, 1)
        shape = [1, 1, 1, depth] if keeps else [1, depth]
        y = self.image(shape) if name == "MEAN" else self.like(x, shape)
        if name == "MEAN" and self.dtype == "int8":
            self.graph.tensors[y].quantization.scale = [self.scale * self.random.uniform(0.2, 1)]
        return self.add(name, [x, self.ints([1, 2])], y, "Reducer", keepDims=keeps)

    def input(self, shape: Sequence[int]) -> int:
        """Add an input, which may be of another type, and return a wide image made from it."""
        outer = self.choose([self.dtype] * 3 + ["float32"])
        x = self.image(shape) if outer == self.dtype else self.tensor(shape, outer)
        self.graph.inputs.append(x)
        if outer != self.dtype:
            x = self.add("QUANTIZE", [x], self.image(shape))
        return self.same_size(x, 16, self.choose([1, 3]))

    def grow(self) -> bytes:
        often: list[Callable[[int], int]] = [self.convolution, self.depthwise, self.binary, self.residual, self.pool]
        layers = [*often, *often, self.unary, self.concatenation, self.pad, self.crop]
        shape = [1, self.between(20, 64), self.between(8, 24), self.between(1, 3)]
        self.graph.inputs = []
        self.images = [self.input(shape) for _ in range(self.choose([1, 1, 1, 2]))]
        if len(self.images) > 1:
            self.images.append(
                self.add("ADD", self.images[:2], self.image(self.shape(self.images[0])), "Add", potScaleInt16=False)
            )
        for _ in range(self.between(2, 7)):
            x = self.choose(self.images) if self.between(0, 7) == 0 else self.images[-1]
            is_small = math.prod(self.shape(x)) < MOST_ELEMENTS // 8
            self.images.append(self.choose(layers + [self.resize, self.transposed] * 3 * is_small)(x))

        # Whatever nothing reads is narrowed and becomes an output, and so does the odd image that is read.
        read = {tensor for operator in self.graph.operators for tensor in operator.inputs}
        results = [image for image in self.images if image not in read or self.between(0, 11) == 0]
        self.graph.outputs = [x if self.shape(x)[3] <= 4 else self.same_size(x, 4) for x in results]
        if self.between(0, 3) == 0:
            self.graph.outputs.append(self.global_pool(self.images[-1]))
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
