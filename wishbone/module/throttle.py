from itertools import repeat
from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, PerEvent, Period, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError
from wishbone.actor.keyed import MAX_KEYS, Key, Keyed
from wishbone.actor.memory import Sends
from wishbone.actor.ports import Input, Output
from wishbone.actor.retries import UNTRIED
from wishbone.actor.values import MISSING
from wishbone.module.keys import keys_of
from wishbone.module.stateful import StatefulModule, by_verdict


class Throttle(StatefulModule):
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
        # Under the empty key: the key and the group of the last event to pass.
        self._last: Keyed[list[Key]] = self.memory.keyed(f"last group by {group}", 1)
        self._window = window
        self._delays = excess == "delay"
        self._keys_of = None if key is None else self.selector(key, "key")
        # For each key, since the time that its window opened: how many have passed.
        self._passed: Keyed[int] = self.memory.keyed(f"windows by {key}", max_keys)

    def start(self) -> None:
        super().start()
        self._ask_for_allowance()

    def consume_batch(self, batch: Batch) -> None:
        self._passed.pop_until(self.clock.time() - self._window)
        if self._delays and (self._passed.get("") or 0) >= self._limit:
            self.clock.sleep(min((self._passed.oldest_time() or 0) + self._window - self.clock.time(), self._window))
            self._passed.remove("")
        keys = keys_of(batch, self._keys_of(batch)) if self._keys_of else [""] * len(batch)
        groups = keys_of(batch, self._groups_of(batch)) if self._groups_of else [MISSING] * len(batch)
        verdicts: list[bool] = []

        def rule() -> Sends:
            now = self.clock.time()
            self._passed.pop_until(now - self._window)
            verdicts[:] = map(self._admit, keys, groups, repeat(now))
            if self._delays:
                return {self.outbox: batch[: sum(verdicts)]}
            return by_verdict(batch, verdicts, self.outbox, self.dropped)

        self.memory.decide({self._passed: keys, self._last: [""]}, rule)
        if self._delays:
            # A replica has used some of the allowance.
            batch[sum(verdicts) :].fail_all(UNTRIED)
        self._ask_for_allowance()

    def _admit(self, key: Any, group: Any, now: float) -> bool:
        if key is MISSING:
            return False
        passed = self._passed.get(key)
        if self._groups_of:
            if passed is not None and group is not MISSING and self._last.get("") == [key, group]:
                # The window begins when the group ends.
                self._passed.set(key, passed, now)
                return True
            if (passed or 0) < self._limit:
                self._last.set("", [] if group is MISSING else [key, group], now)
        if passed is None:
            self._passed.set(key, 1, now)
        elif passed < self._limit:
            self._passed.change(key, passed + 1)
        return (passed or 0) < self._limit

    def _ask_for_allowance(self) -> None:
        """Take no more from the queue than can pass, so that what waits is never in our hands."""
        if self._delays:
            self.batch_size = max(self._limit - (self._passed.get("") or 0), 0) or self._limit
