"""What a runtime is given, as the program's workload command describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

Shape = Sequence[int]


@dataclass
class Input:
    name: str
    type: str
    state: bool = False  # the model keeps it between requests
    free: Sequence[int] = ()  # the axes whose sizes the file leaves open
    rows: int = 0  # of the smallest table that it indexes, if that is known


@dataclass
class Workload:
    """One model, and the requests that it gets."""

    path: str
    inputs: list[Input] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    shapes: list[list[Shape]] = field(default_factory=list)  # for each size of request, of each input; the largest first
    order: list[int] = field(default_factory=list)  # the requests, as indices in shapes; empty if all are the largest
    drawn: bool = False  # the order is random, and not the user's
    subgraph: int = 0
    settings: dict[str, str] = field(default_factory=dict)
    changed: dict[str, list[str]] = field(default_factory=dict)  # the settings that need asking for, with the Python that asks
    dims: dict[str, int] = field(default_factory=dict)

    def describe(self, size: int) -> str:
        """Returns a request's first shape that may vary, as a phrase that can follow a noun."""
        shapes = zip(self.inputs, self.shapes[size], strict=True)
        return next((f" with {x.name} of {'x'.join(map(str, shape))}" for x, shape in shapes if x.free), "")
