from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Struct

from wishbone.actor.arguments import Doc, FieldPath, PerEvent, Positive, Seconds
from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError
from wishbone.actor.keyed import MAX_KEYS, Keyed
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Output
from wishbone.actor.values import MISSING, as_key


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


class Count(Module):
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
        passes = [True] * len(batch)
        undecided = list(range(len(batch)))
        for counter in self._counters:
            verdicts = dict(counter.judge(batch.take(undecided), self.clock.time()))
            for at, verdict in verdicts.items():
                passes[undecided[at]] = verdict
            undecided = [position for at, position in enumerate(undecided) if at not in verdicts]
        for verdict, part in batch.split(passes).items():
            (self.outbox if verdict else self.dropped).send_batch(part)


class _Counter:
    def __init__(self, module: Module, path: str, condition: Condition, expire: float, max_keys: int) -> None:
        occurrence = condition.occurrence or condition.occurence
        if occurrence is None:
            raise ArgumentError("a condition needs 'occurrence'", "conditions", path)
        self._occurrence = occurrence
        self._path = path
        self._condition = condition
        self._value = module.template(condition.value, "conditions", path, "value")
        self._window = expire if condition.window is None else condition.window
        # For each key: when its window opened, and its hits since.
        self._counts: Keyed[list[float]] = module.keyed(f"{path} is {condition.value!r} per {condition.per}", max_keys)

    def judge(self, batch: Batch, now: float) -> Iterator[tuple[int, bool]]:
        """Count the hits, and yield each one's position and whether it passes."""
        counts, window, occurrence = self._counts, self._window, self._occurrence
        passes_late = self._condition.action == "pass"
        if window:
            counts.pop_until(now - window)
        for position, key in enumerate(batch.compute(_key_or_missing, self._groups(batch))):
            if key is MISSING:
                continue
            opened, hits = counts.get(key) or (now, 0)
            if window and now - opened >= window:
                opened, hits = now, 0
            counts.set(key, [opened, hits + 1], now)
            yield position, hits + 1 >= occurrence if passes_late else hits < occurrence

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


def _key_or_missing(group: Any) -> Any:
    return group if group is MISSING else as_key(group)
