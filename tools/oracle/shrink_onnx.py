"""Check the copies that `memstat shrink` makes of ONNX models on the real runtimes. See docs/shrink-onnx.md.

Usage: shrink_onnx.py compare [--target openvino] DIR
       shrink_onnx.py models [--target openvino] [--shrink FLAGS] MODEL SIZES...
       shrink_onnx.py measure [--target openvino] [--threads N] [--shrink FLAGS] MODEL SIZES

compare takes the folder that this writes, with loops forced onto random graphs and, with MEMSTAT_CORPUS, real ones:
    go test ./internal/shrink/onnx -run Write -write DIR
models shrinks a model for the first SIZES, and compares the outputs at each. measure gives RAM and time, before and after.
SIZES is like batch=32,seq=256. Missing weights are made up. Needs memstat on the path, onnx and the runtime.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from weights import with_weights

Sizes = dict[str, int]
Tensors = dict[str, Any]
TOLERANCE = 1e-4
AGREEMENT = 0.1  # of two runtimes, whose quantized kernels round differently
MIB = 1 << 20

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


def inputs_for(model: Path, sizes: Sizes) -> Tensors:
    """Returns inputs whose rows all differ. Each row of a mask ends in its own amount of padding."""
    graph = onnx.load(model, load_external_data=False).graph
    stored = {tensor.name for tensor in graph.initializer}
    chance = np.random.default_rng(0)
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


def load(model: Path, target: str, threads: int = 1) -> Callable[[Tensors], list[Any]]:
    """Returns a function that runs a model, with the default options but for threads and, on OpenVINO, float32."""
    if target == "openvino":
        import openvino

        config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
        request = openvino.Core().compile_model(str(model), "CPU", config).create_infer_request()
        return lambda feeds: list(request.infer(feeds).to_tuple())
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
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
            runs = runs or [load(original, target) for target in dict.fromkeys(["onnxruntime", args.target])]
            feeds = inputs_for(original, sizes)
            results = [run(feeds) for run in runs]
            # OpenVINO computes something even from sizes that clash, so it must agree with onnxruntime.
            if difference(results[0], results[-1], last_logits=False) > AGREEMENT:
                raise ValueError("the runtimes disagree")
            expected.append((sizes, feeds, results[-1]))
        except Exception:  # noqa: BLE001 - runtimes raise many kinds
            counts["sizes that the original refuses"] += 1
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
                off = difference(want, run(feeds), "--last-logits" in args.shrink)
                counts["runs"] += 1
                worst = max(worst, off)
                if off > TOLERANCE:
                    counts["WRONG"] += 1
                    print(f"{copy} at {at}: differs by {off:.3g}", flush=True)
        except Exception as error:  # noqa: BLE001
            counts["FAILED"] += 1
            print(f"{copy} at {at}: {' '.join(str(error).split())[-300:]}", flush=True)
    if not original.parent.name.startswith("random"):
        print(f"{original}: {dict(counts)}, largest difference {worst:.2g}", flush=True)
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
            original = with_weights(case / "original.onnx", Path(scratch))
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


def shrink(original: Path, copy: Path, sizes: Sizes, args: argparse.Namespace) -> Any:
    dims = [f"--dim={name}={size}" for name, size in sizes.items()]
    command = ["memstat", "shrink", str(original), "-o", str(copy), "--target", args.target, "--format=json", *dims]
    done = subprocess.run([*command, *shlex.split(args.shrink)], stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        sys.exit(f"{original} was not shrunk")
    return json.loads(done.stdout)


def high_water() -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) * 1024


def serve(args: argparse.Namespace) -> None:
    """In a fresh process: prints the growth of the high-water mark over three runs, and the least time of one."""
    __import__(args.target)
    with np.load(args.sizes[0]) as stored:
        idle = high_water()
        run = load(Path(args.model), args.target, args.threads)
        feeds = dict(stored)
    seconds = []
    for _ in range(3):
        clock = time.process_time if args.threads == 1 else time.perf_counter
        start = clock()
        run(feeds)
        seconds.append(clock() - start)
    print(json.dumps({"bytes": high_water() - idle, "seconds": min(seconds)}))


def measure(original: Path, copy: Path, sizes: Sizes, args: argparse.Namespace) -> None:
    result = shrink(original, copy, sizes, args)
    feeds = copy.with_suffix(".npz")
    np.savez(feeds, **inputs_for(original, sizes))
    seconds = []
    for model, ram in (original, result["before"]), (copy, result["after"]):
        flags = ["--target", args.target, "--threads", str(args.threads)]
        real = json.loads(subprocess.check_output([sys.executable, __file__, "serve", *flags, str(model), str(feeds)]))
        seconds.append(real["seconds"])
        predicted = f"predicted {ram['bytes'] / MIB:.0f}, limit {ram['limit_bytes'] / MIB:.0f}"
        print(f"{model.name}: {real['bytes'] / MIB:.0f} MiB ({predicted}), {real['seconds']:.2f} s")
    print(f"time {seconds[1] / seconds[0]:.2f}x, extra work {result['extra_work_percent']}%:", *result["changes"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("verb", choices=["compare", "models", "measure", "serve"])
    parser.add_argument("model")
    parser.add_argument("sizes", nargs="*")
    parser.add_argument("--target", default="onnxruntime", choices=["onnxruntime", "openvino"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--shrink", default="", help="further flags for memstat shrink")
    args = parser.parse_intermixed_args()
    if args.verb == "serve":
        return serve(args)
    if args.verb == "compare":
        counts = compare_folder(args)
    else:
        all_sizes = [parse_sizes(text) for text in args.sizes]
        with tempfile.TemporaryDirectory() as scratch:
            original, copy = with_weights(Path(args.model), Path(scratch)), Path(scratch) / "copy.onnx"
            if args.verb == "measure":
                return measure(original, copy, all_sizes[0], args)
            print(*shrink(original, copy, all_sizes[0], args)["changes"])
            counts = compare(original, [copy], all_sizes, args)
    print(dict(counts))
    sys.exit(1 if counts["WRONG"] or counts["FAILED"] else 0)


if __name__ == "__main__":
    main()
