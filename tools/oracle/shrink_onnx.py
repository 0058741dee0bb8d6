"""Check the copies that `memstat shrink` makes of ONNX models on the real runtimes. See docs/shrink-onnx.md.

Usage: shrink_onnx.py compare [--target openvino] DIR
       shrink_onnx.py model [--target openvino] [--last-logits] MODEL SIZES...
       shrink_onnx.py record [--only TEXT] TABLE.csv

compare takes the folder that this writes, with loops forced onto random graphs and, with MEMSTAT_CORPUS, real ones:
    go test ./internal/shrink/onnx -run Write -write DIR
model shrinks a model for the first SIZES, and compares the outputs at each.
record measures RAM and time, before and after, for each row of a table like cmd/memstat/testdata/shrunk_onnx.csv,
and rewrites it. Its models are under MEMSTAT_CORPUS. The times need an idle machine.
SIZES is like batch=32,seq=256. Missing weights are made up. Needs the memstat package, onnx and the runtime.
"""

import argparse
import csv
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from weights import place_of, stored_tensors, with_weights

import memstat

Sizes = dict[str, int]
Tensors = dict[str, Any]
TOLERANCE = 1e-4
AGREEMENT = 0.1  # of two runtimes, whose quantized kernels round differently
ROUNDS = 3  # fresh processes for each original and copy

# The first five are those of the Go test. The rest are for the corpus, whose models each take those that they have.
SIZES: list[Sizes] = [
    {"n": 4, "h": 24, "w": 6, "batch": 3, "seq": 9, "past_seq": 0, "total_seq": 9, "height": 96, "width": 32},
    {"n": 7, "h": 37, "w": 6, "batch": 5, "seq": 4, "past_seq": 3, "total_seq": 7, "height": 203, "width": 17},
    {"n": 1, "h": 46, "w": 5, "batch": 1, "seq": 23, "past_seq": 2, "total_seq": 25, "height": 417, "width": 16},
    {"n": 3, "h": 3, "w": 3, "batch": 2, "seq": 1, "past_seq": 5, "total_seq": 6, "height": 16, "width": 16},
    {"n": 0, "h": 24, "w": 6, "batch": 0, "seq": 4, "past_seq": 0, "total_seq": 4, "height": 32, "width": 32},
]


def parse_sizes(text: str) -> Sizes:
    return {name: int(size) for name, size in (pair.rsplit("=", 1) for pair in text.split(",") if pair)}


def with_lively_weights(source: Path, folder: Path) -> Path:
    """Returns the model itself or, if its weights are missing, a copy with ones that carry its input through to the end.

    The usual made-up weights are so small that a deep network gives the same for any input, as would a wrong copy.
    """
    model = with_weights(source, folder)
    if model == source:
        return model
    graph = onnx.load(model, load_external_data=False).graph
    added = {name for node in graph.node if node.op_type in ("Add", "Conv", "Gemm") for name in node.input}
    for tensor in stored_tensors(graph):
        dims = tuple(tensor.dims)
        is_bias = len(dims) < 2 and (tensor.name in added or "bias" in tensor.name)
        if tensor.external_data and tensor.data_type == onnx.TensorProto.FLOAT and not is_bias:
            place = place_of(tensor)
            weights = np.memmap(folder / place["location"], np.float32, "r+", int(place.get("offset", 0)), dims)
            fan_in = weights[0].size if len(dims) > 2 else min(dims, default=1)
            weights *= (np.sqrt(6 / fan_in) if len(dims) > 1 else 1) / (np.abs(weights).max() or 1)
    return model


def inputs_for(model: Path, sizes: Sizes, seed: int = 0) -> Tensors:
    """Returns inputs whose rows all differ. Each row of a mask ends in its own amount of padding."""
    graph = onnx.load(model, load_external_data=False).graph
    stored = {tensor.name for tensor in graph.initializer}
    chance = np.random.default_rng(seed)
    feeds = {}
    for info in (i for i in graph.input if i.name not in stored):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        shape = [sizes[d.dim_param] if d.dim_param else d.dim_value for d in info.type.tensor_type.shape.dim]
        if "mask" in info.name and len(shape) == 2:
            padding = 0 if "past_seq" in str(graph.input) else np.arange(shape[0])[:, None] % max(shape[1], 1)
            feeds[info.name] = np.broadcast_to(np.arange(shape[1]) < shape[1] - padding, shape).astype(dtype)
        elif dtype.kind in "iu":
            feeds[info.name] = chance.integers(0, 2 if "type" in info.name else 60, shape).astype(dtype)
        else:
            feeds[info.name] = chance.standard_normal(shape, np.float32).astype(dtype, copy=False)
    return feeds


def load(model: Path, target: str) -> Callable[[Tensors], list[Any]]:
    """Returns a function that runs a model, with the default options but for one thread and, on OpenVINO, float32.

    Its results hold only until the next run.
    """
    if target == "openvino":
        import openvino

        config = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
        request = openvino.Core().compile_model(str(model), "CPU", config).create_infer_request()
        return lambda feeds: list(request.infer(feeds, share_outputs=True).to_tuple())
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options)
    return lambda feeds: list(session.run(None, feeds))


def difference(want: list[Any], got: list[Any], last_logits: bool) -> float:
    """Returns the largest difference, relative to an output's largest element if that is over 1."""
    worst = 0.0
    for w, g in zip(want, got, strict=True):
        if last_logits and w.ndim == 3:
            w = w[:, -1:]
        if w.shape != g.shape or w.dtype != g.dtype or (np.isfinite(w) != np.isfinite(g)).any():
            return float("inf")
        finite = np.isfinite(w)
        w, g = w[finite].astype(np.float64), g[finite].astype(np.float64)
        worst = max(worst, float(np.abs(w - g).max(initial=0) / np.abs(w).max(initial=1)))
    return worst


def compare(original: Path, copies: list[Path], all_sizes: list[Sizes], args: argparse.Namespace) -> Counter[str]:
    """Compares copies with their original at each size that it takes, and prints what is wrong."""
    counts: Counter[str] = Counter()
    try:
        onnx.checker.check_model(original, full_check=True)
        valid = True
    except Exception:  # noqa: BLE001 - then a copy need not pass either
        valid = False
    expected = []
    runs: list[Callable[[Tensors], list[Any]]] = []
    for sizes in all_sizes:
        try:
            # OpenVINO computes something even from sizes that clash, so onnxruntime says which are valid.
            runs = runs or [load(original, target) for target in dict.fromkeys(["onnxruntime", args.target])]
            feeds = inputs_for(original, sizes)
            results = [run(feeds) for run in runs]
            if difference(results[0], results[-1], last_logits=False) <= AGREEMENT:
                expected.append((sizes, feeds, [np.array(x) for x in results[-1]]))
            elif sizes.get("n") == 0:
                counts["empty batches on which the runtimes disagree"] += 1
            else:  # it may read memory that it never wrote, and so agree at other sizes only by luck
                return Counter({"originals on which the runtimes disagree": 1})
        except Exception:  # noqa: BLE001 - runtimes raise many kinds
            counts["sizes that the original refuses"] += 1
    signal = 0.0  # how far another input moves the outputs, and so what a copy that mixes up rows would show
    if expected and copies:
        sizes, _, want = expected[0]
        signal = difference(want, runs[-1](inputs_for(original, sizes, seed=1)), last_logits=False)
    del runs
    worst = 0.0
    for copy in copies if expected else []:
        counts["copies"] += 1
        at: Sizes = {}
        try:
            if valid:
                onnx.checker.check_model(copy, full_check=True)
                counts["checked"] += 1
            run = load(copy, args.target)
            for at, feeds, want in expected:
                off = difference(want, run(feeds), args.last_logits)
                counts["runs"] += 1
                worst = max(worst, off)
                if off > TOLERANCE:
                    counts["WRONG"] += 1
                    print(f"{copy} at {at}: differs by {off:.3g}", flush=True)
        except Exception as error:  # noqa: BLE001
            counts["FAILED"] += 1
            print(f"{copy} at {at}: {' '.join(str(error).split())[-300:]}", flush=True)
    if copies and not original.parent.name.startswith("random"):
        print(f"{original}: {dict(counts)}, largest difference {worst:.2g}, from another input {signal:.2g}", flush=True)
    return counts


class Worker:
    """Compares in another process, since a runtime may crash on an odd graph."""

    def __init__(self) -> None:
        self.pool = ProcessPoolExecutor(1)

    def compare(self, *arguments: Any) -> Counter[str] | None:
        try:
            return self.pool.submit(compare, *arguments).result()
        except BrokenExecutor:
            self.pool = ProcessPoolExecutor(1)
            return None


def compare_folder(args: argparse.Namespace) -> Counter[str]:
    worker = Worker()
    counts: Counter[str] = Counter()
    for case in sorted(Path(args.model).iterdir()):
        with tempfile.TemporaryDirectory(dir=case, prefix=case.name) as scratch:
            original = with_lively_weights(case / "original.onnx", Path(scratch))
            copies = [original.with_name(copy.name) for copy in sorted(case.glob("copy*.onnx"))]
            for copy in copies:
                if not copy.exists():
                    copy.write_bytes((case / copy.name).read_bytes())
            found = worker.compare(original, copies, SIZES, args)
            if found is None:  # leave out the sizes at which the original crashes too
                safe = [sizes for sizes in SIZES if worker.compare(original, [], [sizes], args) is not None]
                found = worker.compare(original, copies, safe, args)
            if found is None:
                print(f"{case}: a copy crashes the runtime", flush=True)
            counts += Counter(FAILED=1) if found is None else found
    return counts


def compare_model(args: argparse.Namespace) -> Counter[str]:
    all_sizes = [parse_sizes(text) for text in args.sizes]
    with tempfile.TemporaryDirectory() as scratch:
        original, copy = with_lively_weights(Path(args.model).absolute(), Path(scratch)), Path(scratch, "copy.onnx")
        print(*memstat.shrink(original, copy, target=args.target, dims=all_sizes[0], last_logits=args.last_logits).changes)
        return compare(original, [copy], all_sizes, args)


def record_row(row: dict[str, str]) -> None:
    """Shrinks a row's model, and fills in what the original and the copy take."""
    case: dict[str, Any] = {"target": row["target"], "dims": parse_sizes(row["sizes"].replace(" ", ","))}
    settings = {"threads": row["threads"]} if row["target"] == "onnxruntime" else {}
    setup = [] if settings else [f"config['INFERENCE_NUM_THREADS'] = {row['threads']}"]
    with tempfile.TemporaryDirectory() as scratch:
        original = with_weights(Path(os.environ["MEMSTAT_CORPUS"], row["model"]).absolute(), Path(scratch))
        copy = Path(scratch, "copy.onnx")
        memstat.shrink(original, copy, max_extra_work=row["max_extra_work"], last_logits=row["last_logits"] == "true", **case)
        case |= {"inputs": inputs_for(original, case["dims"]), "settings": settings, "setup": setup, "progress": False}
        # They take turns, so that other load on the machine falls on both alike.
        turns = [memstat.measure(model, requests=3, **case) for model in [original, copy] * ROUNDS]
    before, after = turns[::2], turns[1::2]
    ratio = min(m.seconds for m in after) / min(m.seconds for m in before)
    row.update(before=str(max(m.peak_bytes for m in before)), after=str(max(m.peak_bytes for m in after)), time=f"{ratio:.2f}")
    print(*row.values(), sep=",", flush=True)


def record(args: argparse.Namespace) -> None:
    table = Path(args.model)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    for row in (row for row in rows if args.only in ",".join(row.values())):
        record_row(row)
        with table.open("w") as file:
            writer = csv.DictWriter(file, list(row), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("verb", choices=["compare", "model", "record"])
    parser.add_argument("model")
    parser.add_argument("sizes", nargs="*")
    parser.add_argument("--target", default="onnxruntime", choices=["onnxruntime", "openvino"])
    parser.add_argument("--last-logits", action="store_true")
    parser.add_argument("--only", default="", help="record only the rows that hold this text")
    args = parser.parse_intermixed_args()
    os.environ.update(CI="true", ORT_DISABLE_TELEMETRY="1")  # or a runtime reports its use when it is imported
    if args.verb == "record":
        return record(args)
    counts = compare_folder(args) if args.verb == "compare" else compare_model(args)
    print(dict(counts))
    sys.exit(1 if counts["WRONG"] or counts["FAILED"] else 0)


if __name__ == "__main__":
    main()
