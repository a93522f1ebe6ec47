"""Passing faults: events go back to the front of their queue, and the module pauses."""

from collections.abc import Container
from typing import TYPE_CHECKING

from wishbone.actor.backoff import delay_before
from wishbone.actor.batch import Batch, Failures
from wishbone.actor.errors import Retry, WishboneError, describe
from wishbone.actor.identity import Identity
from wishbone.actor.queue import Queue

if TYPE_CHECKING:
    from wishbone.actor.module import Module

# Marks an event that the module did not get to.
UNTRIED = Retry("not tried")


class Retries:
    def __init__(self, module: "Module") -> None:
        self._module = module
        # From a passing fault to the next success, the module's queues overflow to the journal.
        self.is_stalled = False
        self.last_fault = ""
        # How often each event that is being retried has been.
        self._counts: dict[Identity, int] = {}

    @property
    def is_active(self) -> bool:
        return self.is_stalled or bool(self._counts)

    def is_passing(self, error: Exception) -> bool:
        if isinstance(error, Retry) or (self._module.delivers and isinstance(error, OSError)):
            return True
        # Whoever asks for retries of their own code means any error of it.
        return (
            bool(self._module.config.retries) and self._module.consumes_singly and not isinstance(error, WishboneError)
        )

    def sort_out(self, queue: Queue, taken: Batch, failures: Failures) -> None:
        """Put back the events that get another try, and remove them from `failures`."""
        module = self._module
        passing = {
            row: error for row, (error, _) in failures.items() if error is not UNTRIED and self.is_passing(error)
        }
        again = {row for row, (error, _) in failures.items() if error is UNTRIED}
        has_succeeded = len(failures) < len(taken)
        counts = self._count(taken, passing, again)
        again.update(counts)
        retry = max(counts.values(), default=0)
        if again:
            batch = taken.keep([row in again for row in taken.rows])
            module.actor.turn.keep(len(batch), batch.receipt)
            queue.put_back(batch)
            for row in again:
                del failures[row]
        if retry:
            requested = max(getattr(error, "after", 0) if isinstance(error, Retry) else 0 for error in passing.values())
            self.last_fault = describe(next(iter(passing.values())))
            module.log.warning(f"Will try again: {self.last_fault}")
            module.actor.pause(delay_before(retry, requested))
            self._set_stalled(True)
        elif self.is_stalled and has_succeeded and not passing:
            module.log.info("Working again.")
            self._set_stalled(False)

    def _count(self, taken: Batch, passing: Container[int], untried: Container[int]) -> dict[int, int]:
        """Return by row the number of the coming retry, for the events that have one left."""
        limit, coming = self._module.config.retries, {}
        for row in taken.rows:
            if row not in untried:
                identity = taken.envelope.identities[row]
                count = self._counts.pop(identity, 0) + 1
                if row in passing and (limit is None or count <= limit):
                    self._counts[identity] = coming[row] = count
        return coming

    def _set_stalled(self, is_stalled: bool) -> None:
        self.is_stalled = is_stalled
        for queue in self._module.incoming_queues():
            if is_stalled:
                queue.secure()
            queue.review()
