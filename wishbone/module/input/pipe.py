"""Reading a pipe or terminal without stopping other routes."""

import os
from contextlib import suppress

from gevent import GreenletExit
from gevent.socket import wait_read

from wishbone.actor.batch import Batch
from wishbone.actor.receipt import Receipt
from wishbone.module.input.base import InputModule
from wishbone.protocol.base import CHUNK_BYTES, Reject


def read_pipe(module: InputModule, descriptor: int, source: str, note: dict[str, str] | None = None) -> None:
    """Emit what a descriptor gives, until its end."""
    stream = module.decoder.stream()
    try:
        while chunk := _read(descriptor):
            module.emit(*stream.feed(chunk), source=source, note=note)
    except GreenletExit:
        # A pipe cannot be read again, and half a line must not pass for a whole one.
        if stream.unfinished_bytes:
            reject = Reject(stream.number + 1, stream.tail, "the router stopped before its end", is_whole=False)
            module.receive(module.outbox, Batch.of([], Receipt(module)), [reject], source)
        raise
    module.emit(*stream.finish(), source=source, note=note)


def _read(descriptor: int) -> bytes:
    while True:
        wait_read(descriptor)
        with suppress(BlockingIOError):
            return os.read(descriptor, CHUNK_BYTES)
