"""Calls that block outside gevent, made without stopping other routes."""

from collections.abc import Callable
from typing import Any, TypeVar

import gevent

T = TypeVar("T")


def in_thread(function: Callable[..., T], *arguments: Any, pool: Any = None) -> T:
    """Call a function in a native thread, and wait for its result or error."""

    def call() -> tuple[Any, Exception | None]:
        # An error that reached gevent's pool would be printed as a crash.
        try:
            return function(*arguments), None
        except Exception as error:
            return None, error

    result, error = (gevent.get_hub().threadpool if pool is None else pool).apply(call)
    if error:
        raise error
    return result  # type: ignore[no-any-return]
