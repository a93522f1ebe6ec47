from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent, Period, Positive, Seconds
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError
from wishbone.actor.event import Event
from wishbone.actor.keyed import MAX_KEYS, Keyed
from wishbone.actor.memory import Sends
from wishbone.actor.ports import Input, Output
from wishbone.actor.template import Template
from wishbone.actor.values import MISSING, as_key
from wishbone.module.keys import keys_of
from wishbone.module.stateful import StatefulModule

_MOMENT = 1e-6


class Fresh(StatefulModule):
    """Forward events, and say on `timeout` when they stop and when they resume.

    With `key`, each value is watched apart, from its first event on. A notice then has that
    value in `tmp.<module>.key`, which its payload template can use. Time spent waiting for
    a full queue is not silence, and after a restart each countdown starts over.

    ```yaml
    module: flow.fresh
    arguments: {key: data.host, timeout: 5 minutes, expect: [web-1]}
    ```
    """

    inbox = Input("Events to watch.")
    outbox = Output("The same events, unchanged.")
    notices = Output("Alarms, then one all-clear.", name="timeout")

    def __init__(
        self,
        actor_config: ActorConfig,
        timeout_payload: Annotated[PerEvent[Any], Doc("The data of an alarm.")] = "timeout",
        recovery_payload: Annotated[PerEvent[Any], Doc("The data of an all-clear.")] = "recovery",
        timeout: Annotated[Period, Doc("The silence that raises an alarm.")] = 60,
        repeat_interval: Annotated[Seconds, Doc("The gap between alarms; 0 raises only one.")] = 60,
        key: Annotated[PerEvent[str | None], Doc("A field path or a template. Events without it only pass.")] = None,
        expect: Annotated[list[Any], Doc("Keys to watch from the start, before any event of theirs.")] = [],
        max_alarms: Annotated[
            Positive | None, Doc("Forget a key after so many alarms in a row, as for a retired host.")
        ] = None,
        max_keys: Annotated[Positive, Doc("The most keys to watch; past it, the stalest is forgotten.")] = MAX_KEYS,
    ) -> None:
        super().__init__(actor_config)
        if expect and key is None:
            raise ArgumentError("expect needs a key", "expect")
        self._alarm = self.template(timeout_payload, "timeout_payload")
        self._all_clear = self.template(recovery_payload, "recovery_payload")
        self._timeout = timeout
        self._repeat_interval = repeat_interval
        self._keys_of = None if key is None else self.selector(key, "key", required=False)
        self._expected = {as_key(value): value for value in ([None] if key is None else expect)}
        self._max_alarms = max_alarms
        # Since each key was last heard, or since its last alarm: its value, whether it was ever heard, and its alarms.
        self._heard: Keyed[list[Any]] = self.memory.keyed(f"heard by {key}", max_keys)
        self._silent: Keyed[list[Any]] = self.memory.keyed(f"silent by {key}", max_keys)
        self._timer = self.timer(self._look)
        # Replicas have only the time of day in common.
        self._now = self.clock.time if self.memory.is_shared else self.actor.unblocked_time
        # No key that appears between two looks can fall due before the second.
        self._longest_pause = min(timeout, repeat_interval or timeout)
        self._next_look = 0.0
        self._watches_expected = False

    def start(self) -> None:
        super().start()
        # The time that the router was down is not silence either.
        for state in self._heard, self._silent:
            state.set_all_times(self._now())
        self._look_in(self._timeout if self.memory.is_shared else self._longest_pause)
        self.actor.call(self._watch_expected)

    def consume_batch(self, batch: Batch) -> None:
        values = self._keys_of(batch) if self._keys_of else ()
        heard = dict(zip(keys_of(batch, values), values, strict=True)) if self._keys_of else dict(self._expected)
        heard.pop(MISSING, None)

        def rule() -> Sends:
            now, recovered = self._now(), [key for key in heard if key in self._silent] if self._silent else []
            for key in recovered:
                self._silent.remove(key)
            self._heard.set_each({key: [value, True, 0] for key, value in heard.items()}, now)
            return self._notices(self._all_clear, [heard[key] for key in recovered])

        self.memory.decide({self._heard: heard, self._silent: heard}, rule)
        self.outbox.send_batch(batch)

    def _watch_expected(self) -> None:
        def rule() -> Sends:
            for key, value in self._expected.items():
                if key not in self._silent:
                    self._heard.add(key, [value, False, 0], self._now())
            return {}

        if not self._watches_expected:
            self.memory.decide({self._heard: self._expected, self._silent: self._expected}, rule)
            self._watches_expected = True

    def _look_in(self, seconds: float) -> None:
        # At least a moment, or rounding could keep a deadline just out of reach for ever.
        self._timer.start(max(seconds, _MOMENT))
        self._next_look = self.actor.unblocked_time() + seconds

    def _look(self) -> None:
        if (blocked := self._next_look - self.actor.unblocked_time()) > _MOMENT:
            self._look_in(blocked)
            return
        self._look_in(self._longest_pause)
        # While a shared state cannot be reached, events wait unheard.
        if not self.consumer.is_stalled:
            self._watch_expected()
            self.memory.decide({self._heard: None, self._silent: None}, self._raise_alarms)
            self._look_in(self._pause)

    def _raise_alarms(self) -> Sends:
        now, silent = self._now(), []
        due = self._silent.pop_until(now - self._repeat_interval) if self._repeat_interval else []
        due += self._heard.pop_until(now - self._timeout)
        for key, (value, was_heard, alarms) in due:
            if was_heard or key in self._expected:
                silent.append(value)
                if alarms + 1 != self._max_alarms:
                    self._silent.set(key, [value, was_heard, alarms + 1], now)
        waits = (self._heard.oldest_time(), self._timeout), (self._silent.oldest_time(), self._repeat_interval)
        pauses = [since + wait - now for since, wait in waits if since is not None and wait]
        # A shared state shows only some of its oldest keys at a time.
        self._pause = 0 if due and self.memory.is_shared else min([self._longest_pause, *pauses])
        return self._notices(self._alarm, silent)

    def _notices(self, payload: Template, values: list[Any]) -> Sends:
        records = [self._notice(payload, value).freeze() for value in values]
        return {self.notices: Batch.concatenate(list(Batch.gather(records)))} if records else {}

    def _notice(self, payload: Template, value: Any) -> Event:
        notice = Event()
        if self._keys_of:
            notice.set(f"tmp.{self.name}.key", value)
        try:
            notice.data = payload.render(notice)
        except Exception as error:
            # An alarm in the wrong words is better than none.
            self.log.error(f"Sent a payload unrendered: {error}")
            notice.data = payload.source
        return notice
