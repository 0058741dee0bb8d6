"""Run the one-node cases of internal/graph/ops/testdata/operators.txt on onnxruntime. See docs/operators.md.

Usage: operators.py

Prints each case that onnxruntime cannot run, or runs to other shapes than the file states. Needs onnx and onnxruntime.
"""

import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

CASES = Path(__file__).parents[2] / "internal/graph/ops/testdata/operators.txt"
DOMAINS = {"": "", "ml": "ai.onnx.ml", "ms": "com.microsoft", "ms.nchwc": "com.microsoft.nchwc"}
TYPES = {"f": "float32", "h": "float16", "b": "bool", "s": "object", "u8": "uint8", "u32": "uint32"}
TYPES |= {f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}


def attribute(text: str) -> Any:
    if re.fullmatch(r"\[[^]]*\]", text):
        items = [attribute(item) for item in text[1:-1].split(",")]
        return [type(items[0])(item) for item in items]
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    return text


def operand(spec: str) -> Any:
    short, sizes, contents = re.split(r"\[|\]=?", spec)
    shape = [int(size) for size in sizes.split(",") if size]
    if contents:
        return np.array([float(x) for x in contents.split(",")]).astype(TYPES[short]).reshape(shape)
    return np.full(shape, "some words" if short == "s" else 0, TYPES[short])


def run(head: str, inputs: list[str], outputs: list[str]) -> list[Any]:
    version, name, *settings = head.split()
    prefix, _, op = name.rpartition(".")
    attributes = {key: attribute(value) for key, value in (setting.split("=", 1) for setting in settings)}
    feeds = {f"x{i}": operand(spec) for i, spec in enumerate(inputs) if spec != "_"}
    reads = [f"x{i}" if spec != "_" else "" for i, spec in enumerate(inputs)]
    writes = [f"y{i}" if spec != "_" else "" for i, spec in enumerate(outputs)]
    node = onnx.helper.make_node(op, reads, writes, domain=DOMAINS[prefix], **attributes)
    declared = [
        onnx.helper.make_tensor_value_info(key, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for key, x in feeds.items()
    ]
    graph = onnx.helper.make_graph([node], "case", declared, [onnx.ValueInfoProto(name=key) for key in writes if key])
    versions = {"": 21, DOMAINS[prefix]: 1 if prefix.startswith("ms") else int(version)}
    imports = [onnx.helper.make_opsetid(domain, number) for domain, number in versions.items()]
    model = onnx.helper.make_model(graph, opset_imports=imports, ir_version=10)
    return list(onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds))


def agrees(spec: str, result: Any) -> bool:
    short, sizes, _ = re.split(r"\[|\]", spec)
    if short == "map":
        return sizes == f"{len(result)},{len(result[0])}"
    stated = [size for size in sizes.split(",") if size]
    if result.dtype.name != TYPES[short] or len(stated) != result.ndim:
        return False
    return all(
        real <= int(size[1:]) if "≤" in size else real == int(size) for size, real in zip(stated, result.shape, strict=True)
    )


def main() -> int:
    onnxruntime.set_default_logger_severity(4)
    counts: Counter[str] = Counter()
    for line in CASES.read_text(encoding="utf-8").splitlines():
        if line.startswith("#"):
            continue
        head, inputs, outputs = line.split("|")
        try:
            results = run(head, inputs.split(), outputs.split())
        except Exception as error:  # noqa: BLE001 - onnxruntime has a class for each way to refuse
            counts["not run"] += 1
            print("not run:", line, "\n   ", str(error)[-160:].strip())
            continue
        if all(map(agrees, [spec for spec in outputs.split() if spec != "_"], results)):
            counts["right"] += 1
        else:
            counts["wrong"] += 1
            print("WRONG:", line, "\n    really", [np.shape(x) for x in results])
    print(dict(counts))
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
