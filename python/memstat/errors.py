"""What the calls raise."""

from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """A failure, with what a program needs to act on it."""

    kind: str
    """As in the command's JSON, such as "missing_sizes", "needs_target", "not_a_model" or "file"."""
    message: str
    hint: str
    """What to do next on the command line, or ""."""
    flags: list[str]
    """The flags that settle it on the command line."""
    arguments: dict[str, Any]
    """The keyword arguments that settle it. Each includes what the call gave for it, and takes its place."""

    def __init__(
        self,
        message: str,
        kind: str = "bad_input",
        hint: str = "",
        flags: Sequence[str] = (),
        arguments: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.kind, self.hint, self.flags, self.arguments = message, kind, hint, list(flags), arguments or {}

    def __str__(self) -> str:
        if self.arguments:
            return f"{self.message}\nTry " + ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class SizeError(Error):
    """A dimension or shape is missing, or the model refuses it. The sizes in arguments have been tried on the model."""


class GateError(Error):
    """The call worked, and its answer is "no" or "cannot_tell": over the RAM, grown too much, no saving, other outputs."""

    result: Any = None
    """What the call would have returned."""


class MissingRuntimeError(Error, ImportError):
    """measure needs a package that is not installed."""


class RunError(Error):
    """The real runtime "failed", "crashed" or ran "out_of_memory"."""
