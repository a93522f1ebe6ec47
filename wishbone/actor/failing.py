"""Where failed events go: the log, the disk and `_failed`."""

from wishbone.actor.batch import Batch, Failure
from wishbone.actor.envelope import TTL
from wishbone.actor.errors import describe
from wishbone.actor.ports import Input
from wishbone.actor.values import MISSING

_LONGEST_ERROR = 2000


def report_failed(port: Input, batch: Batch, failures: list[Failure], *, route: bool = True) -> None:
    """Report events as they entered a queue. Call it during a turn of that queue's module."""
    module = port.module
    batch.receipt.has_failed = True
    errors = [module.stage.secrets.hide(describe(failure.error))[:_LONGEST_ERROR] for failure in failures]
    for module.log.event, error in zip(batch, errors, strict=True):
        module.log.error(f"An event failed: {error}")
    module.log.event = None
    if errors and batch.receipt.counted:
        module.stage.books.failed_at[module.name] += len(batch)
        module.stage.books.recent_failures.append((module.clock.time(), str(port), errors[-1], batch.payloads[-1]))
    if module.config.keep_failed and batch.receipt.counted and str(port) not in batch.envelope.failed_at:
        _keep(port, batch, errors)
    else:
        module.actor.turn.fail(len(batch), batch.receipt)
    if route and module.failed_port.is_wanted:
        _route(port, batch, failures)


def _keep(port: Input, batch: Batch, errors: list[str]) -> None:
    """Until they are on disk, the events count as waiting."""
    turn, hold, count, receipt = port.module.actor.turn, port.module.hold(batch), len(batch), batch.receipt

    def on_kept() -> None:
        with turn:
            turn.fail(count, receipt)
            hold.release()

    port.module.stage.store.keep_failed(port, batch, errors, on_kept)


def _route(port: Input, batch: Batch, failures: list[Failure]) -> None:
    module = port.module
    batch = batch.with_envelope(failed_at=batch.envelope.failed_at | {str(port)})
    if batch.envelope.ttl > 1:
        batch = batch.with_envelope(ttl=batch.envelope.ttl - 1)
    elif batch.envelope.has_expired:
        return
    else:
        # Without a new TTL nothing could take them up; with one every time, a loop would never end.
        batch = batch.with_envelope(ttl=TTL, has_expired=True)
    for event, (error, note) in zip(batch, failures, strict=True):
        event.errors[module.name] = [
            _line_of(error),
            f"<class '{type(error).__name__}'>",
            module.stage.secrets.hide(str(error)),
        ]
        if note is not MISSING:
            event.tmp[module.name] = note
        module.failed_port.send(event)


def _line_of(error: Exception) -> int:
    line, trace = 0, error.__traceback__
    while trace:
        line, trace = trace.tb_lineno, trace.tb_next
    return line
