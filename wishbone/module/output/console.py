"""Writing to stdout and stderr without letting a slow reader stop other routes."""

import os
import sys
from typing import Literal

from gevent.socket import wait_write

from wishbone.actor.threads import in_thread


def write_console(name: Literal["stdout", "stderr"], data: bytes) -> None:
    stream = getattr(sys, name)
    descriptor = stream.fileno()
    if os.isatty(descriptor):
        # Through the stream, where a live table can make room for it.
        stream.write(data.decode(errors="replace"))
        stream.flush()
        return
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[in_thread(os.write, descriptor, rest) :]
        except BlockingIOError:
            wait_write(descriptor)
