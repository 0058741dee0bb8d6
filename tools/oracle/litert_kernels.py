"""Ask the real LiteRT interpreter which operators, versions and types its builtin kernels take.

Usage: litert_kernels.py > internal/target/litert/kernels.csv

It needs the ai-edge-litert package. It prints a row for each builtin operator that has a kernel:

    oldest, newest  the versions that it has
    refused         the types of the first input that it does not run on, joined by spaces

Types are tried only on the operators in FORMS, and one counts as refused only if the interpreter's error speaks of types.
"""

import csv
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

TYPES = ["float32", "float16", "float64", "int8", "uint8", "int16", "int32", "int64", "bool"]
QUANTIZED = ["int8", "uint8", "int16"]
VERSIONS = range(1, 33)
SHAPE = [1, 2, 2, 2]

# The inputs of each operator that is tried: "x" has the type in question, and a list is a constant of int32.
Operand = str | list[Any]
FAMILIES: dict[str, list[Operand]] = {
    "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOG LOGICAL_NOT LOGISTIC LOG_SOFTMAX": ["x"],
    "NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SOFTMAX SQRT SQUARE TANH ZEROS_LIKE": ["x"],
    "ADD ADD_N ATAN2 BATCH_MATMUL CONCATENATION DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS": ["x", "x"],
    "LESS_EQUAL LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU SQUARED_DIFFERENCE SUB": ["x", "x"],
    "CUMSUM GATHER MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD REVERSE_V2 SUM": ["x", [0]],
    "BROADCAST_TO RESHAPE TILE": ["x", SHAPE],
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": ["x", [2, 2]],
    "MIRROR_PAD PAD": ["x", [[0, 0]] * 4],
    "SLICE": ["x", [0] * 4, SHAPE],
    "STRIDED_SLICE": ["x", [0] * 4, SHAPE, [1] * 4],
    "TRANSPOSE": ["x", [0, 2, 1, 3]],
}
FORMS = {name: operands for names, operands in FAMILIES.items() for name in names.split()}
COMPARISONS = ["EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL"]


def model_file(code: int, version: int, subgraph: Any, constants: list[bytes]) -> bytes:
    model = schema.ModelT(version=3, subgraphs=[subgraph])
    model.operatorCodes = [schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code, version=version)]
    model.buffers = [schema.BufferT(), *(schema.BufferT(data=np.frombuffer(data, np.uint8)) for data in constants)]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def load(data: bytes) -> Interpreter:
    return Interpreter(model_content=data, experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def has_version(code: int, version: int) -> bool:
    try:
        load(model_file(code, version, schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[]), []))
    except ValueError:
        return False
    return True


def tensor(dtype: str) -> Any:
    quantization = schema.QuantizationParametersT(scale=[1 / 128], zeroPoint=[0]) if dtype in QUANTIZED else None
    return schema.TensorT(shape=SHAPE, type=getattr(schema.TensorType, dtype.upper()), quantization=quantization)


def refuses(name: str, version: int, dtype: str) -> bool:
    tensors = [tensor(dtype), tensor("bool" if name in COMPARISONS else dtype)]
    inputs: list[int] = []
    constants: list[bytes] = []
    for operand in FORMS[name]:
        inputs.append(0 if operand == "x" else len(tensors))
        if operand != "x":
            values = np.array(operand, np.int32)
            constants.append(values.tobytes())
            tensors.append(schema.TensorT(shape=values.shape, type=schema.TensorType.INT32, buffer=len(constants)))
    subgraph = schema.SubGraphT(
        tensors=tensors, inputs=[0], outputs=[1], operators=[schema.OperatorT(inputs=inputs, outputs=[1])]
    )
    try:
        interpreter = load(model_file(getattr(schema.BuiltinOperator, name), version, subgraph, constants))
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, np.ones(SHAPE, dtype))
        interpreter.invoke()
    except (RuntimeError, ValueError) as error:
        return re.search("type|support", str(error), re.IGNORECASE) is not None
    return False


def refuses_apart(name: str, version: int, dtype: str) -> bool:
    """Some kernels abort on a type that they do not take."""
    with ProcessPoolExecutor(1) as process:
        try:
            return process.submit(refuses, name, version, dtype).result()
        except BrokenProcessPool:
            print(f"{name} aborts on {dtype}", file=sys.stderr)
            return False


def main() -> None:
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["operator", "oldest", "newest", "refused"])
    for name, code in sorted(vars(schema.BuiltinOperator).items()):
        if not name.isupper() or name == "CUSTOM":
            continue
        if versions := [version for version in VERSIONS if has_version(code, version)]:
            sys.stdout.flush()  # before a fork
            refused = [dtype for dtype in TYPES if name in FORMS and refuses_apart(name, versions[-1], dtype)]
            table.writerow([name, versions[0], versions[-1], " ".join(refused)])


if __name__ == "__main__":
    main()
