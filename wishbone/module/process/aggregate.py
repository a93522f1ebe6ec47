from decimal import Decimal
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent, Period, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import FieldError
from wishbone.actor.keyed import MAX_KEYS, Key
from wishbone.actor.module import ProcessModule
from wishbone.actor.values import as_key, is_finite_atom, kind_of

# However many such values a window has, their sum fits a float.
_LARGEST_VALUE = 1e290


class Aggregate(ProcessModule):
    """Sum up events by key and window, and send one event for each when the window ends.

    Its data has `key`, `start` and `end` (epoch seconds) and `count`; with a `value`, also `sum`,
    `min`, `max` and `average`. Windows follow the clock, not a field, and start at multiples of
    their length. At a stop, and past a cap, a window is sent early and so comes in parts.

    ```yaml
    module: process.aggregate
    arguments: {key: data.host, value: data.seconds, window: 1 minute}
    ```
    """

    needs_to_see = "all"

    def __init__(
        self,
        actor_config: ActorConfig,
        window: Annotated[Period, Doc("The length of a window.")] = 60,
        key: Annotated[PerEvent[str | None], Doc("A field path or a template; each value is summed up apart.")] = None,
        value: Annotated[PerEvent[str | None], Doc("A field path or a template that gives a number.")] = None,
        max_keys: Annotated[Positive, Doc("The most keys to keep.")] = MAX_KEYS,
    ) -> None:
        super().__init__(actor_config)
        self._window = window
        self._keys_of = None if key is None else self.selector(key, "key")
        self._values_of = None if value is None else self.selector(value, "value")
        self._max_keys = max_keys
        self._start = 0.0
        self._totals: dict[Key, dict[str, Any]] = {}
        self._held = self.hold()
        self._timer = self.timer(self.flush)

    def consume_batch(self, batch: Batch) -> None:
        now = self.clock.time()
        if now - now % self._window != self._start or len(self._totals) >= self._max_keys:
            self.flush()
            self._start = now - now % self._window
        keys = self._keys_of(batch) if self._keys_of else [None] * len(batch)
        values = batch.compute(_number, self._values_of(batch)) if self._values_of else keys
        parts = batch.set_each("data", list(zip(keys, values, strict=True)))
        for key, part in parts.split(batch.compute(as_key, keys) if self._keys_of else [""] * len(batch)).items():
            self._add(key, part.payloads[0][0], [value for _, value in part.payloads])
        self._held.add(batch)
        if not self._timer.is_running:
            self._timer.start(self._start + self._window - now)

    def _add(self, key: Key, shown_key: Any, values: list[Any]) -> None:
        total = self._totals.setdefault(
            key, {"key": shown_key, "start": self._start, "end": self._start + self._window, "count": 0}
        )
        total["count"] += len(values)
        if self._values_of:
            total["sum"] = total.get("sum", 0) + sum(values)
            total["min"], total["max"] = (
                min(total.get("min", values[0]), *values),
                max(total.get("max", values[0]), *values),
            )
            total["average"] = total["sum"] / total["count"]

    def flush(self) -> None:
        self._timer.cancel()
        totals, self._totals = self._totals, {}
        with self._held:
            self.outbox.send_batch(Batch.new(list(totals.values())))


def _number(value: Any) -> Any:
    if type(value) is Decimal:
        value = float(value)
    if type(value) not in (int, float) or not is_finite_atom(value):
        raise FieldError(f"the value is {value if type(value) is float else kind_of(value)}, not a finite number")
    if abs(value) > _LARGEST_VALUE:
        raise FieldError(f"the value is beyond ±{_LARGEST_VALUE:g}, and too large to sum up")
    return value
