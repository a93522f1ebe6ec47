"""A picture as metrics for Prometheus."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from wishbone.live.picture import Picture

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def metrics_of(picture: Picture) -> bytes:
    return generate_latest(_Collector(picture))


class _Collector(Collector):
    def __init__(self, picture: Picture) -> None:
        self._picture = picture

    def collect(self) -> Iterator[Metric]:
        picture = self._picture
        for name, count in picture.books.items():
            yield (Gauge if name == "waiting" else Counter)(f"wishbone_events_{name}", f"Events {name}.", count)
        for kind, field, meaning in (
            (Counter, "taken", "Events that the target has taken."),
            (Counter, "dropped", "Events that overflowed."),
            (Gauge, "waiting", "Events in the queue, in memory or on disk."),
            (Gauge, "capacity", "The queue's size."),
        ):
            values = {route.name: getattr(route, field) for route in picture.routes}
            yield _labelled(kind(f"wishbone_route_{field}", meaning, labels=["route"]), values)
        failed = {module.name: module.failed for module in picture.modules}
        yield _labelled(Counter("wishbone_module_failed", "Events that failed there.", labels=["module"]), failed)
        for state in "blocked", "slow", "retrying":
            family = Gauge(f"wishbone_module_{state}", f"Whether the module is {state}.", labels=["module"])
            yield _labelled(family, {module.name: module.state == state for module in picture.modules})


def _labelled(family: Any, values: dict[str, int]) -> Any:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
