"""Shows what a long measurement is doing, on standard error."""

import shutil
import sys
import threading
import time

from memstat._measuring.measurement import printable

LOG_SECONDS = 10  # between the lines in a log. A terminal or a notebook gets one line, rewritten each second.


class Progress:
    def __init__(self, shown: bool) -> None:
        self.doing = "reading the model"
        self.stream = sys.stderr if shown else None
        self.rewrites = self.stream is not None and (self.stream.isatty() or "ipykernel" in type(self.stream).__module__)
        self.done = threading.Event()
        self.thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> None:
        self.thread.start()

    def __exit__(self, *_: object) -> None:
        self.done.set()
        self.thread.join()

    def _show(self) -> None:
        start, width = time.monotonic(), 0
        while self.stream and not self.done.wait(1 if self.rewrites else LOG_SECONDS):
            line = printable(f"memstat: {time.monotonic() - start:.0f} s, {self.doing}")
            if self.rewrites:
                line = line[: shutil.get_terminal_size().columns - 1].ljust(width)
                width = len(line)
            print(line, end="\r" if self.rewrites else "\n", file=self.stream, flush=True)
        if width:
            print(" " * width, end="\r", file=self.stream, flush=True)
