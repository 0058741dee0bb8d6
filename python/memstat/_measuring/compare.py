"""Compares the outputs of an original and its copy."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# How far floats may differ, as a share of the output's largest. Kernels add in another order when a shape changes.
TOLERANCE = 1e-4
HALF_TOLERANCE = 2e-2  # where some of the arithmetic has 16 bits
MASKED = -1e4  # a number at or below this stands for minus infinity, and says nothing of an output's scale


@dataclass
class Comparison:
    tolerance: float | None  # None for the default of each type, which for integers is 0
    half_precision: bool
    last_logits: bool

    difference: float = 0  # the largest so far
    fault: str = ""  # the first that is over the tolerance
    finite: bool = False  # some output of the original has a number in it
    varied: dict[str, bool] = field(default_factory=dict)  # by output: the original gave two results at one size
    _first: dict[tuple[str, int], int] = field(default_factory=dict)  # a digest of the first result, by output and size

    def add(self, original: Mapping[str, Any], copy: Mapping[str, Any], title: str, size: int) -> None:
        """Compares the outputs of one request."""
        want, got = dict(_arrays("", original)), dict(_arrays("", copy))
        if want.keys() != got.keys():
            self._differs(math.inf, f"its outputs are {', '.join(got)}, and the original's are {', '.join(want)}")
            return
        for name, array in want.items():
            self._compare(array, got[name], f"in {title}, the output {name!r}")
            self.varied.setdefault(name, False)
            if array.size > 0 and (array.dtype.kind not in "fc" or np.isfinite(array).any()):
                self.finite, digest = True, hash(array.tobytes())
                self.varied[name] |= self._first.setdefault((name, size), digest) != digest

    def _differs(self, difference: float, fault: str) -> None:
        self.difference, self.fault = max(self.difference, difference), self.fault or fault

    def _compare(self, want: Any, got: Any, subject: str) -> None:
        is_last_token = want.ndim == 3 and want.shape[1] > 1 and got.shape == (want.shape[0], 1, want.shape[2])
        if is_last_token and self.last_logits:
            want = want[:, -1:]
        if want.shape != got.shape or want.dtype != got.dtype:
            hint = "; if the copy was made with --last-logits, give that here too" if is_last_token else ""
            self._differs(math.inf, f"{subject} is {_type(got)}, and the original's is {_type(want)}{hint}")
        elif want.dtype.kind not in "fciu":
            if not np.array_equal(want, got):
                self._differs(math.inf, f"{subject} has other contents")
        elif want.tobytes() != got.tobytes():
            self._compare_numbers(want, got, subject)

    def _compare_numbers(self, want: Any, got: Any, subject: str) -> None:
        tolerance = self.tolerance
        if tolerance is None:
            is_half = self.half_precision or want.dtype == np.float16
            tolerance = 0 if want.dtype.kind in "iu" else HALF_TOLERANCE if is_half else TOLERANCE

        # Only the elements that are not the same matter. A NaN is the same as a NaN.
        where = np.flatnonzero((want != got) & ~(np.isnan(want) & np.isnan(got)))
        if where.size == 0:
            return
        wide = np.result_type(want.dtype, np.float64)
        a, b = want.ravel()[where].astype(wide), got.ravel()[where].astype(wide)
        scale = np.abs(want[np.isfinite(want) & (want.real > MASKED)].astype(wide)).max(initial=0)
        with np.errstate(all="ignore"):
            shares = np.nan_to_num(np.abs(a - b) / np.maximum(np.abs(a), scale), nan=math.inf, posinf=math.inf)
        worst = int(shares.argmax())
        self.difference = max(self.difference, float(shares[worst]))
        if shares[worst] > tolerance or tolerance == 0:
            at = tuple(map(int, np.unravel_index(where[worst], want.shape)))
            allowed = f", where {tolerance:g} is allowed" if tolerance else ""
            fault = f"{subject} has {got[at]!s} at {list(at)}, and the original's has {want[at]!s}"
            self._differs(0, f"{fault}: a difference of {shares[worst]:.2g} of its largest{allowed}")


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yields the arrays in outputs, some of which may be sequences or maps."""
    if isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _arrays(f"{name}[{key}]" if name else str(key), item)
    else:
        array = np.asarray(value)
        yield name, array.astype(str) if array.dtype.kind == "O" else array


def _type(array: Any) -> str:
    return f"{array.dtype} {'x'.join(map(str, array.shape))}".strip()
