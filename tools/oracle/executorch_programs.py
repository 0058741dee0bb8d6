"""Export programs as people do for phones, with random weights, for record_executorch.py to measure.

Usage: executorch_programs.py FOLDER [NAME...]

It needs torch, torchvision, transformers and executorch, and writes FOLDER/NAME.pte.
memstat's constants are fitted to none of the programs in HELD_OUT. To run the Llama, preload the wheel's
libcustom_ops_aot_lib.so, and the Python library that it needs.
"""

import itertools
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnn
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from torch import Tensor, nn
from torch.export import Dim, export
from torch.nn import functional
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchvision import models


class Block(nn.Module):
    """A decoder's block, which keeps its keys and values if it is given a context."""

    def __init__(self, width: int, context: int = 0) -> None:
        super().__init__()
        self.heads = width // 64
        self.norm = nn.RMSNorm(width)
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 6 * width, bias=False)
        self.down = nn.Linear(3 * width, width, bias=False)
        self.register_buffer("keys", torch.zeros(1, self.heads, context, 64))
        self.register_buffer("values", torch.zeros(1, self.heads, context, 64))

    def forward(self, x: Tensor, position: Tensor | None = None) -> Tensor:
        q, k, v = (t.unflatten(2, (self.heads, 64)).transpose(1, 2) for t in self.project(self.norm(x)).chunk(3, -1))
        if position is not None:
            self.keys[:, :, position] = k
            self.values[:, :, position] = v
            k, v = self.keys, self.values
        scores = torch.softmax(q @ k.transpose(2, 3) / 8, -1)
        x = x + self.out((scores @ v).transpose(1, 2).flatten(2))
        gate, up = self.up(self.norm(x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)


class Decoder(nn.Module):
    def __init__(self, width: int, layers: int, context: int, words: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.blocks = nn.ModuleList(Block(width, context) for _ in range(layers))
        self.head = nn.Linear(width, words, bias=False)

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x, position)
        return self.head(x[:, -1])


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = convolutions(3, 16, 16)
        self.second = convolutions(16, 32, 32)
        self.third = convolutions(32, 64, 64)
        self.up = nn.ConvTranspose2d(64, 32, 2, stride=2)
        self.fourth = convolutions(64, 32, 16)
        self.last = convolutions(32, 16, 2)

    def forward(self, x: Tensor) -> Tensor:
        full = self.first(x)
        half = self.second(functional.max_pool2d(full, 2))
        half = self.fourth(torch.cat([half, self.up(self.third(functional.max_pool2d(half, 2)))], 1))
        return self.last(torch.cat([full, functional.interpolate(half, scale_factor=2, mode="bilinear")], 1))


class Speech(nn.Module):
    """Convolutions over time, and then attention."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv1d(80, 256, 3, 1, 1), nn.GELU(), nn.Conv1d(256, 256, 3, 2, 1), nn.GELU())
        self.layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True, activation="gelu")

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(self.stem(x).transpose(1, 2))


class Ranker(nn.Module):
    """It scores a catalogue, and returns the best items."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(20_000, 48)
        self.score = nn.Sequential(nn.Linear(48, 96), nn.ReLU(), nn.Linear(96, 60_000))

    def forward(self, history: Tensor) -> tuple[Tensor, Tensor]:
        return tuple(self.score(self.embed(history).mean(1)).topk(10))


class Sentence(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = transformers.BertConfig(
            vocab_size=8000, hidden_size=256, num_hidden_layers=2, num_attention_heads=4, intermediate_size=1024
        )
        self.bert = transformers.BertModel(config)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.bert(tokens).last_hidden_state


class Pyramid(nn.Module):
    """Most of XNNPACK's operators on images, with few weights."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3)
        self.depthwise = nn.Conv2d(8, 8, 5, padding=2, groups=8)
        self.up = nn.ConvTranspose2d(8, 8, 4, 2, 1)
        self.last = nn.Conv2d(24, 4, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(functional.pad(x, (1, 1, 1, 1))).relu()
        small = functional.max_pool2d(self.depthwise(x), 2) + functional.avg_pool2d(x, 2)
        resized = functional.interpolate(small, scale_factor=2, mode="bilinear")
        y = self.last(torch.cat([x * x.mean((2, 3), keepdim=True), self.up(small), resized], 1))
        return functional.hardswish(y[:, :, 8:])


def narrow() -> nn.Module:
    return nn.Sequential(nn.Linear(32, 128), nn.GELU(), nn.Linear(128, 32))


def convolutions(*channels: int) -> nn.Sequential:
    pairs = itertools.pairwise(channels)
    return nn.Sequential(*(nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.ReLU()) for a, b in pairs))


def keywords() -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(1, 172, (10, 4), 2, (5, 1)), nn.ReLU()]
    for _ in range(4):
        layers += [nn.Conv2d(172, 172, 3, padding=1, groups=172), nn.ReLU(), nn.Conv2d(172, 172, 1), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(172, 12))


def generator() -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (256, 128, 64, 32):
        layers += [nn.ConvTranspose2d(channels, channels // 2, 4, 2, 1), nn.LeakyReLU()]
    return nn.Sequential(*layers, nn.Conv2d(16, 3, 7, padding=3), nn.Tanh())


def upscaler() -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 48, 5, padding=2), nn.PReLU(48), convolutions(48, 24, 12), nn.PixelShuffle(2))


def convnext() -> nn.Module:
    stages = [(48, 96), (96, 192), (192, None)]
    return models.ConvNeXt([models.convnext.CNBlockConfig(width, following, 1) for width, following in stages])


def llama() -> Any:
    """Return a small Llama as export_llm writes it, with ExecuTorch's own kernels for attention and the cache."""
    from executorch.examples.models.llama.export_llama_lib import _export_llama
    from executorch.extension.llm.export.config.llm_config import LlmConfig

    config = LlmConfig()
    config.model.use_kv_cache = config.model.use_sdpa_with_kv_cache = True
    config.export.max_seq_length = config.export.max_context_length = 256
    config.quantization.qmode = "8da4w"
    config.quantization.group_size = 32
    config.quantization.embedding_quantize = "8,0"
    config.backend.xnnpack.enabled = config.backend.xnnpack.extended_ops = True
    sizes = {"dim": 512, "n_heads": 8, "n_kv_heads": 4, "n_layers": 4, "multiple_of": 64, "vocab_size": 32_000}
    with tempfile.TemporaryDirectory() as folder:
        config.export.output_dir = folder
        config.base.params = f"{folder}/params.json"
        Path(config.base.params).write_text(json.dumps(sizes))
        return _export_llama(config).export_program


def image(side: int) -> Tensor:
    return torch.randn(1, 3, side, side)


def int8(model: nn.Module, x: Tensor, dynamic: bool = False) -> Any:
    config = xnn.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=dynamic)
    prepared = prepare_pt2e(export(model.eval(), (x,)).module(), xnn.XNNPACKQuantizer().set_global(config))
    prepared(x)
    return export(convert_pt2e(prepared), (x,))


def int4(model: nn.Module, group: int) -> nn.Module:
    quantize_(model, Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=PerGroup(group)))
    return model


def floats(model: nn.Module, x: Tensor, **options: Any) -> Any:
    return export(model.eval(), (x,), **options)


def tokens(model: nn.Module, count: int) -> Any:
    return export(model.eval(), (torch.arange(count)[None], torch.arange(count)))


def prefill_and_decode(model: nn.Module) -> dict[str, Any]:
    return {"prefill": tokens(model, 64), "decode": tokens(model, 1)}


def lower(methods: Any, delegated: bool = True, **config: Any) -> Any:
    edge = to_edge_transform_and_lower(methods, partitioner=[XnnpackPartitioner()] if delegated else None)
    return edge.to_executorch(ExecutorchBackendConfig(**config))


def with_weights_apart(program: Any) -> Any:
    from executorch.exir.passes.external_constants_pass import delegate_external_constants_pass_unlifted

    module = program.module()
    delegate_external_constants_pass_unlifted(module, lambda _: "weights")
    return lower(export(module, program.example_inputs[0]), external_constants=lambda _: "weights")


UNPLANNED = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)

FITTED: dict[str, Callable[[], Any]] = {
    "mobilenet_v3": lambda: lower(floats(models.mobilenet_v3_small(), image(224))),
    "unet": lambda: lower(floats(UNet(), image(192))),
    "keywords_int8": lambda: lower(int8(keywords(), torch.randn(1, 1, 98, 40))),
    "encoder_dynamic_int8": lambda: lower(int8(Block(512), torch.randn(1, 256, 512), dynamic=True)),
    "decoder_int4": lambda: lower(tokens(int4(Decoder(384, 2, 512, 8000), 32), 1)),
    "block_dynamic": lambda: lower(
        floats(Block(256), torch.randn(1, 40, 256), dynamic_shapes=[{1: Dim("tokens", min=2, max=512)}])
    ),
    "filter_dynamic": lambda: lower(
        floats(convolutions(3, 32, 64, 8), image(64), dynamic_shapes=[{2: Dim("height", min=8, max=512)}])
    ),
    "block_portable": lambda: lower(floats(Block(512), torch.randn(1, 256, 512)), delegated=False),
    "resnet10": lambda: lower(floats(models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1]), image(224))),
    "two_decoders": lambda: lower(prefill_and_decode(Decoder(256, 2, 128, 4000))),
    "squeezenet_batches": lambda: lower(
        floats(models.squeezenet1_0(), torch.randn(2, 3, 160, 160), dynamic_shapes=[{0: Dim("batch", min=1, max=8)}])
    ),
    "generator": lambda: lower(floats(generator(), torch.randn(1, 256, 16, 16))),
    "keywords_portable": lambda: lower(floats(keywords(), torch.randn(1, 1, 49, 10)), delegated=False),
}

HELD_OUT: dict[str, Callable[[], Any]] = {
    "squeezenet": lambda: lower(floats(models.squeezenet1_1(), image(224))),
    "shufflenet": lambda: lower(floats(models.shufflenet_v2_x0_5(), image(224))),
    "resnet18_int8": lambda: lower(int8(models.resnet18(), image(224))),
    "resnet18_ptd": lambda: with_weights_apart(floats(models.resnet18(), image(160))),
    "vit_half": lambda: lower(floats(models.VisionTransformer(224, 16, 2, 6, 384, 1536).half(), image(224).half())),
    "bert_dynamic": lambda: lower(
        floats(Sentence(), torch.arange(384)[None], dynamic_shapes=[{1: Dim("tokens", min=2, max=384)}])
    ),
    "mobilenet_v2_int8": lambda: lower(int8(models.mobilenet_v2(), image(224))),
    "efficientnet": lambda: lower(floats(models.efficientnet_b0(), image(224))),
    "lraspp": lambda: lower(floats(models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None), image(320))),
    "speech": lambda: lower(floats(Speech(), torch.randn(1, 80, 1000))),
    "ranker_dynamic_int8": lambda: lower(int8(Ranker(), torch.arange(80).reshape(4, 20), dynamic=True)),
    "regnet_batches": lambda: lower(
        floats(models.regnet_y_400mf(), torch.randn(2, 3, 128, 128), dynamic_shapes=[{0: Dim("batch", min=1, max=4)}])
    ),
    "convnext": lambda: lower(floats(convnext(), image(224))),
    "llama_int4": llama,
    "upscaler_unplanned": lambda: lower(floats(upscaler(), image(320)), memory_planning_pass=UNPLANNED),
    "prefill_decode_int4": lambda: lower(prefill_and_decode(int4(Decoder(512, 2, 256, 16000), 128))),
}

# These are small enough for the tests to keep.
SAMPLES: dict[str, Callable[[], Any]] = {
    "pyramid": lambda: lower(floats(Pyramid(), image(384))),
    "pyramid-int8": lambda: lower(int8(Pyramid(), image(384))),
    "narrow-int8": lambda: lower(int8(narrow(), torch.randn(32768, 32), dynamic=True)),
    "narrow-int4": lambda: lower(floats(int4(narrow(), 32), torch.randn(32768, 32))),
}


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    programs = FITTED | HELD_OUT | SAMPLES
    for name in sys.argv[2:] or programs:
        torch.manual_seed(0)
        with torch.no_grad():
            program = programs[name]()
        (folder / f"{name}.pte").write_bytes(program.buffer)
        program.write_tensor_data_to_file(str(folder))
        if (folder / "weights.ptd").exists():
            (folder / "weights.ptd").rename(folder / f"{name}.ptd")


if __name__ == "__main__":
    main()
