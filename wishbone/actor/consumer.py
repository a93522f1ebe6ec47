"""Takes one batch through a module: TTL, functions, the module's code, and the outcome."""

from collections.abc import Callable
from itertools import islice
from time import perf_counter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from wishbone.actor.actor import TIME_SLICE
from wishbone.actor.batch import Batch, Failure, Failures
from wishbone.actor.envelope import TTL
from wishbone.actor.errors import Expired, describe
from wishbone.actor.event import ORIGIN, Blank, Event
from wishbone.actor.paths import read
from wishbone.actor.ports import Input
from wishbone.actor.queue import Queue
from wishbone.actor.values import MISSING, copy_value

if TYPE_CHECKING:
    from wishbone.actor.module import Module

_LONGEST_STRIDE = 256


class Consumer:
    def __init__(self, module: "Module") -> None:
        self._module = module
        # How many events go by between two looks at the time.
        self._stride = 1

    def handle(self, queue: Queue, taken: Batch) -> None:
        module, envelope, failures = self._module, taken.envelope, Failures()
        entered = replace(envelope, ttl=envelope.ttl - 1, visited=(*envelope.visited, module.name))
        outer = ORIGIN.set(entered)
        with module.actor.turn:
            try:
                self._consume(queue.port, Batch(taken.payloads, taken.rows, entered, failures))
                failures.is_open = False
                if failures:
                    self._fail(queue.port, taken, failures)
                module.actor.turn.finish(len(taken), taken.receipt)
            finally:
                ORIGIN.reset(outer)

    def refuse(self, port: Input, batch: Batch, error: Exception) -> None:
        """Fail waiting events unseen. They skip `_failed`, which may be the route that is overfull."""
        with self._module.actor.turn:
            self._keep(port, batch, [Failure(error)] * len(batch))
            self._module.actor.turn.finish(len(batch), batch.receipt)

    def _consume(self, port: Input, batch: Batch) -> None:
        module, entered = self._module, batch
        try:
            if batch.envelope.ttl <= 0:
                raise Expired("the event's TTL ran out; it is probably going round a loop")
            for function in module.config.functions.get(port.name, ()):
                batch = function(batch).healthy()
            handler = module.handler_of(port)
            if handler is not None:
                self._consume_each(handler, batch)
            elif batch:
                changed = module.consume_batch(batch)
                if module.success_port.queues:
                    module.success_port.send_batch(batch if changed is None else changed)
        except Exception as error:
            entered.fail_all(error)

    def _consume_each(self, handler: Callable[[Event], object], batch: Batch) -> None:
        module, log, blank = self._module, self._module.log, Blank
        succeed = module.success_port.send if module.success_port.queues else None
        records, remaining = batch.records(), len(batch)
        while remaining > 0:
            stride, started = self._stride, perf_counter()
            # Event.from_record, spelled out to save a call on the hottest path.
            for record in islice(records, stride):
                log.event = event = blank()
                event._record = record
                event._touched = None
                try:
                    handler(event)
                    if succeed:
                        succeed(event)
                except Exception as error:
                    assert batch.failures is not None
                    note = read(event.peek("tmp"), (module.name,)) or MISSING
                    batch.failures.setdefault(record[1], Failure(error, copy_value(note)))
            log.event = None
            remaining -= stride
            is_quick = perf_counter() - started < TIME_SLICE / 2
            self._stride = min(stride * 2, _LONGEST_STRIDE) if is_quick else stride // 4 or 1
            module.actor.share_loop()

    def _fail(self, port: Input, taken: Batch, failures: Failures) -> None:
        failed = taken.keep([row in failures for row in taken.rows])
        self.fail(port, failed, [failures[row] for row in failed.rows])

    def fail(self, port: Input, batch: Batch, failures: list[Failure]) -> None:
        """Report events, as they entered, and pass copies to `_failed`. Call it during a turn."""
        module = self._module
        self._keep(port, batch, failures)
        if not module.failed_port.queues:
            return
        if batch.envelope.ttl <= 1:
            # Without a new TTL nothing could take them up; with one every time, a loop would never end.
            if batch.envelope.has_expired:
                return
            batch = batch.with_envelope(ttl=TTL, has_expired=True)
        else:
            batch = batch.with_envelope(ttl=batch.envelope.ttl - 1)
        for event, failure in zip(batch, failures, strict=True):
            event.errors[module.name] = _error_field(failure.error)
            if failure.note is not MISSING:
                event.tmp[module.name] = failure.note
            module.failed_port.send(event)

    def _keep(self, port: Input, batch: Batch, failures: list[Failure]) -> None:
        log = self._module.log
        self._module.actor.turn.fail(len(batch), batch.receipt)
        for log.event, failure in zip(batch, failures, strict=True):
            log.error(f"An event failed: {describe(failure.error)}")
        log.event = None


def _error_field(error: Exception) -> list[object]:
    line, trace = 0, error.__traceback__
    while trace:
        line, trace = trace.tb_lineno, trace.tb_next
    return [line, f"<class '{type(error).__name__}'>", str(error)]
