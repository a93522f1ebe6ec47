from collections.abc import Iterator
from itertools import compress
from operator import not_
from typing import Annotated, Any, Literal

from msgspec import Struct

from wishbone.actor.arguments import Doc, FieldPath, PerEvent, Positive, Seconds
from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError
from wishbone.actor.keyed import MAX_KEYS, Key, Keyed
from wishbone.actor.memory import Sends
from wishbone.actor.ports import Input, Output
from wishbone.actor.values import MISSING
from wishbone.module.keys import keys_of
from wishbone.module.stateful import StatefulModule, by_verdict


class Condition(Struct):
    action: Annotated[
        Literal["pass", "drop"],
        Doc("`pass` drops hits until the one numbered `occurrence`; `drop` passes that many and drops the rest."),
    ]
    occurrence: Annotated[Positive | None, Doc("The number of hits.")] = None
    occurence: Annotated[Positive | None, Doc("Another spelling of `occurrence`.")] = None
    value: Annotated[PerEvent[Any], Doc("What the field must equal. Without it, each value is counted apart.")] = (
        MISSING
    )
    per: Annotated[FieldPath | None, Doc("Count apart for each value of this field.")] = None
    window: Annotated[Seconds | None, Doc("How long after its first hit a count starts over; 0 is never.")] = None


class Count(StatefulModule):
    """Pass or drop events by how often a value has occurred.

    The first condition that an event meets decides. An event that meets none, or lacks the
    field named by `per`, goes to `outbox`.

    ```yaml
    module: flow.count
    arguments:
      conditions:
        data.status: {value: 401, per: data.client, occurrence: 10, window: 1 minute, action: pass}
    ```
    """

    inbox = Input("Events to count.")
    outbox = Output("Events that pass.")
    dropped = Output("Events that do not.")

    def __init__(
        self,
        actor_config: ActorConfig,
        conditions: Annotated[dict[FieldPath, Condition], Doc("By field path, what to count.")] = {},
        expire: Annotated[Seconds, Doc("The window of conditions that have none.")] = 0,
        max_keys: Annotated[Positive, Doc("The most counts to keep for each condition.")] = MAX_KEYS,
    ) -> None:
        super().__init__(actor_config)
        self._counters = [_Counter(self, path, condition, expire, max_keys) for path, condition in conditions.items()]

    def consume_batch(self, batch: Batch) -> None:
        # For each condition, the positions of the events that it decides, and their keys.
        hits: dict[_Counter, tuple[list[int], list[Key]]] = {}
        undecided = list(range(len(batch)))
        for counter in self._counters:
            keys = counter.keys_of(batch.take(undecided))
            are_hits = [key is not MISSING for key in keys]
            hits[counter] = list(compress(undecided, are_hits)), list(compress(keys, are_hits))
            undecided = list(compress(undecided, map(not_, are_hits)))

        def rule() -> Sends:
            passes = [True] * len(batch)
            for counter, (positions, keys) in hits.items():
                for position, verdict in zip(positions, counter.judge(keys, self.clock.time()), strict=True):
                    passes[position] = verdict
            return by_verdict(batch, passes, self.outbox, self.dropped)

        self.memory.decide({counter.counts: keys for counter, (_, keys) in hits.items()}, rule)


class _Counter:
    def __init__(self, module: StatefulModule, path: str, condition: Condition, expire: float, max_keys: int) -> None:
        occurrence = condition.occurrence or condition.occurence
        if occurrence is None:
            raise ArgumentError("a condition needs 'occurrence'", "conditions", path)
        self._occurrence = occurrence
        self._path = path
        self._condition = condition
        self._value = module.template(condition.value, "conditions", path, "value")
        self._window = expire if condition.window is None else condition.window
        # For each key: when its window opened, and its hits since.
        self.counts: Keyed[list[float]] = module.memory.keyed(
            f"{path} is {condition.value!r} per {condition.per}", max_keys
        )

    def keys_of(self, batch: Batch) -> Column:
        return keys_of(batch, self._groups(batch))

    def judge(self, keys: list[Key], now: float) -> Iterator[bool]:
        """Count hits, and yield whether each one passes."""
        counts, window, occurrence = self.counts, self._window, self._occurrence
        passes_late = self._condition.action == "pass"
        if window:
            counts.pop_until(now - window)
        for key in keys:
            opened, hits = counts.get(key) or (now, 0)
            if window and now - opened >= window:
                opened, hits = now, 0
            counts.set(key, [opened, hits + 1], now)
            yield hits + 1 >= occurrence if passes_late else hits < occurrence

    def _groups(self, batch: Batch) -> Column:
        """Return what each event is counted under, or MISSING if it is no hit."""
        found, per = batch.get(self._path), self._condition.per
        groups = batch.get(per) if per else [""] * len(batch)
        if self._condition.value is MISSING:
            if not per:
                return found
            return [MISSING if MISSING in pair else pair for pair in zip(found, groups, strict=True)]
        columns = zip(found, self._value.render_batch(batch), groups, strict=True)
        return [group if value is not MISSING and value == wanted else MISSING for value, wanted, group in columns]
