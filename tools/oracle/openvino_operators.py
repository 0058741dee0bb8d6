"""List the operators on which memstat's vocabulary and OpenVINO's readers differ.

Usage: openvino_operators.py > internal/target/openvino/operators.txt

Needs Linux, onnx and openvino. It hands OpenVINO a model of one node for each operator in the manual,
and for each name in OpenVINO's own libraries.
"""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import onnx
import openvino as ov
from onnx import helper

MANUAL = Path(__file__).parents[2] / "docs" / "operators.md"
LIBRARIES = Path(ov.__file__).parent / "libs"

# Each domain as the manual names it, with its name in a file and its newest operator set.
DOMAINS = {
    "default domain": ("", onnx.defs.onnx_opset_version()),
    "ai.onnx.ml": ("ai.onnx.ml", 5),
    "com.microsoft": ("com.microsoft", 1),
    "com.microsoft.nchwc": ("com.microsoft.nchwc", 1),
}
OTHER_DOMAINS = [("org.openvinotoolkit", 1), ("mmdeploy", 1), ("org.pytorch.aten", 1)]

# The front end may resolve these together with their neighbours, so one node alone shows nothing.
RESOLVED_IN_CONTEXT = ("Sequence", "Optional")


def has_no_rule(core: ov.Core, domain: str, opset: int, name: str) -> bool:
    """Tells whether OpenVINO lacks a rule. With one, it complains of the node's inputs or attributes instead."""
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


def is_in_an_opset(core: ov.Core, name: str, version: str) -> bool:
    """Tells whether an IR may have such a layer. If so, OpenVINO complains of its missing inputs instead."""
    layers = (
        f'<layer id="0" name="a" type="{name}" version="opset{version}"><output><port id="0"/></output></layer>'
        '<layer id="1" name="b" type="Result" version="opset1"><input><port id="0"/></input></layer>'
    )
    edge = '<edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>'
    try:
        core.read_model(f'<net name="one" version="11"><layers>{layers}</layers><edges>{edge}</edges></net>'.encode())
    except RuntimeError as error:
        return re.search("doesn't contain the operation|unsupported opset", str(error)) is None
    return True


def holds_or_crashes(test: Callable[[], bool]) -> bool:
    """Runs a test in a child process, since a rule may crash on a node that is not what it expects."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    os._exit(test())


def converts(core: ov.Core, domains: list[tuple[str, int]], name: str) -> bool:
    return not all(has_no_rule(core, domain, opset, name) for domain, opset in domains)


def found_in(library: str, pattern: str) -> list[str]:
    data = next(LIBRARIES.glob(library + ".so*")).read_bytes()
    return sorted({match.decode() for match in re.findall(pattern.encode(), data)})


def layer_classes() -> Iterator[tuple[str, str]]:
    """Yields the version and name of each class ov::op::vN::Name, from its mangled name."""
    for symbol in found_in("libopenvino", r"_ZTVN2ov2op(\dv\d+\w+)E"):
        version, rest = symbol[2 : 1 + int(symbol[0])], symbol[1 + int(symbol[0]) :]
        yield max(version, "1"), rest.lstrip("0123456789")


def main() -> None:
    core = ov.Core()
    sections = re.findall(r"### (.*) \(\d+\)\n\n([^#]*)", MANUAL.read_text())
    known = {title.removeprefix("ONNX, "): re.findall(r"`(\w+)`", names) for title, names in sections}
    print(f"# OpenVINO {ov.__version__.split('-')[0]} lacks these operators of the vocabulary, and adds others.")

    for title, (domain, newest) in DOMAINS.items():
        for name in known[title]:
            if name.startswith(RESOLVED_IN_CONTEXT):
                continue
            if all(has_no_rule(core, domain, opset, name) for opset in range(newest, 0, -1)):
                print("lacks", domain or "ai.onnx", name)

    known_in = {domain: known[title] for title, (domain, _) in DOMAINS.items()}
    everywhere = [*DOMAINS.values(), *OTHER_DOMAINS]
    for name in found_in("libopenvino_onnx_frontend", r"\0([A-Z][A-Za-z0-9]{2,}|adaptive_\w+)(?=\0)"):
        domains = [pair for pair in everywhere if name not in known_in.get(pair[0], [])]
        if holds_or_crashes(partial(converts, core, domains, name)):
            for pair in domains:
                if holds_or_crashes(partial(converts, core, [pair], name)):
                    print("adds", pair[0] or "ai.onnx", name)

    layers = {name.lower() for name in known["OpenVINO IR"]}
    unknown = [(version, name) for version, name in layer_classes() if name.lower() not in layers]
    for name in sorted({name for version, name in unknown if holds_or_crashes(partial(is_in_an_opset, core, name, version))}):
        print("adds ir", name)


if __name__ == "__main__":
    main()
