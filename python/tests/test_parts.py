"""The rules for made-up inputs and for comparing outputs, which need no runtime."""

from typing import Any

import numpy as np
import pytest

from memstat._measuring.compare import Comparison
from memstat._measuring.inputs import feeds_for
from memstat._measuring.workload import Input, Workload

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("vivid", [False, True])
def test_made_up_inputs_are_valid(vivid: bool) -> None:
    inputs = {
        "input_ids": (Input("input_ids", "int64", free=[0, 1], rows=5), [3, 900]),
        "attention_mask": (Input("attention_mask", "int64", free=[0, 1]), [3, 900]),
        "position_ids": (Input("position_ids", "int64", free=[0, 1]), [3, 900]),
        "input_lengths": (Input("input_lengths", "int64", free=[0]), [3]),
        "scales": (Input("scales", "float32"), [3]),
        "pixels": (Input("pixels", "int8"), [64, 64, 3]),
        "nothing": (Input("nothing", "float16"), [2, 0]),
        "scalar": (Input("scalar", "float32"), []),
    }
    model = Workload("", [x for x, _ in inputs.values()], shapes=[[shape for _, shape in inputs.values()]])
    for seed in range(6):
        got = {name: feed.array() for name, feed in feeds_for(model, 0, {}, seed, vivid=vivid).items()}
        assert {name: (a.dtype.name, list(a.shape)) for name, a in got.items()} == {
            n: (x.type, s) for n, (x, s) in inputs.items()
        }
        assert got["input_ids"].min() >= 0 and got["input_ids"].max() < 5 and (got["input_ids"][0] != got["input_ids"][1]).any()
        assert got["attention_mask"].sum(1).tolist() == ([900, 899, 898] if vivid else [900] * 3)
        assert (got["position_ids"] == np.arange(900)).all() and (got["input_lengths"] == 900).all()
        assert got["scales"].min() >= 0.5 and got["pixels"].min() < 0 < got["pixels"].max()


@pytest.mark.parametrize(
    ("want", "got", "same"),
    [
        ([1.0, 100.0], [1.005, 100.0], True),
        ([1.0, 100.0], [1.05, 100.0], False),
        ([1e-6, 2e-6], [1e-6, 3e-6], False),
        ([-1e9, 1.0], [-1e9, 2.0], False),
        ([NAN, INF, 0.0, 1.0], [NAN, INF, -0.0, 1.0], True),
        ([1.0, 2.0], [1.0, NAN], False),
        ([1.0, INF], [1.0, -INF], False),
        ([0.0, 0.0], [0.0, 1e-9], False),
        ([2**62, 1], [2**62 + 1, 1], False),
        ([1, 2], [1.0, 2.0], False),
        ([1.0], [[1.0]], False),
        ([True], [False], False),
        (["a"], ["b"], False),
    ],
)
def test_outputs_are_compared(want: Any, got: Any, same: bool) -> None:
    c = Comparison(None, half_precision=False, last_logits=False)
    c.add({"y": np.array(want)}, {"y": np.array(got)}, "a request", 0)
    assert (c.fault == "") == same


@pytest.mark.parametrize("last_logits", [False, True])
def test_last_logits_must_be_asked_for(last_logits: bool) -> None:
    logits = np.arange(24.0).reshape(2, 3, 4)
    c = Comparison(None, half_precision=False, last_logits=last_logits)
    c.add({"logits": logits, "maps": [{"a": 1.0}]}, {"logits": logits[:, -1:], "maps": [{"a": 1.0}]}, "a request", 0)
    assert c.fault == "" if last_logits else "--last-logits" in c.fault
