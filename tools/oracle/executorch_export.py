"""Export small models with random weights, to try memstat's ExecuTorch plans on.

Usage: executorch_export.py FOLDER [NAME...]

It needs torch and executorch, and writes FOLDER/NAME.pte. Between them the models have
unnamed and shared state, branches, loops, dynamic shapes, in-place operators and delegates.
The seeded ones have several methods, whose inputs and state lie wherever chance has put them.
"""

import functools
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import Tensor, nn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.nn import functional

WIDTH = 16


class Layers(nn.Module):
    """The layers and the state that the models below use in different ways."""

    def __init__(self) -> None:
        super().__init__()
        self.up = nn.Linear(WIDTH, 3 * WIDTH)
        self.down = nn.Linear(3 * WIDTH, WIDTH)

    def mix(self, x: Tensor) -> Tensor:
        return self.down(functional.gelu(self.up(x)))


class Recurrent(Layers):
    """A gated cell with a hidden state and a sliding window."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("hidden", torch.zeros(4, WIDTH))
        self.register_buffer("window", torch.zeros(12, WIDTH))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        reset, update, new = (self.up(x) + self.up(self.hidden)).chunk(3, dim=1)
        gate = torch.sigmoid(update)
        hidden = (1 - gate) * torch.tanh(new * torch.sigmoid(reset)) - gate * self.hidden
        window = torch.cat([self.window[4:], hidden])
        self.hidden.copy_(hidden)
        self.window.copy_(window)
        scores = torch.softmax(self.mix(window) @ hidden.T, dim=0)
        return scores.reshape(-1), self.mix(hidden - x)


class Branches(Layers):
    """A branch within a branch, whose result is added to state."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(8, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        def wide(y: Tensor) -> Tensor:
            return torch.cat([y, y * 2, -y]).relu().reshape(3, 8, WIDTH).sum(0)

        def nested(y: Tensor) -> Tensor:
            z = torch.sigmoid(y) - y
            return torch.cond(z.mean() > 0.4, wide, lambda w: torch.tanh(w * 3) / 2, (z,)) + z

        y = self.mix(x)
        chosen = torch.cond(x.sum() > 0, nested, lambda w: wide(w).neg(), (y,))
        self.total.add_(chosen)
        return self.mix(self.total) - y


class Loops(Layers):
    """A scan with a carry, and then a map with a branch inside."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        def step(carry: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
            new = torch.tanh(carry * 0.5 + row)
            return new, torch.sigmoid(new) - row

        def each(row: Tensor, bias: Tensor) -> Tensor:
            return torch.cond(row.sum() > 8, lambda r: r.relu() * 2, lambda r: torch.tanh(r) - 1, (row + bias,))

        y = self.mix(x)
        carry, rows = scan(step, y.mean(0), y)
        return self.mix(map_rows(each, rows, carry) + y), carry * 2


class Attention(Layers):
    """Two blocks of attention with side branches, which leave room for another order."""

    def forward(self, x: Tensor) -> Tensor:
        for _ in range(2):
            side = torch.sigmoid(self.up(x))
            query, key, value = self.up(functional.layer_norm(x, (WIDTH,))).chunk(3, dim=-1)
            scores = torch.softmax(query @ key.transpose(1, 2) / 4, dim=-1)
            x = x + scores @ value - self.down(side)
            x = torch.where(x > 0, x, x * torch.rsqrt(x * x + 1)).clamp(-3, 3)
        return x.reshape(-1, 4)


class Cache(Layers):
    """A cache that is written by index."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(32, WIDTH))

    def forward(self, x: Tensor, position: Tensor) -> Tensor:
        self.keys[position] = self.mix(x)
        return self.mix(torch.softmax(x @ self.keys.T, dim=-1) @ self.keys) + x


class Peek(Cache):
    """A second method that only reads the cache."""

    def forward(self, x: Tensor, position: Tensor) -> Tensor:
        return self.mix(self.keys * 2).relu()[position] - x


class Inception(nn.Module):
    """Parallel convolutions with batch norms."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.arms = nn.ModuleList(
            nn.Sequential(nn.Conv2d(8, wide, 1), nn.BatchNorm2d(wide), nn.ReLU6(), nn.Conv2d(wide, 4, 3, padding=1))
            for wide in (6, 20, 11)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.stem(x).relu()
        pooled = functional.max_pool2d(x, 2)
        y = torch.cat([arm(x) for arm in self.arms], dim=1)
        return torch.cumsum(y, 1).flatten(1), self.arms[1](pooled).mean((2, 3))


class Elementwise(nn.Module):
    """Each kernel that may work in place, in several types, and on either side of a broadcast."""

    def forward(self, x: Tensor) -> list[Tensor]:
        results = []
        for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int32, torch.int64):
            y = (x * 9).to(dtype)
            for other in (y[0].abs() + 1, y[:, :1].abs() + 1, y[:1, :1].abs() + 1, y.abs() + 1):
                y = other - torch.sub(other + y * other, other, alpha=2)
                y = torch.where(y > 1, torch.div(y, other, rounding_mode="floor"), other).neg().clamp(-20, 20)
                if dtype.is_floating_point:
                    y = other / (torch.rsqrt(functional.hardtanh(functional.gelu(y), 0.1, 6)) / other)
                    y = torch.softmax(torch.softmax(y, 0).tanh() * 9, 1).sigmoid() * 9
                y = (other * y).relu()
            results.append(y)
        return results


class Seeded(nn.Module):
    """A random network of two inputs, with outputs like them, and perhaps with state."""

    def __init__(self, seed: int, width: int, stateful: bool) -> None:
        super().__init__()
        self.seed = seed
        self.stateful = stateful
        self.up = nn.Linear(width, width * (1 + seed % 4) + 1)
        self.down = nn.Linear(self.up.out_features, width)
        self.register_buffer("total", torch.zeros(1, width))

    def forward(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        chance = random.Random(self.seed)
        steps: list[Callable[[Tensor, Tensor], Tensor]] = [
            torch.add,
            torch.mul,
            lambda a, _: torch.sigmoid(a),
            lambda a, b: torch.tanh(a) - b,
            lambda a, _: self.down(self.up(a).relu()),
        ]
        ready = [x, y, x + y]
        for _ in range(chance.randint(0, 6)):
            ready.append(chance.choice(steps)(ready[-1], chance.choice(ready)))
        if self.stateful:
            self.total.add_(ready[-1].mean(0, keepdim=True))
            ready.append(ready[-1] * self.total)
        return torch.tanh(ready[-1]), torch.sigmoid(chance.choice(ready))


def seeded(seed: int) -> bytes:
    chance = random.Random(seed)
    methods = {}
    for name in ["first", "second", "third"][: chance.randint(1, 3)]:
        rows, width = chance.choice([2, 5, 16]), chance.choice([3, 8, 20])
        model = Seeded(chance.getrandbits(16), width, stateful=chance.random() < 0.5)
        shapes = [{0: torch.export.Dim("rows", min=1, max=rows)}] * 2 if seed % 3 == 0 and rows > 2 else None
        inputs = (torch.randn(rows, width), torch.randn(rows, width))
        methods[name] = torch.export.export(model.eval(), inputs, dynamic_shapes=shapes)
    planner = MemoryPlanningPass(alignment=chance.choice([16, 16, 64, 128]))
    return lower(methods, delegated=seed % 5 == 4, memory_planning_pass=planner)


def lower(methods: dict[str, Any], delegated: bool = False, **config: Any) -> bytes:
    edge = to_edge_transform_and_lower(
        methods,
        partitioner=[XnnpackPartitioner()] if delegated else None,
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )
    return bytes(edge.to_executorch(ExecutorchBackendConfig(**config)).buffer)


def forward(model: nn.Module, *shape: int, **options: Any) -> dict[str, Any]:
    return {"forward": torch.export.export(model.eval(), (torch.randn(shape),), **options)}


def cached(**models: nn.Module) -> dict[str, Any]:
    inputs = (torch.randn(4, WIDTH), torch.arange(4))
    return {name: torch.export.export(model.eval(), inputs) for name, model in models.items()}


MODELS: dict[str, Callable[[], bytes]] = {
    "recurrent": lambda: lower(forward(Recurrent(), 4, WIDTH)),
    "recurrent-xnnpack": lambda: lower(forward(Recurrent(), 4, WIDTH), delegated=True),
    "branches": lambda: lower(forward(Branches(), 8, WIDTH), passes=[InitializedMutableBufferPass(["total"])]),
    "loops": lambda: lower(forward(Loops(), 6, WIDTH)),
    "attention": lambda: lower(forward(Attention(), 1, 24, WIDTH), segment_alignment=4096),
    "attention-dynamic": lambda: lower(
        forward(Attention(), 1, 24, WIDTH, dynamic_shapes=[{1: torch.export.Dim("tokens", min=2, max=24)}]),
        memory_planning_pass=MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False),
    ),
    "cache-reinplace": lambda: lower(cached(forward=Cache()), run_reinplace_pass=True),
    "cache-shared": lambda: lower(
        cached(forward=Cache(), peek=Peek()),
        memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True),
        emit_mutable_buffer_names=True,
    ),
    "elementwise": lambda: lower(forward(Elementwise(), 13, 37)),
    "inception": lambda: lower(
        forward(Inception(), 1, 3, 12, 12),
        memory_planning_pass=MemoryPlanningPass(alignment=8),
    ),
    "inception-xnnpack": lambda: lower(forward(Inception(), 1, 3, 12, 12), delegated=True),
    **{f"seeded{seed}": functools.partial(seeded, seed) for seed in range(60)},
}


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or MODELS:
        torch.manual_seed(0)
        with torch.no_grad():
            (folder / f"{name}.pte").write_bytes(MODELS[name]())


if __name__ == "__main__":
    main()
