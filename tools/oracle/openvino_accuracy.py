"""Measure the openvino target against OpenVINO's CPU plugin. See docs/accuracy.md.

export DIR                  write the test models, with random weights, into DIR
fill MODEL.onnx             write random weights for a model whose external data is missing
graph MODEL [NAME=1x3x8]... compare `memstat --static` with the plugin's execution graph
resident MODEL [--static] [NAME=1x3x8]...
                            compare total_bytes with the growth of this process

Needs memstat on the path, Linux, onnx and openvino; export also needs torch, torchvision and transformers.
"""

import fnmatch
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import openvino as ov
import openvino.opset13 as op

CONFIG = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
MIB = 1 << 20


def export_torch(folder: Path) -> None:
    import torch
    import torchvision.models as vision
    import transformers as hf

    class FirstOutput(torch.nn.Module):
        def __init__(self, model: Any) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: Any) -> Any:
            return self.model(**dict(zip([self.model.main_input_name, "attention_mask"], inputs, strict=False)))[0]

    torch.set_num_threads(1)
    image = (torch.randn(1, 3, 224, 224),)
    text = (torch.randint(0, 1000, (1, 128)), torch.ones(1, 128, dtype=torch.long))
    small: dict[str, Any] = {"num_hidden_layers": 3, "vocab_size": 2000, "use_cache": False}
    llama = hf.LlamaConfig(hidden_size=512, intermediate_size=1408, num_attention_heads=8, num_key_value_heads=2, **small)
    vit = hf.ViTConfig(hidden_size=384, intermediate_size=1536, num_attention_heads=6, **small)
    models: dict[str, tuple[Callable[[], Any], tuple[Any, ...]]] = {
        "convnext_tiny": (vision.convnext_tiny, image),
        "densenet121": (vision.densenet121, image),
        "efficientnet_b0_fp16": (vision.efficientnet_b0, image),
        "googlenet": (lambda: vision.googlenet(aux_logits=False, init_weights=False), image),
        "shufflenet_v2": (vision.shufflenet_v2_x1_0, image),
        "squeezenet": (vision.squeezenet1_1, image),
        "distilbert": (lambda: FirstOutput(hf.DistilBertModel(hf.DistilBertConfig(**small))), text),
        "gpt2": (lambda: FirstOutput(hf.GPT2LMHeadModel(hf.GPT2Config(**small))), text),
        "llama_fp16": (lambda: FirstOutput(hf.LlamaForCausalLM(llama)), text),
        "vit_fp16": (lambda: FirstOutput(hf.ViTModel(vit)), image),
    }
    for name, (build, inputs) in models.items():
        model = build().eval()
        for p in model.parameters():  # or the plugin would drop the gains of 1 and the biases of 0
            p.data += 0.05 * torch.randn_like(p) * (p.dim() == 1)
        converted = ov.convert_model(torch.export.export(model, inputs), input=[list(x.shape) for x in inputs])
        ov.save_model(converted, folder / f"{name}.xml", compress_to_fp16=name.endswith("fp16"))


def decoder(weights: str, layers: int = 2, heads: int = 32, width: int = 4096, inner: int = 11008) -> ov.Model:
    """Layers as wide as a 7B Llama's, with the KV cache as state."""
    rng = np.random.default_rng(0)
    real = np.float16 if weights == "float16" else np.float32
    x = first = op.parameter([-1, -1, width], real, name="x")
    beam = op.parameter([-1], np.int32, name="beam_idx")
    sinks = []

    def linear(x: Any, rows: int, columns: int) -> Any:
        if weights == "int4":
            groups = [rows, columns // 128]
            packed = ov.Tensor(ov.Type.u4, ov.Shape([*groups, 128]))
            packed.data[:] = rng.integers(0, 256, packed.data.shape, np.uint8)
            centred = op.subtract(op.convert(op.constant(packed), np.float16), op.convert(op.constant(8, ov.Type.u4), np.float16))
            scaled = op.multiply(centred, (rng.random([*groups, 1]) / 100).astype(np.float16))
            w = op.convert(op.reshape(scaled, [rows, columns], False), real)
        else:
            w = op.constant((rng.random([rows, columns], np.float32) / 100).astype(real))
        return op.matmul(x, w, False, True)

    def split_heads(x: Any) -> Any:
        return op.transpose(op.reshape(linear(x, width, width), [0, 0, heads, width // heads], True), [0, 2, 1, 3])

    def cached(name: str, new: Any) -> Any:
        info = ov.op.util.VariableInfo()
        info.data_shape, info.data_type, info.variable_id = ov.PartialShape([-1, heads, -1, width // heads]), ov.Type(real), name
        variable = ov.op.util.Variable(info)
        empty = op.constant(np.zeros([1, heads, 0, width // heads], real))
        present = op.concat([op.gather(op.read_value(empty, variable), beam, 0), new], 2)
        sinks.append(op.assign(present, variable))
        return present

    for i in range(layers):
        k, v = (cached(f"past_key_values.{i}.{role}", split_heads(x)) for role in ("key", "value"))
        mixed = op.scaled_dot_product_attention(split_heads(x), k, v, causal=True)
        x = op.add(x, linear(op.reshape(op.transpose(mixed, [0, 2, 1, 3]), [0, 0, width], True), width, width))
        x = op.add(x, linear(op.multiply(op.swish(linear(x, inner, width), real(1)), linear(x, inner, width)), width, inner))
    return ov.Model([op.result(x)], sinks, [first, beam])


def export(folder: Path) -> None:
    for name, weights in {"decoder_float16": "float16", "decoder_fp16": "float32", "decoder_int4": "int4"}.items():
        ov.save_model(decoder(weights), folder / f"{name}.xml", compress_to_fp16=weights == "float32")
    export_torch(folder)


def fill(path: Path) -> None:
    rng = np.random.default_rng(0)
    with path.with_suffix(".onnx.data").open("xb") as file:
        for tensor in onnx.load(path, load_external_data=False).graph.initializer:
            if place := {entry.key: entry.value for entry in tensor.external_data}:
                dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
                numbers = rng.random(int(place["length"]) // dtype.itemsize, np.float32)
                file.seek(int(place.get("offset", 0)))
                file.write((numbers / 50 if dtype.kind == "f" else numbers * 100).astype(dtype).tobytes())


def memstat(model: str, shapes: list[str], *flags: str) -> Any:
    command = ["memstat", model, "--format=json", *flags, *(f"--shape={s}" for s in shapes)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def compile_model(path: str, shapes: list[str], static: bool) -> tuple[ov.CompiledModel, list[list[int]]]:
    def shape(port: Any) -> list[int]:
        for pattern, sizes in (s.rsplit("=", 1) for s in reversed(shapes)):
            if fnmatch.filter(port.get_names(), pattern):
                return [int(n) for n in sizes.split("x")]
        return list(port.shape)

    core = ov.Core()
    model = core.read_model(path)
    sizes = [shape(port) for port in model.inputs]
    if static:
        model.reshape(dict(enumerate(sizes)))
    return core.compile_model(model, "CPU", CONFIG), sizes


def compare_graph(path: str, shapes: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ov.serialize(compile_model(path, shapes, True)[0].get_runtime_model(), f"{folder}/exec.xml")
        reports = memstat(path, shapes, "--static"), memstat(f"{folder}/exec.xml", [])
    cells = [Path(path).name]
    for group, key in ("nodes", "compiled"), ("activations", "lower_bound_bytes"):
        ours, real = (r[group][key] for r in reports)
        cells += [f"{ours:,}", f"{real:,}", f"{ours / real - 1:+.0%}"]
    print("|", " | ".join(cells), "|")


def resident() -> dict[str, int]:
    """Resident bytes: of mapped weights files, of other files, and of no file."""
    totals, kind = {"weights": 0, "code": 0, "anonymous": 0}, ""
    for words in map(str.split, Path("/proc/self/smaps").read_text().splitlines()):
        if not words[0].endswith(":"):
            kind = "weights" if words[-1].endswith((".bin", ".data")) else "code" if words[-1].startswith("/") else "anonymous"
        elif words[0] == "Rss:":
            totals[kind] += int(words[1]) << 10
    return totals


def compare_resident(path: str, shapes: list[str], static: bool) -> None:
    report = memstat(path, shapes, *["--static"] * static)
    before = resident()
    compiled, sizes = compile_model(path, shapes, static)
    request = compiled.create_infer_request()
    for i, port in enumerate(compiled.inputs):
        tensor = request.get_input_tensor(i)
        tensor.shape = sizes[i]
        tensor.data[...] = "mask" in port.any_name
    request.start_async()
    request.wait()
    grown = {kind: size - before[kind] for kind, size in resident().items()}
    total, growth = report["total_bytes"], sum(grown.values())
    originals = min(grown["weights"], sum(extra["bytes"] for extra in report.get("extras") or []))
    cells = total, growth, originals, grown["code"], growth - total - originals - grown["code"]
    print("|", Path(path).name, "|", " | ".join(f"{n / MIB:,.0f}" for n in cells), "|")


def main() -> None:
    match sys.argv[1:]:
        case ["export", folder]:
            export(Path(folder))
        case ["fill", path]:
            fill(Path(path))
        case ["graph", path, *shapes]:
            compare_graph(path, shapes)
        case ["resident", path, *rest]:
            compare_resident(path, [s for s in rest if s != "--static"], "--static" in rest)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
