import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from samples import command, lookup, onnx_model, tflite_model

import memstat

MIB = 1 << 20
SMALL: dict[str, Any] = {"dims": {"batch": 2, "seq": 3}, "traffic": "fixed"}
NEGATE = onnx_model("(float[n] x) => (float[n] y) { y = Neg(x) }")


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
def test_the_peak_is_the_runtimes(target: str) -> None:
    if not importlib.util.find_spec(target):
        pytest.skip(f"{target} is not installed")
    ballast = np.ones(256 * MIB, np.uint8)  # the caller's memory must not count
    m = memstat.measure("model.onnx", target=target, dims={"batch": 64}, requests=4)
    tensors = 64 * (48 + 16) * 64 * 64 * 4
    assert m.fixed_peak_bytes and tensors < m.fixed_peak_bytes <= m.peak_bytes < ballast.size
    assert abs(m.error_percent) < 25 and m.within_limit and m.total_bytes == m.peak_bytes + m.idle_bytes
    assert m.limit_bytes == memstat.report("model.onnx", target=target, dims={"batch": 64}).ram.limit_bytes
    assert m.requests == 4 and m.seconds > 0 and "mixed sizes" in str(m) and "<pre>" in m._repr_html_()


def test_settings_reach_the_runtime() -> None:
    setup = """
real = onnxruntime.InferenceSession
def checked(source, options, **more):
    assert isinstance(source, bytes) and not options.enable_mem_pattern and options.intra_op_num_threads == 2
    return real(source, options, **more)
onnxruntime.InferenceSession = checked"""
    settings: Any = {"pattern": "off", "threads": 2, "weights": "external", "load": "bytes"}
    assert memstat.measure(lookup(), settings=settings, setup=setup, **SMALL).report.settings["weights"] == "external"
    with pytest.raises(memstat.RunError, match="AssertionError"):
        memstat.measure(lookup(), setup=setup, **SMALL)


def test_listed_traffic_streams_and_models() -> None:
    traffic = [{"n": 10}, {"n": 8 * MIB}, {"n": 10}]
    one = memstat.measure(NEGATE, traffic=traffic, base="1MiB")
    assert one.requests == 3 and one.fixed_peak_bytes is None and one.total_bytes == one.peak_bytes + MIB
    assert 64 * MIB < one.peak_bytes < 96 * MIB
    many = memstat.measure([NEGATE, NEGATE], dims={"n": 8 * MIB}, traffic="fixed", streams=2, requests=3)
    assert many.requests == 6 and many.peak_bytes > one.peak_bytes + 30 * MIB


def test_own_inputs_set_the_sizes_and_reach_the_model() -> None:
    np.savez("request.npz", tokens=np.zeros((2, 9), np.int32))
    m = memstat.measure(lookup(), inputs=["request.npz", {"tokens": [[1], [2], [3]]}])
    assert m.report.dims == {"batch": 3, "seq": 9}
    for inputs in {"tokens": np.array([[99]])}, {"tokens": 99}:
        with pytest.raises(memstat.RunError, match="(?s)failed while serving request 1.*99"):
            memstat.measure(lookup(), inputs=inputs, dims={"batch": 1, "seq": 1})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"inputs": {"token": 1}}, "its inputs are tokens"),
        ({"inputs": {"tokens": np.zeros((2, 3))}}, "its array is float64"),
        ({"inputs": "model.onnx"}, "not a whole .npy or .npz"),
        ({"target": "plain"}, "cannot measure the target plain"),
        ({"settings": {"max-length": 100}}, "cannot measure max-length=100"),
        ({"requests": 0}, "0 requests"),
        ({"tolerance": float("nan")}, "tolerance"),
        ({"copy": "model.onnx", "dims": {"batch": 2}, "shapes": {"*": (2, 3)}}, "model.onnx"),
    ],
)
def test_bad_input(keywords: dict[str, Any], message: str) -> None:
    with pytest.raises(memstat.Error, match=message):
        memstat.measure(lookup(), **SMALL | keywords)


def test_missing_weights_are_named() -> None:
    onnx.save(lookup(), "split.onnx", save_as_external_data=True, location="split.data", size_threshold=0)
    Path("split.data").unlink()
    with pytest.raises(memstat.Error, match="weights are missing.*split.data"):
        memstat.measure("split.onnx", **SMALL)


def test_a_missing_runtime_is_named(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(memstat.MissingRuntimeError, match="pip install openvino"):
        memstat.measure(lookup(), target="openvino", **SMALL)


@pytest.mark.skipif(sys.platform != "linux", reason="needs signals, and a limit on memory")
@pytest.mark.parametrize(
    ("setup", "kind", "message"),
    [
        ("ctypes.string_at(0)", "crashed", "Segmentation fault"),
        ("os.kill(os.getpid(), 9)", "out_of_memory", "was killed"),
        ("import resource; resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))", "out_of_memory", "ran out of memory"),
    ],
)
def test_a_dying_runtime_gives_a_message(setup: str, kind: str, message: str) -> None:
    huge = onnx_model("(float[n, 1] x) => (float[n, n] y) { t = Transpose(x) y = Add(x, t) }")
    with pytest.raises(memstat.RunError, match=message) as caught:
        memstat.measure(huge, dims={"n": 1 << 15}, setup=setup)
    assert caught.value.kind == kind


def test_a_long_run_shows_progress(capsys: pytest.CaptureFixture[str], monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("memstat._measuring.progress.LOG_SECONDS", 0.05)
    memstat.measure(lookup(), setup="import time; time.sleep(0.3)", **SMALL)
    assert "model.onnx: importing the runtime\n" in capsys.readouterr().err
    memstat.measure(lookup(), progress=False, **SMALL)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("original", "copy", "kind", "message"),
    [
        (lookup(), lookup("Sqrt(found)"), "no", "the output 'y' has"),
        (lookup(), lookup("Softmax<axis = 0>(found)"), "no", "the output 'y' has"),
        (lookup("Sub(found, found)"), lookup("Sub(found, found)"), "cannot_tell", "the same for every input"),
    ],
)
def test_a_copy_must_be_shown_to_be_the_same(original: Any, copy: Any, kind: str, message: str) -> None:
    with pytest.raises(memstat.GateError, match=message) as caught:
        memstat.measure(original, copy=copy, **SMALL)
    assert caught.value.kind == kind and caught.value.result.same is False and caught.value.result.copy.peak_bytes > 0


def test_a_copy_is_compared_at_smaller_sizes_too() -> None:
    head = "(float[n] x) => (float[n] y)"
    original = onnx_model(head + "{ s = Shape(x) f = Cast<to = 1>(s) y = Mul(x, f) }")
    copy = onnx_model(head + "{ y = Mul(x, f) }", f=np.array([50], np.float32))
    with pytest.raises(memstat.GateError, match="in request 2"):
        memstat.measure(original, copy=copy, dims={"n": 50})


@pytest.mark.parametrize(("target", "package"), [("tflm", "tflite_micro"), ("litert", "ai_edge_litert")])
def test_a_planned_copy_is_the_same_and_a_spoilt_one_is_not(target: str, package: str) -> None:
    pytest.importorskip(package)
    pytest.importorskip("ai_edge_litert")
    assert (
        command("plan", tflite_model("model.tflite"), "-o", "planned.h", "--overlap", "--set=kernels=reference").returncode == 0
    )
    m = memstat.measure("model.tflite", copy="planned.h" if target == "tflm" else "model.tflite", target=target)
    assert m.same and m.difference == 0 and m.within_limit and m.copy and m.copy.within_limit
    if target == "tflm":
        assert 3 * 65536 < m.peak_bytes < 3 * 65536 + 4096 and m.copy.peak_bytes < m.peak_bytes
    with pytest.raises(memstat.GateError, match="the copy differs"):
        memstat.measure("model.tflite", copy=tflite_model("spoilt.tflite", "SUB"), target=target)


def test_the_command() -> None:
    onnx.save(lookup(), "a.onnx")
    onnx.save(lookup("Neg(found)"), "b.onnx")
    np.save("tokens.npy", np.array([[1, 2]]))
    done = command("measure", "a.onnx", "--input", "tokens=tokens.npy", "--copy", "b.onnx", "--format", "json")
    result = json.loads(done.stdout)
    assert done.returncode == 1 and "the copy differs" in done.stderr
    assert result["same"] is False and result["difference"] == 2 and result["dims"] == {"batch": 1, "seq": 2}

    done = command("measure", "model.onnx", "--format=json")
    assert done.returncode == 2 and json.loads(done.stdout)["error"]["flags"] == ["--dim=batch=1"]
    done = command("measure", "model.onnx", "--dim", "batch")
    assert done.returncode == 2 and "NAME=VALUE" in done.stderr and "Traceback" not in done.stderr
