"""Receipts tell an input when everything that came of a batch is safe."""

from collections.abc import Callable, Collection


class Receipt:
    """Settles when its last share is released. Whoever makes one owns the first share."""

    __slots__ = ("_callbacks", "_shares", "counted", "has_failed", "is_brokered", "issuer")

    def __init__(self, issuer: object = None, *, counted: bool = True, is_brokered: bool = False) -> None:
        self.issuer = issuer
        self.counted = counted
        # A broker is a safer place to wait than our journal.
        self.is_brokered = is_brokered
        self.has_failed = False
        self._shares = 1
        self._callbacks: list[Callable[[], object]] = []

    @classmethod
    def covering(cls, receipts: Collection["Receipt"]) -> "Receipt":
        """Make a receipt that keeps all the given ones open until it settles."""
        cover = cls(counted=not receipts or any(receipt.counted for receipt in receipts))
        cover.is_brokered = any(receipt.is_brokered for receipt in receipts)
        covered = list(receipts)

        def release_all() -> None:
            for receipt in covered:
                receipt.has_failed |= cover.has_failed
                receipt.release()

        for receipt in covered:
            receipt.hold()
        cover.when_settled(release_all)
        return cover

    @property
    def settled(self) -> bool:
        return not self._shares

    def hold(self) -> None:
        self._shares += 1

    def release(self) -> None:
        self._shares -= 1
        if not self._shares:
            callbacks, self._callbacks = self._callbacks, []
            for callback in callbacks:
                callback()

    def when_settled(self, callback: Callable[[], object]) -> None:
        """Call back once, which may be at once. The callback must not block."""
        if self._shares:
            self._callbacks.append(callback)
        else:
            callback()


def _unwatched(*, counted: bool) -> Receipt:
    receipt = Receipt(counted=counted)
    receipt.release()
    return receipt


# For events that no input waits for, such as those sent from Python.
UNWATCHED = _unwatched(counted=True)
# Logs and metrics stay out of the books, so they never delay an exit.
TELEMETRY = _unwatched(counted=False)
