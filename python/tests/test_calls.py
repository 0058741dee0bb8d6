import dataclasses
import html
import json
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from samples import command, lookup, onnx_model

import memstat

CASE: dict[str, Any] = {"target": "onnxruntime", "dims": {"batch": 8}}
FLAGS = ["--target=onnxruntime", "--dim=batch=8"]


@pytest.mark.parametrize(
    ("call", "files", "keywords", "flags"),
    [
        (
            "report",
            ["model.onnx"],
            {**CASE, "settings": {"arena": False}, "base": 2e8},
            [*FLAGS, "--set=arena=off", "--base=200MB"],
        ),
        ("report", ["model.onnx"], {"shapes": {"image": np.array([2, 3, 128, 128])}}, ["--shape=image=2x3x128x128"]),
        ("tune", ["model.onnx"], CASE, FLAGS),
        (
            "fit",
            ["model.onnx"],
            {"target": "openvino", "ram": "1GiB", "solve": "batch"},
            ["--target=openvino", "--ram=1GiB", "--solve=batch"],
        ),
        ("sweep", ["model.onnx"], {"dims": {"batch": range(2, 9, 2)}, "replay": True}, ["--dim=batch=2,4,6,8", "--replay"]),
        ("diff", ["model.onnx", "model.onnx"], CASE, FLAGS),
        (
            "shrink",
            ["model.onnx"],
            {**CASE, "output": "s.onnx", "max_extra_work": 25},
            [*FLAGS, "-os.onnx", "--max-extra-work=25%"],
        ),
    ],
)
def test_result_is_the_commands(call: str, files: list[str], keywords: dict[str, Any], flags: list[str]) -> None:
    result = getattr(memstat, call)(*files, **keywords)
    words = [*([] if call == "report" else [call]), *files, *flags]
    assert f"{result}\n" == command(*words).stdout
    assert result.json == json.loads(command(*words, "--format=json").stdout)
    frame = re.fullmatch(r'<iframe [^>]*srcdoc="([^"]*)"></iframe>', result._repr_html_())
    assert frame and html.unescape(frame[1]) == result.html and "<html" in result.html
    assert pickle.loads(pickle.dumps(result)) == result


def test_results_are_typed_and_frozen() -> None:
    report = memstat.report("model.onnx", **CASE)
    assert report.ram.limit_bytes == report.ram.bytes + sum(allowance.bytes for allowance in report.ram.allowances)
    assert report.peak and report.peak.live[0].bytes == 8 * 48 * 64 * 64 * 4
    assert next(tensor.shape for tensor in report.tensors if tensor.name == "image") == (8, 3, 128, 128)
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.target = "tflm"  # type: ignore[misc]


def test_every_field_is_a_key_that_the_command_writes() -> None:
    """An absent key leaves a default, so a field whose key was renamed would be silently empty."""
    source = "".join(path.read_text("utf-8") for path in (Path(__file__).parents[2] / "stats").glob("*.go"))
    keys = {*re.findall(r'json:"(\w+)', source), "json", "text", "html"}
    classes = [kind for kind in vars(memstat.results).values() if dataclasses.is_dataclass(kind)]
    assert {field.name for kind in classes for field in dataclasses.fields(kind)} <= keys


def test_a_model_is_a_path_or_bytes_or_a_proto() -> None:
    want = memstat.report("model.onnx", **CASE)
    for model in Path("model.onnx"), Path("model.onnx").read_bytes(), onnx.load("model.onnx"):
        assert str(memstat.report(model, **CASE)) == str(want)
    memstat.shrink(onnx.load("model.onnx"), "here.onnx", **CASE)
    assert Path("here.onnx").exists()


@pytest.mark.parametrize("name", ["-x.onnx", "tune", "a b;é.onnx"])
def test_a_name_is_never_a_flag_or_a_command(name: str) -> None:
    Path("model.onnx").rename(name)
    assert memstat.report(name, **CASE).file == name


def test_several_models_are_one_process() -> None:
    both = memstat.report(["model.onnx", lookup()], dims={"batch": 2, "seq": 5})
    assert [model.dims for model in both.models] == [{"batch": 2}, {"batch": 2, "seq": 5}]


def test_traffic_is_a_list_or_a_file() -> None:
    Path("log.csv").write_text("batch\n1\n5\n2\n")
    listed = memstat.report("model.onnx", traffic=[{"batch": 1}, {"batch": 5}, {"batch": 2}])
    assert listed.dims == {"batch": 5}
    assert listed.ram == memstat.report(Path("model.onnx").read_bytes(), traffic="log.csv").ram


@pytest.mark.parametrize(
    ("model", "given", "kind", "keyword"),
    [
        (lookup(), {"dims": {"batch": 3}}, "missing_sizes", "dims"),
        (onnx_model("(float[?, 4] x) => (float[?, 4] y) { y = Neg(x) }"), {}, "missing_sizes", "shapes"),
        ("model.onnx", {"dims": {"batch": 1}, "ram": "1GiB"}, "needs_target", "target"),
    ],
)
def test_an_error_carries_the_arguments_that_settle_it(model: Any, given: dict[str, Any], kind: str, keyword: str) -> None:
    with pytest.raises(memstat.Error, match=f"Try {keyword}=") as caught:
        memstat.report(model, **given)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.kind == kind and isinstance(error, memstat.SizeError) == (kind == "missing_sizes")
    assert memstat.report(model, **given | error.arguments).dims.items() >= given.get("dims", {}).items()


def test_an_answer_of_no_raises_with_the_result() -> None:
    with pytest.raises(memstat.GateError, match="over the RAM") as caught:
        memstat.report("model.onnx", ram="1MiB", **CASE)
    assert caught.value.kind == "no" and caught.value.result.ram.limit_bytes > 1 << 20
    with pytest.raises(memstat.GateError, match="over the RAM"):
        memstat.fit("model.onnx", target="onnxruntime", ram=1000, solve="batch")
    with pytest.raises(memstat.GateError, match="grew"):
        memstat.diff(memstat.report("model.onnx", **CASE), "model.onnx", dims={"batch": 16}, max_ram_growth="2%")
    with pytest.raises(memstat.GateError):
        memstat.shrink(lookup(), "copy.onnx", dims={"batch": 1, "seq": 1})
    assert not Path("copy.onnx").exists()


@pytest.mark.parametrize(
    ("model", "keywords", "kind", "message"),
    [
        ("absent.onnx", {}, memstat.Error, "absent.onnx"),
        (b"", {}, memstat.Error, "empty"),
        ([], {}, memstat.Error, "no model"),
        (object(), {}, TypeError, "not object"),
        ("model.onnx", {"dim": {"batch": 1}}, TypeError, "did you mean 'dims'"),
        ("model.onnx", {"dims": "batch=1"}, TypeError, "must be a dict"),
        ("model.onnx", {"dims": {"batch": 1.5}}, memstat.Error, "1.5"),
        ("model.onnx", {"target": "tensorrt"}, memstat.Error, "tensorrt"),
        ("model.onnx", {"traffic": [1, 2]}, TypeError, "list of dicts"),
    ],
)
def test_bad_input(model: Any, keywords: dict[str, Any], kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=message):
        memstat.report(model, **keywords)


def test_a_missing_program_says_what_to_do(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("MEMSTAT_PROGRAM", "absent")
    with pytest.raises(memstat.Error, match="install memstat with pip"):
        memstat.report("model.onnx")
