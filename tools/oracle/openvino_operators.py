"""List the ONNX operators that memstat knows and that OpenVINO cannot convert.

Usage: openvino_operators.py > internal/target/openvino/unconverted.txt

Needs onnx and openvino. It takes the operators from the manual, and hands OpenVINO a model of one node for each.
"""

import re
from pathlib import Path

import onnx
import openvino as ov
from onnx import helper

MANUAL = Path(__file__).parents[2] / "docs" / "operators.md"

# Each domain as the manual names it, with its name in a file and its newest operator set.
DOMAINS = {
    "default domain": ("", onnx.defs.onnx_opset_version()),
    "ai.onnx.ml": ("ai.onnx.ml", 5),
    "com.microsoft": ("com.microsoft", 1),
    "com.microsoft.nchwc": ("com.microsoft.nchwc", 1),
}

# The front end may resolve these together with their neighbours, so one node alone shows nothing.
RESOLVED_IN_CONTEXT = ("Sequence", "Optional")


def has_no_rule(core: ov.Core, domain: str, opset: int, name: str) -> bool:
    """Tell whether OpenVINO lacks a rule. With one, it complains of the node's inputs or attributes instead."""
    inputs = [helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [2, 2]) for i in range(3)]
    node = helper.make_node(name, [i.name for i in inputs], ["y"], domain=domain)
    graph = helper.make_graph([node], "one", inputs, [helper.make_empty_tensor_value_info("y")])
    opsets = {"": DOMAINS["default domain"][1], domain: opset}
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()])
    try:
        core.read_model(model.SerializeToString())
    except RuntimeError as error:
        return re.search(rf"No conversion rule found for operations: \S*\b{name}\b", str(error)) is not None
    return False


def main() -> None:
    core = ov.Core()
    print(f"# The ONNX operators that OpenVINO {ov.__version__.split('-')[0]} cannot convert: a domain and a name.")
    for title, names in re.findall(r"### ONNX, (.*) \(\d+\)\n\n([^#]*)", MANUAL.read_text()):
        domain, newest = DOMAINS[title]
        for name in re.findall(r"`(\w+)`", names):
            if name.startswith(RESOLVED_IN_CONTEXT):
                continue
            if all(has_no_rule(core, domain, opset, name) for opset in range(newest, 0, -1)):
                print(domain or "ai.onnx", name)


if __name__ == "__main__":
    main()
