"""Reading what cannot be read again: a pipe, a terminal or a connection."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gevent import GreenletExit
from gevent.socket import wait_read

from wishbone.actor.batch import Batch
from wishbone.actor.receipt import Receipt
from wishbone.module.input.base import InputModule
from wishbone.protocol.base import CHUNK_BYTES, Reject


def read_pipe(module: InputModule, descriptor: int, source: str, note: dict[str, Any] | None = None) -> None:
    read_stream(module, partial(_read, descriptor), source, note)


def read_stream(
    module: InputModule,
    read: Callable[[], bytes],
    source: str,
    note: dict[str, Any] | None,
    read_last: Callable[[], bytes] = bytes,
) -> None:
    """Emit what `read` gives, until its end. At a stop, `read_last` gives what has come, without waiting."""
    stream = module.decoder.stream()
    try:
        while chunk := read():
            module.emit(*stream.feed(chunk), source=source, note=note)
    except (GreenletExit, OSError) as error:
        is_stop = isinstance(error, GreenletExit)
        payloads, rejects = stream.feed(read_last() if is_stop else b"")
        # Half a line must not pass for a whole one.
        if stream.unfinished_bytes:
            reason = f"{'the router stopped' if is_stop else 'the connection broke'} before its end"
            rejects = [*rejects, Reject(stream.number + 1, stream.tail, reason, is_whole=False)]
        module.receive(
            module.outbox, Batch.of(payloads, Receipt(module), note and {"tmp": {module.name: note}}), rejects, source
        )
        raise
    module.emit(*stream.finish(), source=source, note=note)


def _read(descriptor: int) -> bytes:
    while True:
        wait_read(descriptor)
        with suppress(BlockingIOError):
            return os.read(descriptor, CHUNK_BYTES)
