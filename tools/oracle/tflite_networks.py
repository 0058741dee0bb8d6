"""Build random convolutional networks as TFLite files, for tflite_overlap_check.py.

A network is float32 or int8 throughout, and uses every kernel that memstat lets overlap.
Some have loops, and some store a free dimension as 1 where a kernel works it out again.
The same seed gives the same file.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import flatbuffers
import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

T = TypeVar("T")

SCALE = 1 / 32  # of every int8 activation, since pools and concatenations cannot rescale
MOST_ELEMENTS = 12_000
TYPES = {"float32": "FLOAT32", "int8": "INT8", "int32": "INT32", "bool": "BOOL"}
UNARY = ["RELU", "RELU6", "LEAKY_RELU", "HARD_SWISH", "ELU", "ABS"]
FLOAT_UNARY = ["NEG", "SIN", "COS", "SQUARE", "FLOOR", "CEIL", "ROUND"]
BINARY = ["ADD", "ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]
# The int8 kernels of these fix their output's scale and zero point.
SQUASHING = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0), "SOFTMAX": (1 / 256, -128)}


class Network:
    """A model that grows by one layer at a time. A tensor is its index, and a layer maps one image to another."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.dtype = "int8" if seed % 2 else "float32"
        self.graph = schema.SubGraphT()
        self.graph.tensors = []
        self.graph.operators = []
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.subgraphs = [self.graph]
        self.model.buffers = [schema.BufferT()]
        self.model.operatorCodes = []
        self.images: list[int] = []  # those that a later layer may read again
        self.free: list[tuple[Any, list[int]]] = []  # tensors, and the axes that the file is to store as 1

    def between(self, least: int, most: int) -> int:
        return int(self.random.integers(least, most + 1))

    def choose(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def shape(self, tensor: int) -> list[int]:
        return list(self.graph.tensors[tensor].shape)

    def tensor(self, shape: Sequence[int], dtype: str = "", scales: Sequence[float] = (SCALE,), zero: int = 0) -> int:
        tensor = schema.TensorT()
        tensor.shape = list(shape)
        tensor.type = getattr(schema.TensorType, TYPES[dtype or self.dtype])
        if tensor.type != schema.TensorType.FLOAT32:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = list(scales)
            tensor.quantization.zeroPoint = [zero] * len(scales)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values: Any, scales: Sequence[float] = (SCALE,)) -> int:
        index = self.tensor(values.shape, values.dtype.name, scales)
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(values.tobytes(), np.uint8)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return index

    def ints(self, values: Any) -> int:
        return self.constant(np.array(values, np.int32))

    def weights(self, shape: Sequence[int], fan_in: int, channels: int, axis: int = 0) -> list[int]:
        """Return a filter and a bias that neither saturate nor fade the signal."""
        values = self.random.uniform(-1, 1, shape)
        bias = self.random.uniform(-0.3, 0.3, shape[axis])
        gain = math.sqrt(3 / fan_in)
        if self.dtype == "float32":
            return [self.constant((values * gain).astype(np.float32)), self.constant(bias.astype(np.float32))]
        scale = gain / 127
        kernel = self.constant((values * 127).astype(np.int8), [scale] * channels)
        self.graph.tensors[kernel].quantization.quantizedDimension = axis
        return [kernel, self.constant((bias / scale / SCALE).astype(np.int32), [scale * SCALE] * channels)]

    def add(self, name: str, inputs: Sequence[int], output: int, options: str = "", **fields: object) -> int:
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = list(inputs)
        operator.outputs = [output]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options + "Options")
            operator.builtinOptions = getattr(schema, options + "OptionsT")()
            vars(operator.builtinOptions).update(fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return output

    def window(self, x: int, most_dilation: int) -> tuple[list[int], list[int], dict[str, int]]:
        """Return the taps, the output's height and width, and the options of a window that fits the image."""
        valid = self.between(0, 1)
        pointwise = self.between(0, 3) == 0
        taps, sizes, options = [], [], {"padding": valid}
        for axis, size in zip("HW", self.shape(x)[1:3], strict=True):
            stride = self.choose([1, 1, 1, 1, 2, 2, 3])
            dilation = min(self.choose([1, 1, 1, 2, 3]), most_dilation)
            count = 1 if pointwise else self.choose([1, 2, 3, 3, 3, 4, 5])
            if valid:
                count = min(count, (size - 1) // dilation + 1)
            taps.append(count)
            sizes.append(math.ceil((size - valid * (count - 1) * dilation) / stride))
            options |= {f"stride{axis}": stride, f"dilation{axis}Factor": dilation}
        return taps, sizes, options

    def convolution(self, x: int) -> int:
        batch, _, _, depth = self.shape(x)
        taps, sizes, options = self.window(x, 3)
        groups = 2 if depth % 2 == 0 and self.between(0, 7) == 0 else 1
        channels = groups * self.between(1, 16 // groups)
        weights = self.weights([channels, *taps, depth // groups], math.prod(taps) * depth // groups, channels)
        return self.add("CONV_2D", [x, *weights], self.tensor([batch, *sizes, channels]), "Conv2D", **options)

    def depthwise(self, x: int) -> int:
        batch, _, _, depth = self.shape(x)
        taps, sizes, options = self.window(x, 3)
        options["depthMultiplier"] = self.choose([1, 1, 1, 2, 3, 4]) if depth <= 8 else 1
        channels = depth * options["depthMultiplier"]
        weights = self.weights([1, *taps, channels], math.prod(taps), channels, axis=3)
        y = self.tensor([batch, *sizes, channels])
        return self.add("DEPTHWISE_CONV_2D", [x, *weights], y, "DepthwiseConv2D", **options)

    def pool(self, x: int) -> int:
        batch, _, _, depth = self.shape(x)
        taps, sizes, options = self.window(x, 1)
        names = ["AVERAGE_POOL_2D", "MAX_POOL_2D"] + ["L2_POOL_2D"] * (self.dtype == "float32")
        y = self.tensor([batch, *sizes, depth])
        name = self.choose(names)
        if name == "L2_POOL_2D":
            self.may_be_free(y, 1, 2)
        return self.add(name, [x], y, "Pool2D", filterHeight=taps[0], filterWidth=taps[1], **options)

    def unary(self, x: int) -> int:
        name = self.choose(UNARY + list(SQUASHING) + FLOAT_UNARY * (self.dtype == "float32"))
        options = {"LEAKY_RELU": "LeakyRelu", "SOFTMAX": "Softmax"}.get(name, "")
        scale, zero = SQUASHING.get(name, (SCALE, 0))
        y = self.add(name, [x], self.tensor(self.shape(x), scales=[scale], zero=zero), options, alpha=0.2, beta=1.0)
        if name in SQUASHING and self.dtype == "int8":
            return self.add("QUANTIZE", [y], self.tensor(self.shape(x)))
        return y

    def binary(self, x: int) -> int:
        """Combine an image with an earlier one, with itself, or with its mean."""
        shape = self.shape(x)
        other = self.choose([image for image in self.images if self.shape(image) == shape])
        if self.between(0, 3) == 0:
            mean = self.tensor([shape[0], 1, 1, shape[3]])
            other = self.add("MEAN", [x, self.ints([1, 2])], mean, "Reducer", keepDims=True)
        name = self.choose(BINARY)
        options = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul"}.get(name, "")
        return self.add(name, self.choose([[x, other], [other, x]]), self.tensor(shape), options)

    def residual(self, x: int) -> int:
        shape = self.shape(x)
        y = x
        for channels in self.between(1, 12), shape[3]:
            taps = self.choose([1, 3])
            depth = self.shape(y)[3]
            weights = self.weights([channels, taps, taps, depth], taps * taps * depth, channels)
            y = self.add("CONV_2D", [y, *weights], self.tensor([*shape[:3], channels]), "Conv2D", strideH=1, strideW=1)
        return self.add("ADD", [x, y], self.tensor(shape), "Add")

    def concatenation(self, x: int) -> int:
        shape = self.shape(x)
        axis = self.choose([0, 1, 2, 3, 3, 3])
        fitting = [i for i in self.images if all(a == axis or self.shape(i)[a] == shape[a] for a in range(4))]
        parts = [self.choose(fitting) for _ in range(self.between(1, 2))]
        parts.insert(self.between(0, len(parts)), x)
        shape[axis] = sum(self.shape(part)[axis] for part in parts)
        return self.add("CONCATENATION", parts, self.tensor(shape), "Concatenation", axis=axis)

    def pad(self, x: int) -> int:
        paddings = [[self.between(0, most), self.between(0, most)] for most in (0, 2, 2, self.choose([0, 3]))]
        shape = [size + sum(both) for size, both in zip(self.shape(x), paddings, strict=True)]
        return self.add("PAD", [x, self.ints(paddings)], self.tensor(shape))

    def resize(self, x: int) -> int:
        batch, height, width, depth = self.shape(x)
        sizes = [self.between(1 + size // 2, 2 * size + 1) for size in (height, width)]
        name, options = self.choose([("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")])
        sampling = {self.choose(["alignCorners", "halfPixelCenters"]): self.between(0, 2) > 0}
        return self.add(name, [x, self.ints(sizes)], self.tensor([batch, *sizes, depth]), options, **sampling)

    def crop(self, x: int) -> int:
        begin = [self.between(0, size // 3) for size in self.shape(x)]
        end = [size - self.between(0, size // 3) for size in self.shape(x)]
        sizes = [last - first for first, last in zip(begin, end, strict=True)]
        if self.between(0, 1):
            return self.add("SLICE", [x, self.ints(begin), self.ints(sizes)], self.tensor(sizes))
        steps = [self.choose([1, 1, 2, -1]) for _ in begin]
        y = self.tensor([math.ceil(size / abs(step)) for size, step in zip(sizes, steps, strict=True)])
        for axis, size in enumerate(self.shape(x)):
            if steps[axis] < 0:
                begin[axis], end[axis] = end[axis] - 1, begin[axis] - 1 - size
        return self.add("STRIDED_SLICE", [x, *map(self.ints, (begin, end, steps))], y, "StridedSlice")

    def dense(self, x: int) -> int:
        """Apply one matrix to each pixel, between views."""
        *pixels, depth = self.shape(x)
        rows, channels = math.prod(pixels), self.between(1, 12)
        y = self.add("RESHAPE", [x, self.ints([rows, depth])], self.tensor([rows, depth]))
        weights = self.weights([channels, depth], depth, 1)
        y = self.add("FULLY_CONNECTED", [y, *weights], self.tensor([rows, channels]), "FullyConnected")
        y = self.add("EXPAND_DIMS", [y, self.ints([0])], self.tensor([1, rows, channels]))
        y = self.add("SQUEEZE", [y], self.tensor([rows, channels]), "Squeeze", squeezeDims=[0])
        return self.add("RESHAPE", [y, self.ints([*pixels, channels])], self.tensor([*pixels, channels]))

    def other_type_and_back(self, x: int) -> int:
        steps = [("DEQUANTIZE", "float32"), ("QUANTIZE", "int8")]
        for name, dtype in steps if self.dtype == "int8" else reversed(steps):
            x = self.add(name, [x], self.tensor(self.shape(x), dtype))
        return x

    def may_be_free(self, tensor: int, *axes: int) -> int:
        if self.between(0, 2):
            self.free.append((self.graph.tensors[tensor], list(axes)))
        return tensor

    def gather(self, x: int) -> int:
        shape = self.shape(x)
        axis = self.between(0, 3)
        indices = self.random.integers(0, shape[axis], self.between(1, shape[axis] + 2))
        if self.between(0, 1):
            indices.sort()
        shape[axis] = len(indices)
        y = self.may_be_free(self.tensor(shape), axis)
        if axis == 0 and self.between(0, 1):
            return self.add("GATHER_ND", [x, self.ints(indices.reshape(-1, 1))], y)
        return self.add("GATHER", [x, self.ints(indices)], y, "Gather", axis=axis)

    def shuffle(self, x: int) -> int:
        """Move blocks of pixels into channels, or back, where the sizes allow."""
        batch, height, width, depth = self.shape(x)
        if depth % 4 == 0:
            y = self.may_be_free(self.tensor([batch, 2 * height, 2 * width, depth // 4]), 1, 2)
            return self.add("DEPTH_TO_SPACE", [x], y, "DepthToSpace", blockSize=2)
        if height % 2 == 0 and width % 2 == 0:
            y = self.may_be_free(self.tensor([batch, height // 2, width // 2, 4 * depth]), 1, 2)
            return self.add("SPACE_TO_DEPTH", [x], y, "SpaceToDepth", blockSize=2)
        return self.gather(x)

    def counter(self, value: int | None = None) -> int:
        """Return a loop's counter, or a constant for it. Their kernels take no quantization."""
        index = self.tensor([1], "int32") if value is None else self.ints([value])
        self.graph.tensors[index].quantization = None
        return index

    def subgraph(self, shape: Sequence[int], images: int) -> int:
        """Start a subgraph that takes a counter and some images, and return its index."""
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs = [self.counter(), *(self.tensor(shape) for _ in range(images))]
        self.model.subgraphs.append(self.graph)
        return len(self.model.subgraphs) - 1

    def loop(self, x: int) -> int:
        """Add a WHILE whose body changes, passes on, repeats or swaps the images that it carries."""
        top, images, shape = self.graph, self.images, self.shape(x)
        zeros = self.tensor(shape)
        top.tensors[zeros].isVariable = True
        twins = [zeros, *(image for image in images if self.shape(image) == shape)]
        firsts = [x, *(self.choose(twins) for _ in range(self.between(0, 2)))]

        condition = self.subgraph(shape, len(firsts))
        passes, goes_on = self.counter(self.between(0, 4)), self.tensor([1], "bool")
        self.graph.outputs = [self.add(*self.choose([("LESS", [0, passes]), ("GREATER", [passes, 0])]), goes_on)]

        body = self.subgraph(shape, len(firsts))
        self.images = list(self.graph.inputs[1:])
        for _ in range(self.between(1, 4)):
            self.images.append(self.choose([self.unary, self.binary, self.residual])(self.choose(self.images)))
        lasts = [self.choose([before, self.images[-1], self.choose(self.images)]) for before in self.graph.inputs[1:]]
        self.graph.outputs = [self.add("ADD", [0, self.counter(1)], self.counter(), "Add"), *lasts]

        self.graph, self.images = top, images
        self.add(
            "WHILE", [self.counter(0), *firsts], self.counter(), "While", condSubgraphIndex=condition, bodySubgraphIndex=body
        )
        results = [self.tensor(shape) for _ in firsts]
        top.operators[-1].outputs += results
        self.images += [result for result in results[1:] if self.between(0, 2)]
        return results[0]

    def store_free_dimensions(self) -> None:
        """Store them as 1, but in the model's outputs, whose size the caller reads from the file."""
        outputs = [self.graph.tensors[index] for index in self.graph.outputs]
        for tensor, axes in self.free:
            if not any(tensor is output for output in outputs):
                tensor.shapeSignature = [-1 if axis in axes else size for axis, size in enumerate(tensor.shape)]
                tensor.shape = [abs(size) for size in tensor.shapeSignature]

    def grow(self) -> bytes:
        """Add the inputs and the layers, and return the file."""
        often: list[Callable[[int], int]] = [self.convolution, self.convolution, self.depthwise, self.binary]
        layers = [*often, *often, self.pool, self.pool, self.unary, self.unary, self.residual, self.concatenation]
        layers += [self.pad, self.resize, self.crop, self.dense, self.other_type_and_back]
        layers += [self.gather, self.shuffle, self.loop, self.loop]
        shape = [self.choose([1, 1, 2, 3]), self.between(1, 24), self.between(4, 24), self.between(1, 8)]
        self.graph.inputs = [self.tensor(shape) for _ in range(self.choose([1, 1, 2]))]
        self.images = list(self.graph.inputs)
        for _ in range(self.between(3, 12)):
            x = self.choose(self.images) if self.between(0, 5) == 0 else self.images[-1]
            layer = self.pool if math.prod(self.shape(x)) > MOST_ELEMENTS else self.choose(layers)
            self.images.append(layer(x))
        # Whatever nothing reads is an output, so that every layer is checked. So is the odd image that is read.
        read = {tensor for operator in self.graph.operators for tensor in operator.inputs}
        results = self.images[len(self.graph.inputs) :]
        self.graph.outputs = [image for image in results if image not in read or self.between(0, 11) == 0]
        self.store_free_dimensions()
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def with_feature_map(file: bytes) -> bytes:
    """Return a model whose last whole image is an output too, since class scores hide errors."""
    model = schema.ModelT.InitFromPackedBuf(file, 0)
    graph = model.subgraphs[0]
    made = [int(index) for operator in graph.operators for index in operator.outputs]
    shapes = {index: graph.tensors[index].shape for index in made}
    images = [index for index, shape in shapes.items() if shape is not None and len(shape) == 4 and shape[1] > 1]
    graph.outputs = list(dict.fromkeys([*graph.outputs, *images[-1:]]))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
