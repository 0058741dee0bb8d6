"""Keyword arguments, and their spelling as the command's flags. The command alone checks what they say."""

import difflib
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

Size = int | float | str
"""Bytes, or text with a unit, such as "256KiB"."""
Dim = int | str | Iterable[int]
"""The largest size, a formula such as "past+seq", or the sizes that occur."""
Traffic = str | os.PathLike[str] | Sequence[Mapping[str, int]]
"""The word "mixed" or "fixed", a CSV file, or the dimensions of each request in order."""


class Case(TypedDict, total=False):
    """What is run, and how."""

    target: str | None
    dims: Mapping[str, Dim] | None
    shapes: Mapping[str, Sequence[int | str] | str] | None
    traffic: Traffic | None
    settings: Mapping[str, str | int | bool] | None
    entry: str | None
    streams: int | None
    base: Size | None
    static: bool | None
    precision: str | None


class Options(Case, total=False):
    """A case, and what only a prediction can vary."""

    sockets: int | None
    kv: str | None
    planner: str | None
    reorder: bool | None
    disable_passes: Sequence[str] | None


MAPPINGS = {"dims": "dim", "shapes": "shape", "settings": "set"}
"""The flag that each item of a mapping becomes."""


def check_names(call: str, given: Iterable[str], kind: Any) -> None:
    """Refuses a keyword that a TypedDict lacks, as Python would for a function."""
    known = list(kind.__annotations__)
    for name in given:
        if name not in known:
            meant = [keyword for keyword, flag in MAPPINGS.items() if flag == name] or difflib.get_close_matches(name, known, 1)
            advice = f"did you mean {meant[0]!r}?" if meant else f"its options are {', '.join(known)}"
            raise TypeError(f"{call}() got an unexpected keyword argument {name!r}; {advice}")


def spell(value: Any) -> str:
    """Writes a value as the command reads it."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, numbers.Real) and float(value).is_integer():  # as in ram=2e9
        return str(value if isinstance(value, numbers.Integral) else int(float(value)))
    if isinstance(value, range) and len(value) > 1 and value.step > 0:
        return f"{value[0]}..{value[-1]}:{value.step}"
    if isinstance(value, Iterable):
        return ",".join(map(spell, value))
    return str(value)


def flags_of(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for keyword, value in options.items():
        flag = "--" + keyword.replace("_", "-")
        if value is None or value is False:
            continue
        if value is True:
            flags.append(flag)
        elif keyword == "disable_passes":
            flags.extend(f"--disable-pass={name}" for name in ([value] if isinstance(value, str) else value))
        elif keyword not in MAPPINGS:
            flags.append(f"{flag}={spell(value)}")
        elif isinstance(value, Mapping):
            flags.extend(f"--{MAPPINGS[keyword]}={name}={spell(item)}" for name, item in value.items())
        else:
            raise TypeError(f"{keyword} must be a dict by name, not {type(value).__name__}")
    return flags


def arguments_of(flags: Iterable[str], given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keyword arguments that stand for some flags. A mapping includes the items that were given."""
    keywords = {flag: keyword for keyword, flag in MAPPINGS.items()}
    arguments: dict[str, Any] = {}
    for word in flags:
        flag, has_value, value = word.removeprefix("--").partition("=")
        if flag not in keywords:
            arguments[flag.replace("-", "_")] = _number(value) if has_value else True
            continue
        keyword = keywords[flag]
        name, _, item = value.rpartition("=")
        items = arguments.setdefault(keyword, dict(given.get(keyword) or {}))
        items.pop(name, None)  # of two patterns that match, the later holds
        items[name] = _shape(item) if flag == "shape" else _number(item)
    return arguments


def _number(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _shape(text: str) -> tuple[int | str, ...] | str:
    sizes = text.replace("x", ",").split(",")
    return tuple(map(int, sizes)) if all(size.isdecimal() for size in sizes) else text
