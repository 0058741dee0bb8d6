"""Compare `memstat run` with onnxruntime on full-size models. See docs/running.md.

Usage: run_outputs.py DIR

Exports pretrained ResNet-50 and BERT-base into DIR, unless they are there.
Needs memstat on the path, onnxruntime, torch, timm and transformers.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

Feeds = dict[str, Any]


def export(path: Path, feeds: Feeds) -> None:
    import timm
    import torch
    import transformers

    class Positional(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")

        def forward(self, *inputs: Any) -> Any:
            return self.bert(**dict(zip(feeds, inputs, strict=True))).to_tuple()

    bert = "input_ids" in feeds
    model = Positional() if bert else timm.create_model("resnet50.a1_in1k", pretrained=True)
    axes = {0: "batch", 1: "seq"} if bert else {0: "batch"}
    torch.onnx.export(
        model.eval(),
        tuple(torch.from_numpy(x) for x in feeds.values()),
        str(path),
        input_names=list(feeds),
        output_names=["hidden", "pooled"] if bert else ["logits"],
        dynamic_axes=dict.fromkeys(feeds, axes),
        dynamo=False,
        opset_version=17,
    )


def compare(path: Path, feeds: Feeds) -> None:
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    want = dict(zip(names, session.run(None, feeds), strict=True))
    folder = path.parent
    command = ["memstat", "run", str(path), "--format", "json", "--output-dir", str(folder)]
    for name, x in feeds.items():
        np.save(folder / f"{name}.npy", x)
        command += ["--input", f"{name}={folder / name}.npy"]
    for flags in ([], ["--static"], ["--planner", "best"]):
        run = json.loads(subprocess.check_output(command + flags))
        error = max(np.abs(np.load(folder / f"{name}.npy") - x).max() for name, x in want.items())
        print(path.name, *flags, f"largest error {error:.1e}")
        for predicted, held in zip(run["predicted"], run["held"], strict=True):
            print(f"  {held['name']}: {predicted['bytes']} predicted, {held['bytes']} held")


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    mask = (np.arange(128, dtype=np.int64) < 100).astype(np.int64)[None]
    models: dict[str, Feeds] = {
        "resnet50.onnx": {"input": random.standard_normal((1, 3, 224, 224), dtype=np.float32)},
        "bert_base.onnx": {
            "input_ids": random.integers(1000, 20000, (1, 128)),
            "attention_mask": mask,
            "token_type_ids": mask * 0,
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, feeds in models.items():
        if not (folder / name).exists():
            export(folder / name, feeds)
        compare(folder / name, feeds)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
