"""Print the attributes that each of ONNX's operators has had in any version. Needs onnx.

Usage: onnx_attributes.py > internal/graph/onnx/attributes.txt
"""

from collections import defaultdict

import onnx

UNCHECKED = {"LayerNormalization"}  # its schema allows any


def main() -> None:
    names: defaultdict[str, set[str]] = defaultdict(set)
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain == "" and schema.name not in UNCHECKED:
            names[schema.name].update(schema.attributes)
    print(onnx.defs.onnx_opset_version(), "is the newest operator set here. tools/oracle/onnx_attributes.py wrote this file.")
    for operator in sorted(names):
        print(operator, *sorted(names[operator]))


if __name__ == "__main__":
    main()
