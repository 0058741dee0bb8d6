"""Compare what memstat infers of random valid graphs with runs on onnxruntime. See docs/operators.md.

Usage: random_graphs.py DIR

Fill DIR with: go run ./internal/graph/onnx/random/write -count 1000 DIR
Needs memstat on the path, onnx and onnxruntime. Each graph runs on several inputs, since sizes depend on data.
"""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

DIMS = {"n": 3, "h": 5}  # as in internal/graph/onnx/random
MEANS = [-0.3, 0.0, 0.0, 0.3, 3.0]  # of the inputs, so that masks keep few, some or all elements


def runs(path: Path) -> Iterator[dict[str, Any]]:
    """Yield every tensor outside the bodies, for each input that onnxruntime accepts."""
    model = onnx.load(path)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for node in model.graph.node for name in node.output)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    chance = np.random.default_rng(0)
    for mean in MEANS:
        feeds = {x.name: chance.normal(mean, 1, (*DIMS.values(), 4)).astype("float32") for x in session.get_inputs()}
        try:
            results = session.run(None, feeds)
        except Exception:  # noqa: BLE001, S112 - some kernels refuse a tensor that the data has left empty
            continue
        tensors = {port.name: x for port, x in zip(model.graph.output, results, strict=True)}
        # After no iteration, onnxruntime makes up the other sizes of a loop's stack. memstat follows the specification.
        if all(len(tensors[node.output[-1]]) for node in model.graph.node if node.op_type == "Loop"):
            yield tensors


def holds(ours: dict[str, Any], real: Any) -> bool:
    """A tensor that is not exact may have lost axes to Squeeze, and a sequence counts as its items together."""
    if isinstance(real, list):
        return bool(sum(item.nbytes for item in real) <= ours["bytes"])
    if ours["dtype"].replace("string", "object") != real.dtype.name or real.nbytes > ours["bytes"]:
        return False
    if ours["exact"]:
        return bool(ours["shape"] == list(real.shape))
    return real.ndim != len(ours["shape"]) or all(a <= b for a, b in zip(real.shape, ours["shape"], strict=True))


def compare(path: Path, counts: Counter[str]) -> None:
    flags = [f"--dim={name}={size}" for name, size in DIMS.items()]
    command = ["memstat", "tensors", str(path), "--target=plain", "--format=json", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        counts["graphs refused"] += 1
        print("REFUSED", done.stderr.splitlines()[0])
        return
    ours = {t["id"]: t for t in json.loads(done.stdout)["tensors"]}
    for tensors in runs(path):
        counts["runs"] += 1
        for name, real in tensors.items():
            if not holds(ours[name], real):
                counts["graphs wrong"] += 1
                print("WRONG", path, name, ours[name]["shape"], "really", getattr(real, "shape", "a longer sequence"))
                return
            counts["exact tensors" if ours[name]["exact"] else "bounded tensors"] += 1


def main(folder: Path) -> int:
    onnxruntime.set_default_logger_severity(4)
    counts: Counter[str] = Counter()
    for path in sorted(folder.glob("*.onnx")):
        counts["graphs"] += 1
        try:
            compare(path, counts)
        except onnxruntime.capi.onnxruntime_pybind11_state.Fail as error:
            counts["graphs that onnxruntime does not load"] += 1
            print("not loaded", path, str(error)[-200:])
    print(dict(counts))
    return 1 if counts["graphs wrong"] or counts["graphs refused"] else 0


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1])))
