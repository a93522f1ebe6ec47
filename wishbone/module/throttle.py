from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, PerEvent, Period, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError
from wishbone.actor.keyed import MAX_KEYS, Key, Keyed
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Output
from wishbone.actor.values import MISSING, as_key


class Throttle(Module):
    """Let at most `limit` events through in a window, which opens at the first of them.

    ```yaml
    module: flow.throttle
    arguments: {limit: 10, window: 1 minute, key: data.host, excess: drop}
    ```
    """

    inbox = Input("Events to limit.")
    outbox = Output("Events within the limit.")
    dropped = Output("The others, with `excess: drop`.")

    def __init__(
        self,
        actor_config: ActorConfig,
        limit: Annotated[Positive, Doc("How many events pass in a window.")] = 1,
        window: Annotated[Period, Doc("Its length.")] = 1,
        excess: Annotated[
            Literal["delay", "drop"], Doc("Whether further events wait in their queue, or go to `dropped`.")
        ] = "delay",
        key: Annotated[PerEvent[str | None], Doc("A field path or a template, to limit each value apart.")] = None,
        group: Annotated[
            PerEvent[str | None],
            Doc("A field path or a template. Events that share it with the last to pass count as one with it."),
        ] = None,
        max_keys: Annotated[Positive, Doc("The most windows to keep.")] = MAX_KEYS,
    ) -> None:
        super().__init__(actor_config)
        if key is not None and excess == "delay":
            raise ArgumentError("a key needs excess: drop, since one key's delay would hold up all others", "key")
        if group is not None and excess == "delay":
            raise ArgumentError("a group needs excess: drop", "group")
        self._limit = limit
        self._groups_of = None if group is None else self.selector(group, "group", required=False)
        self._last_to_pass: tuple[Key, Any] | None = None
        self._window = window
        self._delays = excess == "delay"
        self._keys_of = None if key is None else self.selector(key, "key")
        # For each key, since the time that its window opened: how many have passed.
        self._passed: Keyed[int] = self.keyed(f"windows by {key}", max_keys)

    def start(self) -> None:
        self._ask_for_allowance()

    def consume_batch(self, batch: Batch) -> None:
        self._passed.pop_until(self.clock.time() - self._window)
        if self._delays and (self._passed.get("") or 0) >= self._limit:
            self.clock.sleep(min((self._passed.oldest_time() or 0) + self._window - self.clock.time(), self._window))
            self._passed.remove("")
        now = self.clock.time()
        keys = self._keys_of(batch) if self._keys_of else [""] * len(batch)
        groups = self._groups_of(batch) if self._groups_of else [MISSING] * len(batch)
        verdicts = batch.compute(lambda key, group: self._admit(key, group, now), keys, groups)
        for passes, part in batch.split(verdicts).items():
            (self.outbox if passes else self.dropped).send_batch(part)
        self._ask_for_allowance()

    def _admit(self, value: Any, group: Any, now: float) -> bool:
        if value is MISSING:
            return False
        passed = self._passed.get(key := as_key(value))
        if passed is not None and group is not MISSING and (key, group) == self._last_to_pass:
            # The window begins when the group ends.
            self._passed.set(key, passed, now)
            return True
        if (passed or 0) < self._limit:
            self._last_to_pass = key, group
        if passed is None:
            self._passed.set(key, 1, now)
        elif passed < self._limit:
            self._passed.change(key, passed + 1)
        return (passed or 0) < self._limit

    def _ask_for_allowance(self) -> None:
        """Take no more from the queue than can pass, so that what waits is never in our hands."""
        if self._delays:
            self.batch_size = max(self._limit - (self._passed.get("") or 0), 0) or self._limit
