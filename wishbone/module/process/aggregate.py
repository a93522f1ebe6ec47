from decimal import Decimal
from itertools import repeat
from typing import Annotated, Any

from msgspec import Struct

from wishbone.actor.arguments import Doc, PerEvent, Period, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import FieldError
from wishbone.actor.keyed import MAX_KEYS, Key
from wishbone.actor.module import ProcessModule
from wishbone.actor.values import is_finite_atom, kind_of
from wishbone.module.keys import keys_of

# However many such values a window has, their sum fits a float.
_LARGEST_VALUE = 1e290


class _Total(Struct, gc=False):
    key: Any
    count: int
    sum: Any
    min: Any
    max: Any


class Aggregate(ProcessModule):
    """Sum up events by key and window, and send one event for each when the window ends.

    Its data has `key`, `start` and `end` (epoch seconds) and `count`; with a `value`, also `sum`,
    `min`, `max` and `average`. Windows follow the clock, not a field, and start at multiples of
    their length. At a stop, and past a cap, a window is sent early and so comes in parts.
    To sum up an old log by its own minutes, put them in the key: `{{ data.time // 60 * 60 }}`.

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
        self._totals: dict[Key, _Total] = {}
        self._held = self.hold()
        self._timer = self.timer(self.flush)

    def consume_batch(self, batch: Batch) -> None:
        now = self.clock.time()
        if now - now % self._window != self._start or len(self._totals) >= self._max_keys:
            self.flush()
            self._start = now - now % self._window
        keys = self._keys_of(batch) if self._keys_of else [None] * len(batch)
        values = batch.compute(_number, self._values_of(batch)) if self._values_of else keys
        rows = zip(keys_of(batch, keys) if self._keys_of else repeat(""), keys, values, strict=False)
        totals, has_values = self._totals, self._values_of is not None
        for key, shown_key, value in batch.set_each("data", list(rows)).healthy().payloads:
            if (total := totals.get(key)) is None:
                totals[key] = _Total(shown_key, 1, value, value, value)
                continue
            total.count += 1
            if has_values:
                total.sum += value
                if value < total.min:
                    total.min = value
                elif value > total.max:
                    total.max = value
        self._held.add(batch)
        if not self._timer.is_running:
            self._timer.start(self._start + self._window - now)

    def flush(self) -> None:
        self._timer.cancel()
        totals, self._totals = self._totals, {}
        with self._held:
            self.outbox.send_batch(Batch.new(list(map(self._summary, totals.values()))))

    def _summary(self, total: _Total) -> dict[str, Any]:
        summary = {"key": total.key, "start": self._start, "end": self._start + self._window, "count": total.count}
        if self._values_of:
            summary.update(sum=total.sum, min=total.min, max=total.max, average=total.sum / total.count)
        return summary


def _number(value: Any) -> Any:
    if type(value) in (int, float) and -_LARGEST_VALUE <= value <= _LARGEST_VALUE:
        return value
    if type(value) is Decimal:
        value = float(value)
    if type(value) not in (int, float) or not is_finite_atom(value):
        raise FieldError(f"the value is {value if type(value) is float else kind_of(value)}, not a finite number")
    if abs(value) > _LARGEST_VALUE:
        raise FieldError(f"the value is beyond ±{_LARGEST_VALUE:g}, and too large to sum up")
    return value
