"""Samples the events on a queue."""

import json
from collections.abc import Iterator
from typing import Any

import gevent
import msgspec

from wishbone.actor.batch import Batch
from wishbone.actor.errors import unknown
from wishbone.actor.ports import Port
from wishbone.router.router import Router

_TAP_INTERVAL = 0.1


def tap(router: Router, name: str, rate: float, whole: bool) -> Iterator[dict[str, Any]]:
    """The pipeline only slices a batch. A reader that is slow holds up this greenlet alone, and misses events."""
    samples: list[Batch] = []
    allowance, missed = float(rate), 0

    def observe(batch: Batch) -> None:
        nonlocal allowance, missed
        count = min(int(allowance), len(batch))
        allowance, missed = allowance - count, missed + len(batch) - count
        if count:
            samples.append(batch[:count])

    ports = _ports_of(router)
    if (module := name.partition(".")[0]) in router.blueprint.modules and module not in router.modules:
        yield {"error": f"{module} runs in another part; give the --only that it was started with"}
    elif name not in ports:
        yield {"error": unknown("queue", name, ports)}
    while port := _ports_of(router).get(name):
        port.observers.append(observe)
        try:
            # A reload may replace the module.
            while router.modules.get(port.module.name) is port.module:
                events = [event.to_native() if whole else event.data for batch in samples for event in batch]
                samples.clear()
                lines = [router.stage.secrets.hide(_as_json(event)) for event in events]
                # Even without events, since only a write shows that the reader has gone.
                yield {"events": lines, "missed": missed}
                gevent.sleep(_TAP_INTERVAL)
                allowance = min(allowance + rate * _TAP_INTERVAL, max(rate, 1))
        finally:
            port.observers.remove(observe)


def _ports_of(router: Router) -> dict[str, Port]:
    return {str(port): port for module in router.modules.values() for port in module.ports.values()}


def _as_json(value: Any) -> str:
    try:
        return msgspec.json.encode(value, enc_hook=repr).decode()
    except (TypeError, ValueError, RecursionError):
        return json.dumps(ascii(value))
