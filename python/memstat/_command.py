"""Runs the bundled program, and turns what it prints into results and exceptions."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from memstat import _models
from memstat.__main__ import cannot_start, program
from memstat._options import arguments_of, flags_of
from memstat.errors import Error, GateError, SizeError
from memstat.results import Result, _decoder

R = TypeVar("R", bound=Result)

ERRORS = {"missing_sizes": SizeError, "refused_sizes": SizeError, "no": GateError, "cannot_tell": GateError}


@dataclass
class Question:
    """Files and options as the program takes them."""

    files: list[str]
    options: dict[str, Any]
    scratch: Path
    cwd: Path | None  # where the program runs, if not here

    def ask(self, command: str, *flags: str) -> tuple[Any, int]:
        """Returns the JSON of a command that has an answer, and its exit status."""
        words = [program(), *command.split(), "--format=json", *flags_of(self.options), *flags, "--", *self.files]
        try:
            done = subprocess.run(words, cwd=self.cwd, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        except OSError as error:
            raise Error(cannot_start(error), "failed") from None
        try:
            answer = json.loads(done.stdout)
        except ValueError:
            said = done.stderr.decode(errors="replace").strip()[:2000]
            raise Error(f"memstat ended with status {done.returncode} and no result. {said}".strip(), "failed") from None

        if failure := answer.get("error"):
            kind, remedy = failure["kind"], failure["flags"]
            hint = "" if kind == "usage" else failure.get("hint", "")
            raise ERRORS.get(kind, Error)(failure["message"], kind, hint, remedy, arguments_of(remedy, self.options))
        return answer, done.returncode

    def result(self, command: str, kind: type[R]) -> R:
        """Runs a command once for all three forms of its result."""
        text, page = self.scratch / "result.txt", self.scratch / "result.html"
        answer, status = self.ask(command, f"--also={text}", f"--also={page}")
        forms = {"json": answer, "text": text.read_text("utf-8"), "html": page.read_text("utf-8")}
        result: R = _decoder(kind)(answer | forms)
        if status != 0:
            gate = answer.get("gate") or {"answer": "cannot tell", "reason": f"memstat ended with status {status}"}
            error = GateError(gate["reason"], gate["answer"].replace(" ", "_"))
            error.result = result
            raise error
        return result


@contextmanager
def question(models: Sequence[Any], options: Mapping[str, Any], stems: Sequence[str] = ()) -> Iterator[Question]:
    """Yields a question whose models and traffic are all in files, which last as long as it does."""
    with tempfile.TemporaryDirectory(prefix="memstat-") as folder:
        scratch = Path(folder)
        options = dict(options)
        traffic = options.get("traffic")
        if traffic is not None and not _models.is_path(traffic):
            options["traffic"] = _models.stored_traffic(list(traffic), scratch)
        if all(map(_models.is_path, models)):
            yield Question([os.fspath(model) for model in models], options, scratch, None)
            return

        # The program runs beside the models that were in memory, so that its text says model.onnx and not a temporary path.
        stems = stems or (["model"] if len(models) == 1 else [f"model{i + 1}" for i in range(len(models))])
        files = [
            os.path.abspath(model) if _models.is_path(model) else _models.stored(model, scratch, stem).name
            for model, stem in zip(models, stems, strict=True)
        ]
        for keyword in "traffic", "output":
            if (path := options.get(keyword)) and str(path).lower() not in ("mixed", "fixed"):
                options[keyword] = os.path.abspath(path)
        yield Question(files, options, scratch, scratch)
