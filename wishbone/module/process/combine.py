from collections.abc import Callable
from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, FieldPath, Period
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import FieldError
from wishbone.actor.module import ProcessModule
from wishbone.actor.values import MISSING

Function = Literal["average", "sum", "first", "last", "min", "max", "count"]
Totals = dict[str, tuple[Any, int]]

_OF_NUMBERS = "average", "sum"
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
        self._steps = [(name, _STEPS[function], function in _OF_NUMBERS) for name, function in aggregate.items()]
        # Of the open run: its last event, its value for the key, and by field what is known and from how many values.
        self._last: Batch | None = None
        self._run: Any = MISSING
        self._totals: Totals = {}
        self._held = self.hold()
        self._timer = self.timer(self.flush)

    def consume_batch(self, batch: Batch) -> None:
        # For each run that ends here: the position of its last event, if that is here, and what it comes to.
        ended: list[tuple[int, dict[str, Any]]] = []
        last = first_of_run = -1
        for position, values in enumerate(batch.get(self._field)):
            try:
                is_same_run, totals = self._with(values)
            except Exception as error:
                batch.fail(position, error)
                continue
            if not is_same_run:
                if self._run is not MISSING:
                    ended.append((last, self._combined()))
                first_of_run = position
            self._run, self._totals, last = values[self._key], totals, position
        if ended and self._held:
            end, combined = ended.pop(0)
            self._held.add(batch[: end + 1])
            self._send(batch[end : end + 1] if end >= 0 else self._last, combined)
        if ended:
            ends, results = zip(*ended, strict=True)
            self.outbox.send_batch(batch.take(ends).set_each(self._field, list(results)))
        if last >= 0:
            self._held.add(batch[max(first_of_run, 0) :])
            self._last = batch[last : last + 1]
            if self._timeout:
                self._timer.start(self._timeout)

    def flush(self) -> None:
        if self._held:
            self._send(self._last, self._combined())
            self._last, self._run = None, MISSING

    def _with(self, values: Any) -> tuple[bool, Totals]:
        """Work out what an event does to its run. Nothing changes yet, so that one that fails leaves no trace."""
        if not isinstance(values, dict) or self._key not in values:
            raise FieldError(f"{self._field} is not a mapping with {self._key!r}")
        is_same_run = bool(self._run == values[self._key])
        totals = self._totals.copy() if is_same_run else {}
        for name, step, needs_number in self._steps:
            if name in values:
                value, known = values[name], totals.get(name)
                if needs_number and not isinstance(value, (int, float)):
                    raise FieldError(f"{name} is not a number")
                totals[name] = (step(known[0], value), known[1] + 1) if known else (value, 1)
        return is_same_run, totals

    def _combined(self) -> dict[str, Any]:
        combined = {self._key: self._run}
        for name, (total, count) in self._totals.items():
            function = self._functions[name]
            combined[name] = total / count if function == "average" else count if function == "count" else total
        return combined

    def _send(self, last: Batch | None, combined: dict[str, Any]) -> None:
        assert last
        with self._held as cover:
            self.outbox.send_batch(last.set(self._field, combined).with_envelope(receipt=cover))
