from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent, Period, Positive, Seconds
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError
from wishbone.actor.event import Event
from wishbone.actor.keyed import MAX_KEYS, Key, Keyed
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Output
from wishbone.actor.template import Template
from wishbone.actor.values import MISSING, as_key


class Fresh(Module):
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
        self._expected = [None] if key is None else expect
        self._max_alarms = max_alarms
        # Since each key was last heard, or since its last alarm: its value, whether it was ever heard, and its alarms.
        self._heard: Keyed[list[Any]] = self.keyed(f"heard by {key}", max_keys)
        self._silent: Keyed[list[Any]] = self.keyed(f"silent by {key}", max_keys)
        self._timer = self.timer(self._raise_alarms)

    def start(self) -> None:
        # The time that the router was down is not silence either.
        now = self.actor.unblocked_time()
        expected = {as_key(value): value for value in self._expected}
        for state in self._heard, self._silent:
            state.set_all_times(now)
            for key, (_, was_heard, _) in state.items():
                if not was_heard and key not in expected:
                    state.remove(key)
        for key, value in expected.items():
            if key not in self._silent:
                self._heard.add(key, [value, False, 0], now)
        self._set_timer()

    def consume_batch(self, batch: Batch) -> None:
        now, has_recovered = self.actor.unblocked_time(), False
        values = self._keys_of(batch) if self._keys_of else self._expected
        heard: dict[Key, Any] = {as_key(value): value for value in values if value is not MISSING}
        had_none = not self._heard
        for key, value in heard.items():
            if key in self._silent:
                self._silent.remove(key)
                self._notify(self._all_clear, value)
                has_recovered = True
            self._heard.set(key, [value, True, 0], now)
        if had_none or has_recovered:
            self._set_timer()
        self.outbox.send_batch(batch)

    def _raise_alarms(self) -> None:
        now = self.actor.unblocked_time()
        due = self._silent.pop_until(now - self._repeat_interval) if self._repeat_interval else []
        for key, (value, was_heard, alarms) in due + self._heard.pop_until(now - self._timeout):
            if alarms + 1 != self._max_alarms:
                self._silent.set(key, [value, was_heard, alarms + 1], now)
            self._notify(self._alarm, value)
        self._set_timer()

    def _set_timer(self) -> None:
        waits = (self._heard.oldest_time(), self._timeout), (self._silent.oldest_time(), self._repeat_interval)
        if deadlines := [since + wait for since, wait in waits if since is not None and wait]:
            # At least a moment, or rounding could keep a deadline just out of reach for ever.
            self._timer.start(max(min(deadlines) - self.actor.unblocked_time(), 1e-6))

    def _notify(self, payload: Template, value: Any) -> None:
        notice = Event()
        if self._keys_of:
            notice.set(f"tmp.{self.name}.key", value)
        try:
            notice.data = payload.render(notice)
        except Exception as error:
            # An alarm in the wrong words is better than none.
            self.log.error(f"Sent a payload unrendered: {error}")
            notice.data = payload.source
        self.notices.send(notice)
