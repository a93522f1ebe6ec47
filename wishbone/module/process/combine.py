from collections.abc import Callable
from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, FieldPath, Period
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import FieldError
from wishbone.actor.event import Event
from wishbone.actor.module import ProcessModule

Function = Literal["average", "sum", "first", "last", "min", "max", "count"]

# From what is known so far and the next value. An average is kept as a sum.
_STEPS: dict[str, Callable[[Any, Any], Any]] = {
    "average": lambda total, value: total + value,
    "sum": lambda total, value: total + value,
    "first": lambda first, _: first,
    "last": lambda _, value: value,
    "min": min,
    "max": max,
    "count": lambda *_: None,
}


class Combine(ProcessModule):
    """Make one event of each run of mappings that have the same value for a key.

    It is the run's last event, with a mapping of the key and each aggregated field that appeared. It
    is sent when the value changes, after `timeout`, and when the router stops.

    ```yaml
    module: process.combine
    arguments:
      key: host
      aggregate: {seconds: average, status: last}
    ```
    """

    needs_to_see = "all"

    def __init__(
        self,
        actor_config: ActorConfig,
        key: Annotated[str, Doc("The key in the mappings.")],
        aggregate: Annotated[
            dict[str, Function], Doc("By key: `average`, `sum`, `first`, `last`, `min`, `max` or `count`.")
        ],
        field: Annotated[FieldPath, Doc("The mapping.")] = "data",
        timeout: Annotated[Period | None, Doc("How long to wait for another of the run.")] = None,
    ) -> None:
        super().__init__(actor_config)
        self._key, self._functions, self._field, self._timeout = key, aggregate, field, timeout
        self._last: Event | None = None
        # By field: what is known so far, and from how many values.
        self._totals: dict[str, tuple[Any, int]] = {}
        self._held = self.hold()
        self._timer = self.timer(self.flush)

    def consume(self, event: Event) -> None:
        values = event.get(self._field)
        if not isinstance(values, dict) or self._key not in values:
            raise FieldError(f"{self._field} is not a mapping with {self._key!r}")
        is_same_run = self._last is not None and self._last.get(self._field)[self._key] == values[self._key]
        # All is worked out first, so that an event that fails leaves no trace.
        totals = {name: self._added(name, values[name], is_same_run) for name in self._functions if name in values}
        if not is_same_run:
            self.flush()
        self._totals |= totals
        self._last = event
        self._held.add(event)
        if self._timeout:
            self._timer.start(self._timeout)

    def _added(self, name: str, value: Any, is_same_run: bool) -> tuple[Any, int]:
        function = self._functions[name]
        if function in ("average", "sum") and not isinstance(value, int | float):
            raise FieldError(f"{name} is not a number")
        if not is_same_run or name not in self._totals:
            return value, 1
        total, count = self._totals[name]
        return _STEPS[function](total, value), count + 1

    def flush(self) -> None:
        last, totals, self._last, self._totals = self._last, self._totals, None, {}
        if last is not None:
            combined = {self._key: last.get(self._field)[self._key]}
            for name, (total, count) in totals.items():
                function = self._functions[name]
                combined[name] = total / count if function == "average" else count if function == "count" else total
            last.set(self._field, combined)
            with self._held as cover:
                [batch] = Batch.gather([last.freeze()])
                self.outbox.send_batch(batch.with_envelope(receipt=cover))
