"""Takes one batch through a module: TTL, functions, the module's code, and the outcome."""

from collections.abc import Callable
from itertools import chain, islice
from time import perf_counter
from typing import TYPE_CHECKING

from gevent import GreenletExit
from msgspec.structs import replace

from wishbone.actor.actor import TIME_SLICE
from wishbone.actor.batch import Batch, Failure, Failures
from wishbone.actor.errors import Expired
from wishbone.actor.event import ORIGIN, Blank, Event
from wishbone.actor.failing import report_failed
from wishbone.actor.paths import read
from wishbone.actor.ports import Input
from wishbone.actor.queue import Queue
from wishbone.actor.retries import UNTRIED, Retries
from wishbone.actor.values import MISSING, copy_value

if TYPE_CHECKING:
    from wishbone.actor.module import Module

_LONGEST_STRIDE = 256


class Consumer:
    def __init__(self, module: "Module") -> None:
        self._module = module
        self._retries = Retries(module)
        # How many events go by between two looks at the time.
        self._stride = 1

    @property
    def is_stalled(self) -> bool:
        return self._retries.is_stalled

    @property
    def passing_fault(self) -> str:
        return self._retries.last_fault

    def handle(self, queue: Queue, taken: Batch) -> None:
        module, envelope, failures = self._module, taken.envelope, Failures()
        entered = replace(envelope, ttl=envelope.ttl - 1, visited=(*envelope.visited, module.name))
        outer = ORIGIN.set(entered)
        module.snapshots.watch(taken.receipt)
        for observe in queue.port.observers:
            observe(taken)
        if module.stage.traces and taken.receipt.counted:
            for payload in taken.payloads:
                module.log.debug(f"{queue.port.name} takes {payload!r}")
        with module.actor.turn:
            try:
                self._consume(queue.port, Batch(taken.payloads, taken.rows, entered, failures))
            finally:
                failures.is_open = False
                if failures or self._retries.is_active:
                    self._retries.sort_out(queue, taken, failures)
                if failures:
                    failed = taken.keep([row in failures for row in taken.rows])
                    report_failed(queue.port, failed, [failures[row] for row in failed.rows])
                module.actor.turn.finish(len(taken), taken.receipt)
                ORIGIN.reset(outer)

    def refuse(self, port: Input, batch: Batch, error: Exception) -> None:
        """Fail waiting events unseen. They skip `_failed`, which may be the route that is overfull."""
        with self._module.actor.turn:
            report_failed(port, batch, [Failure(error)] * len(batch), route=False)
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
                self._consume_whole(batch)
        except Exception as error:
            entered.fail_all(error)

    def _consume_whole(self, batch: Batch) -> None:
        try:
            changed = self._module.consume_batch(batch)
        except GreenletExit:
            batch.fail_all(UNTRIED)
            raise
        if self._module.success_port.is_wanted:
            self._module.success_port.send_batch(batch if changed is None else changed)

    def _consume_each(self, handler: Callable[[Event], object], batch: Batch) -> None:
        module, log, blank, failures = self._module, self._module.log, Blank, batch.failures
        assert failures is not None
        succeed = module.success_port.send if module.success_port.is_wanted else None
        records, remaining, in_hand = batch.records(), len(batch), []
        try:
            while remaining > 0:
                stride, started = self._stride, perf_counter()
                for record in islice(records, stride):
                    # Event.from_record, spelled out to save a call on the hottest path.
                    log.event = event = blank()
                    event._record = record
                    event._touched = None
                    try:
                        handler(event)
                        if succeed:
                            succeed(event)
                    except GreenletExit:
                        in_hand.append(record)
                        raise
                    except Exception as error:
                        note = read(event.peek("tmp"), (module.name,)) or MISSING
                        failures[record[1]] = Failure(error, copy_value(note))
                        if self._retries.is_passing(error):
                            return
                remaining -= stride
                is_quick = perf_counter() - started < TIME_SLICE / 2
                self._stride = min(stride * 2, _LONGEST_STRIDE) if is_quick else stride // 4 or 1
                module.actor.share_loop()
        finally:
            log.event = None
            # After a passing fault or a stop, the rest keep their place in the queue.
            for record in chain(in_hand, records):
                failures[record[1]] = Failure(UNTRIED)
