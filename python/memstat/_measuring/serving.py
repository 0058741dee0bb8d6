"""A process that loads models and serves requests, and what it reads of its own memory and time."""

import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from memstat._measuring import resident
from memstat._measuring.fresh import OUT_OF_MEMORY, tell
from memstat._measuring.runtimes import Caller, Feeds, Runtime
from memstat._measuring.workload import Workload

RELOADS = 6  # by when the peak of a server that reloads has levelled off


@dataclass
class Count:
    """At least so many, and more up to the most while they have taken under two seconds."""

    least: int
    most: int

    def __iter__(self) -> Iterator[int]:
        deadline = time.monotonic() + 2
        return itertools.takewhile(lambda n: n < self.least or time.monotonic() < deadline, range(self.most))

    def at_least(self, count: int) -> "Count":
        return Count(max(self.least, count), max(self.most, count))


@dataclass
class Readings:
    """Resident sizes are growth over the idle process."""

    idle_bytes: int = 0  # with the runtime imported
    load_bytes: int = 0  # the peak while the models first load
    loaded_bytes: int = 0
    serve_bytes: int = 0  # the peak after that
    rest_bytes: int = 0  # after the last request
    anonymous_bytes: int = 0  # of those; only Linux tells
    arenas: list[dict[str, int]] = field(default_factory=list)  # of each interpreter of TFLite Micro

    load_seconds: float = 0
    seconds: list[float] = field(default_factory=list)  # of each request, without making its inputs
    cpu_seconds: float = 0
    refusals: list[str] = field(default_factory=list)  # of sizes that were drawn, and that the runtime does not take
    extras: dict[str, Any] = field(default_factory=dict)  # for a recorder

    @property
    def peak_bytes(self) -> int:
        return sum(arena["smallest"] for arena in self.arenas) or max(self.load_bytes, self.serve_bytes)


@dataclass
class Job:
    runtime: Runtime
    models: list[Workload]  # each request runs them all in turn
    requests: Count  # for each stream, if the models have no order
    own: list[dict[str, Any]] = field(default_factory=list)  # the user's inputs, a request each, which repeat
    setup: Sequence[str] = ()
    readings: Readings = field(default_factory=Readings)

    def run(self) -> Readings:
        """Does the job, in a fresh process."""
        self.start()
        r = self.readings
        r.idle_bytes, idle_anonymous = resident.idle(), resident.status("RssAnon")

        tell("loading the model")
        start = time.perf_counter()
        streams = self.load()
        r.load_seconds = time.perf_counter() - start
        r.load_bytes, r.loaded_bytes = resident.peak() - r.idle_bytes, resident.now() - r.idle_bytes
        resident.reset_peak()
        self.serve(streams)
        for _ in range(RELOADS if self.models[0].settings.get("reload") == "on" else 0):
            tell("loading the model again")
            streams = self.load()  # the old ones last until the new have loaded, as in a server that must not pause
            self.serve(streams)
        r.serve_bytes, r.rest_bytes = resident.peak() - r.idle_bytes, resident.now() - r.idle_bytes
        r.anonymous_bytes = resident.status("RssAnon") - idle_anonymous
        r.cpu_seconds = time.process_time()

        self.finish(streams)
        return r

    def start(self) -> None:
        """Does what must not count in the peak."""
        tell("importing the runtime")
        self.runtime.start(self.models, self.setup)
        from memstat._measuring import inputs  # it needs numpy, which comes with the runtime

        self.feeds_for = inputs.feeds_for

        # Making a little of each input now pages in numpy's code for it, which is no part of the runtime.
        numbers = {name: value for name, value in (self.own[0] if self.own else {}).items() if not isinstance(value, str)}
        for model in self.models:
            for feed in self.feeds_for(model, 0, numbers, 0).values():
                inputs.Feed((2, feed.pattern.size), feed.pattern).array()

    def load(self) -> list[Sequence[Caller]]:
        """Returns, for each stream, its caller of each model."""
        return list(zip(*map(self.runtime.load, self.models), strict=True))

    def finish(self, streams: list[Sequence[Caller]]) -> None:
        if self.runtime.has_arena:
            tell("looking for the smallest arena")
            for model, caller in zip(self.models, streams[0], strict=True):
                self.readings.arenas += [self.runtime.arena(caller, self.feeds(model, 0, 0))] * len(streams)

    def feeds(self, model: Workload, size: int, number: int, vivid: bool = False) -> Feeds:
        own = self.own[number % len(self.own)] if self.own else {}
        return self.feeds_for(model, size, own, number, vivid=vivid)

    def serve(self, streams: list[Sequence[Caller]]) -> None:
        """Lets all the streams serve at once. Where requests have an order, each takes the next as soon as it is free."""
        ordered = max(len(model.order) for model in self.models)
        queue = iter(range(ordered))
        failures: list[BaseException] = []
        together = threading.Barrier(len(streams))

        def call(stream: int) -> None:
            try:
                together.wait()
                self.warm_up(streams[stream])
                for number in queue if ordered else self.requests:
                    if failures:
                        return
                    self.request(streams[stream], number, f"request {number + 1}" + (f" of {ordered}" if ordered else ""))
            except BaseException as error:  # noqa: BLE001 - a stream that died unseen would leave a peak that is too low
                failures.append(error)

        others = [threading.Thread(target=call, args=[stream], daemon=True) for stream in range(1, len(streams))]
        for thread in others:
            thread.start()
        call(0)
        for thread in others:
            thread.join()
        if failures:
            raise failures[0]

    def warm_up(self, callers: Sequence[Caller]) -> None:
        for model, caller in zip(self.models, callers, strict=True):
            if model.settings.get("warmup") == "largest":
                tell("warming up")
                infer(caller, self.feeds(model, 0, 0))

    def request(self, callers: Sequence[Caller], number: int, title: str) -> None:
        seconds = []
        for model, caller in zip(self.models, callers, strict=True):
            size = model.order[number % len(model.order)] if model.order else 0
            tell(f"serving {title}{model.describe(size)}")
            with self.refusable(model, size):
                seconds.append(infer(caller, self.feeds(model, size, number))[1])
        if len(seconds) == len(callers):
            self.readings.seconds.append(sum(seconds))

    @contextmanager
    def refusable(self, model: Workload, size: int) -> Iterator[None]:
        """Notes a failure at a smaller size that was drawn, and goes on. The user never said that it works."""
        try:
            yield
        except Exception as error:
            if not model.drawn or size == 0 or OUT_OF_MEMORY.search(repr(error)):
                raise
            self.readings.refusals.append(model.describe(size))


def infer(caller: Caller, feeds: Feeds, wanted: bool = False) -> tuple[dict[str, Any], float]:
    """Runs one request. Returns its outputs if they are wanted, and the runtime's time."""
    caller.feed(feeds)
    start = time.perf_counter()
    caller.invoke()
    seconds = time.perf_counter() - start
    return caller.take(wanted), seconds
