"""What the recorders share. They need the memstat package: `pip install -e .` in the clone."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memstat._measuring import fresh
from memstat._measuring.serving import Job, Readings


def pairs(words: list[str]) -> dict[str, str]:
    return dict(word.rsplit("=", 1) for word in words)


@contextmanager
def compiled_probe(source: str) -> Iterator[Path]:
    """Yields a library to preload, from a C file beside this one."""
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_name(source), "-o", probe], check=True)
        yield probe


def run(job: Job, probe: Path | None = None) -> Readings:
    """Does a job in a fresh process."""
    environment = {"OPENBLAS_NUM_THREADS": "1"} | ({"LD_PRELOAD": str(probe)} if probe else {})
    return fresh.call(Path(job.models[0].path).name, job.run, environment=environment)
