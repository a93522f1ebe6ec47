"""The greenlet that runs one module, and the order in which it takes up work."""

from collections import deque
from collections.abc import Callable
from contextlib import closing
from contextvars import ContextVar
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING

import gevent
from gevent.event import Event as Signal

from wishbone.actor.books import Turn
from wishbone.actor.clock import CURRENT_CLOCK, Cancel
from wishbone.actor.envelope import Envelope
from wishbone.actor.errors import describe
from wishbone.actor.event import ORIGIN
from wishbone.actor.queue import Priority, Queue
from wishbone.actor.receipt import Receipt

if TYPE_CHECKING:
    from wishbone.actor.module import Module
    from wishbone.actor.ports import Output

# How long an actor may keep the event loop to itself.
TIME_SLICE = 0.002
# How long an actor stands still before it says why.
COMPLAIN_AFTER = 5
# Whose greenlet this is, for the profiler.
CURRENT_MODULE: ContextVar[str] = ContextVar("module")


class Actor:
    """Runs steering queues, timers and other queues, in that order and one at a time."""

    def __init__(self, module: "Module") -> None:
        self._module = module
        self._clock = module.stage.clock
        drop_reason = None if module.delivers else f"consumed by {module.name}"
        self.turn = Turn(module.stage.books, self.flush, drop_reason=drop_reason)
        self.greenlets: list[gevent.Greenlet[[], None]] = []
        self._workers: set[gevent.Greenlet[[], None]] = set()
        self._busy = 0
        self._ready: list[dict[Queue, None]] = [{} for _ in Priority]
        self._expected: set[Queue] = set()
        self._calls: deque[Callable[[], object]] = deque()
        self._idle_calls: deque[Callable[[], object]] = deque()
        self._unflushed: dict[Output, None] = {}
        self._obstacles: set[object] = set()
        self._blocked_since = self._blocked_before = 0.0
        self._complaint: Cancel | None = None
        self._work = Signal()
        self._room = Signal()
        self._may_wait = True
        self._slice_end = 0.0
        self._end_pause: Cancel | None = None
        self._paused_by_steering = False

    def start(self) -> None:
        self.turn.overlaps = self._module.streams > 1
        self._workers = {self.spawn(self._run) for _ in range(self._module.streams)}

    def spawn(self, function: Callable[[], object]) -> "gevent.Greenlet[[], None]":
        def guarded() -> None:
            self.enter()
            try:
                function()
            except (Exception, SystemExit) as error:
                self._module.stage.abort(f"{self._module.name}: {describe(error)}")

        greenlet = gevent.spawn(guarded)
        self.greenlets = [other for other in self.greenlets if not other.dead] + [greenlet]
        return greenlet

    def enter(self) -> None:
        """Make the current greenlet one of this module's."""
        CURRENT_CLOCK.set(self._clock)
        CURRENT_MODULE.set(self._module.name)

    def halt(self) -> None:
        gevent.killall(self.greenlets, block=False)
        gevent.joinall(self.greenlets, timeout=1)
        self._may_wait = False
        self.resume()
        if self._complaint:
            self._complaint()

    def pause(self, seconds: float) -> None:
        """Take no events for a while. Timers go on."""
        self.resume()
        self._paused_by_steering = not self._may_wait
        self._end_pause = self._clock.call_later(seconds, self.resume)

    def resume(self) -> None:
        if self._end_pause:
            self._end_pause()
            self._end_pause = None
            self._work.set()

    # Getting work

    def announce(self, queue: Queue) -> None:
        self._ready[queue.priority][queue] = None
        self._work.set()

    def forget(self, queue: Queue) -> None:
        for ready in self._ready:
            ready.pop(queue, None)
        self.expect(queue, False)

    def expect(self, queue: Queue, is_expected: bool) -> None:
        """Hold back ordinary queues while older events are on their way from the disk."""
        if is_expected:
            self._expected.add(queue)
        elif queue in self._expected:
            self._expected.remove(queue)
            self._work.set()

    def call(self, function: Callable[[], object]) -> None:
        """Run a function between two batches, unless it is due to run already."""
        if function not in self._calls:
            self._calls.append(function)
            self._work.set()

    def call_when_idle(self, function: Callable[[], object]) -> None:
        """Run a function once the queues are empty."""
        self._idle_calls.append(function)
        self._work.set()

    def _run(self) -> None:
        while True:
            if work := self._next_work():
                work()
                self.share_loop()
            else:
                self._wait(self._work)

    def _next_work(self) -> Callable[[], object] | None:
        steering, returning, ordinary = self._ready
        if steering and self._may_steer():
            return self._steer
        if self._obstacles:
            return None
        if self._calls:
            return partial(self._in_turn, self._calls.popleft())
        if self._expected and not returning:
            return None
        if ready := returning or ordinary:
            return None if self._end_pause else partial(self._serve, ready)
        if self._idle_calls and not self._busy:
            return partial(self._in_turn, self._idle_calls.popleft())
        return None

    def _serve(self, ready: dict[Queue, None]) -> None:
        queue = next(iter(ready))
        del ready[queue]
        batch = queue.take(self._module.batch_size)
        if queue.length:
            ready[queue] = None
        self._busy += 1
        try:
            self._module.consumer.handle(queue, batch)
        finally:
            self._busy -= 1

    def _may_steer(self) -> bool:
        if self._end_pause and self._paused_by_steering:
            return False
        # What steering sends to `_success` must not pile up without end.
        return not any(isinstance(obstacle, Queue) and obstacle.past_cap for obstacle in self._obstacles)

    def _steer(self) -> None:
        self._may_wait = False
        try:
            self._serve(self._ready[Priority.STEERING])
        finally:
            self._may_wait = True

    def _in_turn(self, function: Callable[[], object]) -> None:
        # What a timer sends gets a receipt too, so that keyed state is not saved ahead of it.
        receipt = Receipt()
        self._module.snapshots.watch(receipt)
        outer = ORIGIN.set(Envelope(receipt, (), 0))
        with self.turn:
            self.turn.finish(0, receipt)
            try:
                function()
            except Exception as error:
                self._module.log.error(describe(error))
            finally:
                ORIGIN.reset(outer)

    # Sending

    def flush_soon(self, port: "Output") -> None:
        """Move a port's events on when the turn ends, or earlier if the module blocks."""
        if not self._unflushed:
            gevent.get_hub().loop.run_callback(self.flush)
        self._unflushed[port] = None

    def flush(self) -> None:
        if self._unflushed:
            ports, self._unflushed = self._unflushed, {}
            for port in ports:
                port.flush()

    # Waiting

    def wait_for_room(self) -> None:
        if not self._may_wait:
            return
        is_main = gevent.getcurrent() in self._workers
        while self._obstacles:
            if is_main and self._ready[Priority.STEERING] and self._may_steer():
                self._steer()
            else:
                self._wait(self._work if is_main else self._room)
        self.share_loop()

    def share_loop(self) -> None:
        """Let the others run, if this actor has had its slice."""
        if perf_counter() > self._slice_end:
            self.give_way()

    def give_way(self) -> None:
        # Unlike `sleep(0)`, a timer makes the loop look at sockets and signals too.
        hub = gevent.get_hub()
        with closing(hub.loop.timer(0)) as timer:
            hub.wait(timer)
        self._slice_end = perf_counter() + TIME_SLICE

    def _wait(self, signal: Signal) -> None:
        signal.clear()
        signal.wait()
        self._slice_end = perf_counter() + TIME_SLICE

    def set_obstacle(self, obstacle: object, is_there: bool) -> None:
        """Stand still, or go on. An obstacle's text says what the trouble is."""
        if is_there:
            if not self._obstacles:
                self._blocked_since = self._clock.monotonic()
                self._complaint = self._complaint or self._clock.call_later(COMPLAIN_AFTER, self._complain)
            self._obstacles.add(obstacle)
        elif obstacle in self._obstacles:
            self._obstacles.remove(obstacle)
            if not self._obstacles:
                self._blocked_before += self._clock.monotonic() - self._blocked_since
                self._room.set()
            self._work.set()

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    @property
    def is_paused(self) -> bool:
        return self._end_pause is not None

    @property
    def is_working(self) -> bool:
        return bool(self._busy) and not self._obstacles

    def obstacles(self) -> str:
        return " and ".join(sorted(map(str, self._obstacles)))

    def unblocked_time(self) -> float:
        """Return the seconds of a clock that stands still while the actor does."""
        return (self._blocked_since if self._obstacles else self._clock.monotonic()) - self._blocked_before

    def _complain(self) -> None:
        self._complaint = None
        if self._obstacles:
            remaining = self._blocked_since + COMPLAIN_AFTER - self._clock.monotonic()
            if remaining > 0:
                self._complaint = self._clock.call_later(remaining, self._complain)
            else:
                self._module.log.warning(f"Waiting, because {self.obstacles()}.")
