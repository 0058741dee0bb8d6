"""Calls a function in a fresh process, whose memory is all its own and whose crash is only an error."""

import os
import pickle
import re
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TextIO, TypeVar

from memstat.errors import Error, RunError

T = TypeVar("T")

START = "import sys; sys.path[:] = sys.argv[2:]; from memstat._measuring.fresh import main; main(sys.argv[1])"
MARK = "memstat is "  # sets what tell says apart from anything that is printed while Python starts
OUT_OF_MEMORY = re.compile(
    r"MemoryError|bad.alloc|(failed|unable) to allocate \w* ?(memory|bytes|\d)|cannot allocate memory|out of memory",
    re.IGNORECASE,
)
KILLED = -9  # SIGKILL, which is how Linux and macOS end a process when memory runs out
WINDOWS_NO_MEMORY = 0xC0000017
SHOWN_LINES = 6  # of what a process printed before it died

_channel: TextIO | None = None


def tell(doing: str) -> None:
    """Says what the fresh process is doing, as in "loading". If the caller has gone, this ends the process."""
    if _channel:
        try:
            _channel.write(f"{MARK}{doing}\n")
        except OSError:
            os._exit(1)


def main(folder: str) -> None:
    """Runs in the fresh process."""
    global _channel
    _channel = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8", errors="replace")
    os.dup2(2, 1)  # what a runtime prints goes to the log
    _fail_alone()
    try:
        with open(os.path.join(folder, "call"), "rb") as file:
            function, arguments = pickle.load(file)
        outcome = function(*arguments)
    except Error as error:
        outcome = error
    except Exception as error:  # noqa: BLE001 - each runtime has its own classes, which the caller may be unable to import
        outcome = RunError(f"{type(error).__name__}: {error}", "raised")
    with open(os.path.join(folder, "outcome"), "wb") as file:
        pickle.dump(outcome, file)
    sys.stdout.flush()
    os._exit(0)  # some runtimes hang or crash while Python shuts down


def _fail_alone() -> None:
    """Offers this process first if Linux must kill one for memory, and keeps a crash from leaving a core file."""
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def call(
    name: str,
    function: Callable[..., T],
    *arguments: Any,
    environment: Mapping[str, str] | None = None,
    progress: Callable[[str], None] = lambda doing: None,
) -> T:
    """Returns what a function of an importable module returns. The name is what a message calls the process."""
    import subprocess  # the fresh process does without these
    import tempfile
    from pathlib import Path

    doing = "starting"
    with tempfile.TemporaryDirectory(prefix="memstat-") as folder:
        log, outcome = Path(folder, "log"), Path(folder, "outcome")
        Path(folder, "call").write_bytes(pickle.dumps((function, arguments)))
        command = [sys.executable, "-c", START, folder, *map(str, sys.path)]
        env = {**os.environ, **(environment or {})}
        with (
            log.open("wb") as stderr,
            subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr) as process,
        ):
            try:
                for line in process.stdout or ():
                    if (text := line.decode(errors="replace").strip()).startswith(MARK):
                        doing = text.removeprefix(MARK)
                        progress(doing)
            except BaseException:
                process.kill()
                raise
        printed = log.read_text("utf-8", "replace").strip().splitlines()[-SHOWN_LINES:]
        if process.returncode != 0 or not outcome.exists():
            raise _failure(name, doing, process.returncode, printed)
        result: T = pickle.loads(outcome.read_bytes())
    if isinstance(result, RunError) and result.kind == "raised":
        raise _failure(name, doing, None, [*result.message.strip().splitlines(), *printed])
    if isinstance(result, Error):
        raise result
    return result


def _failure(name: str, doing: str, status: int | None, said: list[str]) -> Error:
    """Describes a process that ended with some status, or else raised an exception."""
    from memstat._measuring.measurement import printable

    details = "".join(f"\n  {printable(line[:500])}" for line in said if line.strip())
    if status == KILLED:
        return RunError(f"{name} was killed while {doing}, most likely for lack of memory{details}", "out_of_memory")
    if status == WINDOWS_NO_MEMORY or OUT_OF_MEMORY.search(details):
        return RunError(f"{name} ran out of memory while {doing}{details}", "out_of_memory")
    if status is None:
        return RunError(f"{name} failed while {doing}{details}", "failed")
    how = f"exit status {status:#x}" if status > 255 else f"exit status {status}"
    if status < 0:
        how = signal.strsignal(-status) or f"signal {-status}"
    return RunError(f"{name} crashed while {doing} ({how}){details}", "crashed")
