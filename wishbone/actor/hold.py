"""Keeping events for later without losing them."""

from contextvars import Token

from wishbone.actor.batch import Batch
from wishbone.actor.books import Turn
from wishbone.actor.envelope import TTL, Envelope
from wishbone.actor.event import ORIGIN, Event
from wishbone.actor.receipt import Receipt


class Hold:
    """Keeps events unsettled, so that their input brings them again after a crash.

    Call `release` when they are safe. To send something made from them, do it inside
    `with hold:`, which covers the new events and releases at the end.
    """

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._counts: dict[Receipt, int] = {}
        self._ttl = TTL
        self._outer: Token[Envelope]

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, events: Event | Batch) -> None:
        if isinstance(events, Batch):
            envelope, count = events.envelope, len(events.healthy())
        else:
            envelope, count = events._record[2], 1
        receipt = envelope.receipt
        if receipt not in self._counts:
            receipt.hold()
        self._counts[receipt] = self._counts.get(receipt, 0) + count
        self._ttl = min(self._ttl, envelope.ttl)
        self._turn.keep(count, receipt)

    def release(self) -> None:
        counts, self._counts, self._ttl = self._counts, {}, TTL
        with self._turn:
            for receipt, count in counts.items():
                self._turn.finish(count, receipt)

    def __enter__(self) -> Receipt:
        self._turn.__enter__()
        cover = Receipt.covering(self._counts)
        self._turn.finish(0, cover)
        self._outer = ORIGIN.set(Envelope(cover, (), 0, self._ttl))
        return cover

    def __exit__(self, error_type: object, *_: object) -> None:
        ORIGIN.reset(self._outer)
        if error_type is None:
            self.release()
        self._turn.__exit__()
