"""What a running flow can ask of whoever runs it."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from wishbone.flow.signals import FlowError


class Host(NamedTuple):
    send: Callable[[str, Any], object]
    # Called at each step of progress, so that a long loop can let other work run.
    pause: Callable[[], object] = lambda: None


def _refuse(queue: str, _value: Any) -> None:
    raise FlowError(f"nothing takes the queue {queue!r}; run the flow as a module, or as flow.run(value, {queue}=...)")


_NOBODY = Host(_refuse)
HOST: ContextVar[Host] = ContextVar("host", default=_NOBODY)


def send(queue: str, value: Any) -> None:
    """From a step, send a value to a named queue of the flow's module."""
    HOST.get().send(queue, value)
