"""Counts per queue, and the metric events that carry them."""

import os
from typing import NamedTuple

from wishbone.actor.batch import Batch
from wishbone.actor.module import Module
from wishbone.actor.ports import Output, Port
from wishbone.actor.receipt import TELEMETRY


class Counts(NamedTuple):
    size: int
    in_total: int
    out_total: int
    dropped_total: int


def counts_of(port: Port) -> Counts:
    """Add up a port's routes. What a sender still waits to put is not yet in the queue; what is on disk is."""
    size = sum(min(queue.length, queue.capacity) + queue.on_disk for queue in port.queues)
    taken = sum(queue.taken_total for queue in port.queues)
    dropped = sum(queue.dropped_total for queue in port.queues)
    return Counts(size, taken + size, taken, dropped + (port.unrouted_total if isinstance(port, Output) else 0))


class Metrics:
    """Sends one module's counts to its `_metrics` queue, now and at intervals."""

    def __init__(self, module: Module, frequency: float) -> None:
        self._module = module
        self._frequency = frequency
        self._before: dict[str, Counts] = {}
        self._report()

    def cancel(self) -> None:
        self._cancel()

    def _report(self) -> None:
        module, instance = self._module, self._module.stage.instance
        common = {
            "time": module.clock.time(),
            "type": "wishbone",
            "source": os.uname().nodename,
            "unit": "",
            "tags": [f"instance:{instance.number}"] if instance.count > 1 else [],
        }
        counts = {name: counts_of(port) for name, port in module.ports.items()}
        metrics = []
        for name, now in counts.items():
            before = self._before.get(name, now)
            values: dict[str, float] = now._asdict()
            for stem in ("in", "out", "dropped"):
                values[f"{stem}_rate"] = (values[f"{stem}_total"] - getattr(before, f"{stem}_total")) / self._frequency
            prefix = f"module.{module.name}.queue.{name}"
            metrics += [common | {"name": f"{prefix}.{stat}", "value": value} for stat, value in values.items()]
        self._before = counts
        module.metrics_port.send_batch(Batch.of(metrics, TELEMETRY))
        # Straight from the clock, since the metrics of a blocked module matter most.
        self._cancel = module.clock.call_later(self._frequency, self._report)
