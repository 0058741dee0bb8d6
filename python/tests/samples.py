"""Small models for the tests, and the command."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx


def command(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-m", "memstat", *arguments], capture_output=True, encoding="utf-8", check=False)


def onnx_model(graph: str, **weights: Any) -> Any:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> main {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def lookup(last: str = "Identity(found)") -> Any:
    """A table of 7 rows, which refuses any token beyond them."""
    graph = f"(int64[batch, seq] tokens) => (float[batch, seq, 4] y) {{ found = Gather(table, tokens) y = {last} }}"
    return onnx_model(graph, table=np.arange(1, 29, dtype=np.float32).reshape(7, 4))


def tflite_model(path: str, last: str = "ADD") -> str:
    """Writes float operators on 64 KiB tensors. A plan can let the last one write in place."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    def table(kind: str, **fields: Any) -> Any:
        made = getattr(schema, kind + "T")()
        vars(made).update(fields)
        return made

    names = ["SIN", "COS", last]
    operands = [[0], [1], [1, 2]]
    codes = [getattr(schema.BuiltinOperator, name) for name in names]
    graph = table(
        "SubGraph",
        tensors=[table("Tensor", name=f"t{i}", shape=[1, 128, 128]) for i in range(len(names) + 1)],
        operators=[table("Operator", opcodeIndex=i, inputs=inputs, outputs=[i + 1]) for i, inputs in enumerate(operands)],
        inputs=[0],
        outputs=[len(names)],
    )
    opcodes = [table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)) for code in codes]
    builder = flatbuffers.Builder()
    model = table("Model", version=3, operatorCodes=opcodes, subgraphs=[graph], buffers=[table("Buffer")])
    builder.Finish(model.Pack(builder), b"TFL3")
    Path(path).write_bytes(builder.Output())
    return path
