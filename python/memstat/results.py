"""The results, as frozen dataclasses. A field has the name of its key in the command's JSON, and sizes are bytes."""

import dataclasses
import html
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

Accuracy = str
"""How far a figure can be trusted, such as "exact" or "estimate"."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """What every call returns. It prints as the command's text, and shows as its page in a notebook."""

    json: dict[str, Any]
    """All that --format json gives, which is more than the fields."""
    text: str
    html: str
    """A page that needs no other file."""

    _page_height: ClassVar[int] = 480

    def __repr__(self) -> str:
        return self.text.rstrip("\n")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's.
        style = f"width:100%;height:{self._page_height}px;border:0;resize:vertical"
        page = html.escape(self.html)
        return f'<iframe title="memstat" sandbox="allow-scripts allow-downloads" style="{style}" srcdoc="{page}"></iframe>'


@dataclass(frozen=True, kw_only=True)
class Figure:
    name: str
    bytes: int
    accuracy: Accuracy


@dataclass(frozen=True, kw_only=True)
class Allowance:
    name: str
    bytes: int
    narrow: str
    """The flag that would lower it, or ""."""


@dataclass(frozen=True, kw_only=True)
class RAM:
    bytes: int
    """The best estimate of the peak."""
    limit_bytes: int
    """The estimate and the allowances: the limit to set, or the arena to declare."""
    accuracy: Accuracy
    load_bytes: int
    """The peak while loading."""
    anonymous_bytes: int
    """What the system cannot drop while requests are served."""
    rest_bytes: int = 0
    """What stays resident between requests."""
    parts: tuple[Figure, ...] = ()
    allowances: tuple[Allowance, ...] = ()
    not_counted: tuple[str, ...] = ()
    """What takes more RAM that the file does not show, such as a delegate."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    answer: Literal["yes", "no", "cannot tell"]
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Header:
    """What a result is about."""

    model: str
    file: str = ""
    format: str = ""
    target: str = ""
    dims: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    gate: Decision | None = None


@dataclass(frozen=True, kw_only=True)
class Activations:
    lower_bound_bytes: int
    runtime_bytes: int
    """What the runtime's planner holds."""
    best_bytes: int
    """The smallest arena that was found."""
    optimal: bool


@dataclass(frozen=True, kw_only=True)
class KVCache:
    bytes: int
    bytes_per_token: int
    shared: bool


@dataclass(frozen=True, kw_only=True)
class Live:
    name: str
    bytes: int
    producer: str = ""
    last_reader: str = ""


@dataclass(frozen=True, kw_only=True)
class Peak:
    step: int
    node: str = ""
    op: str = ""
    bytes: int
    live: tuple[Live, ...] = ()
    """The largest first."""


@dataclass(frozen=True, kw_only=True)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...] = ()
    bytes: int
    kind: str
    exact: bool
    """False for an upper bound."""


@dataclass(frozen=True, kw_only=True)
class ModelReport(Header):
    ram: RAM
    loads: bool = True
    """False if the runtime would reject the model. A warning says why."""
    file_bytes: int = 0
    settings: dict[str, str] = field(default_factory=dict)
    total_bytes: int
    """Weights and tensors, without what the runtime takes for itself."""
    parts: tuple[Figure, ...] = ()
    activations: Activations | None = None
    kv_cache: KVCache | None = None
    peak: Peak | None = None
    tensors: tuple[Tensor, ...] = field(default=(), repr=False)
    advice: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Result, ModelReport):
    models: tuple[ModelReport, ...] = ()
    """Each model alone, if several share the process."""

    _page_height: ClassVar[int] = 900


@dataclass(frozen=True, kw_only=True)
class Option:
    target: str
    settings: dict[str, str] = field(default_factory=dict)
    """Those that are not at their defaults. The other calls take them as they are."""
    ram: RAM
    saved_bytes: int
    saved_limit_bytes: int
    how: tuple[str, ...] = ()
    """The lines that ask the runtime for them."""
    cost: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Tuning(Result, Header):
    options: tuple[Option, ...] = ()
    """The lowest limit first."""
    advice: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class Fit(Result, Header):
    dim: str
    fits: bool
    value: int
    """The largest that fits. For a context, the past and the new tokens together."""
    limited_by: str
    ram: RAM
    kv_cache: KVCache | None = None


@dataclass(frozen=True, kw_only=True)
class Point:
    dims: dict[str, int]
    ram: RAM
    total_bytes: int
    activations: Activations
    kv_cache: KVCache | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Sweep(Result, Header):
    swept: tuple[str, ...] = ()
    points: tuple[Point, ...] = ()

    _page_height: ClassVar[int] = 760


@dataclass(frozen=True, kw_only=True)
class Change:
    name: str
    old_bytes: int
    new_bytes: int
    reason: str = ""


@dataclass(frozen=True, kw_only=True, repr=False)
class Diff(Result, Header):
    old: Header
    new: Header
    ram: Change | None = None
    """None if a side is a dump, which has no RAM."""
    total: Change
    figures: tuple[Change, ...] = ()
    tensors: tuple[Change, ...] = ()
    """The most telling first."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Shrink(Result, Header):
    output: str
    """The copy, or "" if none was written."""
    before: RAM
    after: RAM
    extra_work_percent: float
    changes: tuple[str, ...] = ()
    floor: str = ""
    """What keeps the RAM from falling further."""
    advice: tuple[str, ...] = ()


def _decoder(kind: Any) -> Callable[[Any], Any]:
    """Returns the function that turns JSON into a value of a type. A null or absent key leaves a field at its default."""
    if isinstance(kind, types.UnionType):
        return _decoder(typing.get_args(kind)[0])
    if typing.get_origin(kind) is tuple:
        item = _decoder(typing.get_args(kind)[0])
        return lambda items: tuple(map(item, items))
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return lambda value: value
    fields = {f.name: _decoder(f.type) for f in dataclasses.fields(kind)}
    return lambda keys: kind(**{name: decode(keys[name]) for name, decode in fields.items() if keys.get(name) is not None})
