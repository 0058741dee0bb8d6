"""Compare every tensor that memstat infers with a real run. See docs/targets/plain.md.

Usage: shapes.py DIR [NAME...]

Exports each architecture with random weights into DIR, as ONNX and as OpenVINO IR, unless it is there.
Needs memstat on the path, onnx, onnxruntime, onnxscript, openvino, timm, torch, torchvision and transformers.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import onnx
import onnxruntime
import openvino as ov
import timm
import torch
import torchvision.models as vision
import transformers as hf

Feeds = dict[str, Any]
Seen = dict[str, tuple[str, list[int]]]  # by tensor id: type and shape

IMAGE = {"x": torch.randn(2, 3, 224, 224)}
PIXELS = {"pixel_values": IMAGE["x"]}
IDS = torch.randint(5, 90, (2, 24))
TEXT = {"input_ids": IDS, "attention_mask": torch.ones_like(IDS)}
SOUND = {"input_values": torch.randn(2, 8000)}
SMALL = {"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 4, "intermediate_size": 96}
LLM = SMALL | {"num_key_value_heads": 2, "vocab_size": 100, "pad_token_id": 0, "use_cache": False}


def transformer(kind: str, **config: Any) -> Callable[[], Any]:
    return lambda: hf.AutoModel.from_config(hf.AutoConfig.for_model(kind, **config))


MODELS: dict[str, tuple[Callable[[], Any], Feeds]] = {
    "maxvit": (lambda: timm.create_model("maxvit_pico_rw_256", img_size=224), IMAGE),
    "levit": (lambda: timm.create_model("levit_128s"), IMAGE),
    "xcit": (lambda: timm.create_model("xcit_nano_12_p16_224"), IMAGE),
    "r2plus1d": (vision.video.r2plus1d_18, {"x": torch.randn(2, 3, 4, 48, 48)}),
    "raft": (vision.optical_flow.raft_small, {name: torch.randn(2, 3, 128, 128) for name in ("image1", "image2")}),
    "fcos": (lambda: vision.detection.fcos_resnet50_fpn(weights_backbone=None, min_size=224), {"images": IMAGE["x"][:1]}),
    "segformer": (transformer("segformer"), PIXELS),
    "swinv2": (transformer("swinv2", depths=[2, 2], num_heads=[3, 6]), PIXELS),
    "yolos": (transformer("yolos", **SMALL), PIXELS),
    "wavlm": (transformer("wavlm", **SMALL), SOUND),
    "wav2vec2_conformer": (transformer("wav2vec2-conformer", **SMALL), SOUND),
    "deberta_v2": (transformer("deberta-v2", relative_attention=True, pos_att_type=["p2c", "c2p"], **SMALL), TEXT),
    "longformer": (transformer("longformer", attention_window=8, **SMALL), TEXT),
    "mamba": (transformer("mamba", **LLM), {"input_ids": IDS[:, :6]}),
    "gemma3": (transformer("gemma3_text", head_dim=16, sliding_window=8, **LLM), TEXT),
    "bloom": (transformer("bloom", vocab_size=100, use_cache=False), TEXT),
}


class Positional(torch.nn.Module):
    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Any) -> Any:
        out = self.model(**dict(zip(self.names, inputs, strict=True)))
        return out if torch.is_tensor(out) else out[0]


def export(path: Path, build: Callable[[], Any], feeds: Feeds) -> None:
    model, inputs, names = Positional(build(), list(feeds)).eval(), tuple(feeds.values()), list(feeds)
    free = (tuple(dict.fromkeys(range(x.dim()), torch.export.Dim.AUTO) for x in inputs),)
    if path.name.endswith("dynamo.xml"):
        ov.save_model(ov.convert_model(torch.export.export(model, inputs)), path)
    elif path.suffix == ".xml":
        ov.save_model(ov.convert_model(path.with_suffix(".onnx")), path)
    elif path.stem.endswith("dynamo"):
        torch.onnx.export(model, inputs, path, input_names=names, dynamic_shapes=free, verbose=False)
    else:
        axes = {name: {0: "batch"} for name in names}
        torch.onnx.export(model, inputs, path, input_names=names, dynamic_axes=axes, dynamo=False, opset_version=18)


def run_onnx(path: Path, inputs: list[Any]) -> tuple[list[str], Seen]:
    """Also takes the declared shapes out of the file, so that memstat cannot lean on them."""
    model = onnx.load(path)
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.ClearField("type")
    onnx.save(model, path)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for node in model.graph.node for name in node.output if name)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in session.get_inputs()]
    results = zip(model.graph.output, session.run(None, dict(zip(names, inputs, strict=False))), strict=True)
    return names, {port.name: (x.dtype.name, list(x.shape)) for port, x in results if hasattr(x, "dtype")}


def run_ir(path: Path, inputs: list[Any]) -> tuple[list[str], Seen]:
    model = ov.Core().read_model(path)
    varying, ports = set(), {}
    for node in model.get_ordered_ops():
        kind, name = node.get_type_name(), node.get_friendly_name()
        if kind == "Parameter" or any(v.get_node().get_friendly_name() in varying for v in node.input_values()):
            varying.add(name)
            if kind != "Result" and node.get_output_size() == 1:
                ports[name] = node.output(0)
    layers = {e.get("name"): e for e in ElementTree.parse(path).findall("layers/layer")}
    request = ov.compile_model(ov.Model(list(ports.values()), model.get_parameters()), "CPU").create_infer_request()
    results = zip(ports, request.infer(inputs).to_tuple(), strict=True)
    keys = {name: f"{layers[name].get('id')}:{layers[name].findall('output/port')[0].get('id')}" for name in ports}
    names = [keys[p.get_friendly_name()] for p in model.get_parameters()]
    return names, {keys[name]: (x.dtype.name, list(x.shape)) for name, x in results}


def compare(path: Path, names: list[str], seen: Seen) -> str:
    shapes = [f"--shape={name}={'x'.join(map(str, seen[name][1]))}" for name in names]
    command = ["memstat", "tensors", str(path), "--target=plain", "--format=json", *shapes]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        return "REFUSED " + done.stderr
    ours = {t["id"]: t for t in json.loads(done.stdout)["tensors"]}
    bounds = 0
    for key, (dtype, shape) in seen.items():
        t = ours[key]
        fits = len(shape) == len(t["shape"]) and all(a <= b for a, b in zip(shape, t["shape"], strict=True))
        if t["dtype"] != dtype or not fits or (t["exact"] and t["shape"] != shape):
            return f"WRONG {t}, really {dtype}{shape}"
        bounds += not t["exact"]
    return f"right: {len(seen)} tensors, {bounds} of them bounds"


def main(folder: Path, wanted: list[str]) -> None:
    for name in wanted or MODELS:
        build, feeds = MODELS[name]
        inputs = [x.numpy() for x in feeds.values()]
        for path in (folder / f"{name}{ending}" for ending in (".onnx", "_dynamo.onnx", ".xml", "_dynamo.xml")):
            try:
                if not path.exists():
                    export(path, build, feeds)
                names, seen = (run_ir if path.suffix == ".xml" else run_onnx)(path, inputs)
            except Exception as error:  # noqa: BLE001 - an exporter can fail in any way
                print(path.name, "not exported or run:", repr(error)[:200], flush=True)
                continue
            seen |= {key: (x.dtype.name, list(x.shape)) for key, x in zip(names, inputs, strict=False)}
            print(path.name, compare(path, names, seen), flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
