from datetime import datetime
from itertools import islice
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent, Period, Seconds, to_zone
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError
from wishbone.actor.store import LASTING
from wishbone.module.input.payload import PayloadInput
from wishbone.module.input.positions import Positions
from wishbone.module.input.schedule import Zone, every, sleep_until

_FIRED = f"{LASTING}fired"


class Timer(PayloadInput):
    """Emit a payload at an interval that does not drift, or once.

    A time given by `at` that has passed comes at once, and is not repeated after a restart.

    ```yaml
    module: input.timer
    arguments: {interval: 5 minutes, payload: tick}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        interval: Annotated[Period | None, Doc("The time between events, and before the first.")] = None,
        after: Annotated[Seconds | None, Doc("Or once, so long after the start.")] = None,
        at: Annotated[str | None, Doc("Or once, at a time such as `2027-03-01 18:30`.")] = None,
        payload: Annotated[PerEvent[Any], Doc("The data.")] = "timer",
        timezone: Zone = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, payload, **common)
        if [interval, after, at].count(None) != 2:
            raise ArgumentError("give one of interval, after and at")
        try:
            moment = at and datetime.fromisoformat(at)
        except ValueError:
            raise ArgumentError(f"{at!r} is not a time such as 2027-03-01 18:30", "at") from None
        self._at = moment and (moment if moment.tzinfo else moment.replace(tzinfo=to_zone(timezone))).timestamp()
        self._interval, self._after = interval, after
        self.is_finite = interval is None
        self._positions = Positions(self)

    def start(self) -> None:
        self._has_fired = bool(self._at) and self._positions.load().get(_FIRED) == self._at

    def run(self) -> None:
        if self._interval:
            for _ in islice(every(self.clock, self._interval), 1, None):
                self.emit_payload()
        elif not self._at:
            self.clock.sleep(self._after or 0)
            self.emit_payload()
        elif not self._has_fired:
            sleep_until(self.clock, self._at)
            self.emit_payload(on_settled=self._positions.step(_FIRED, self._at))

    def stop(self) -> None:
        self._positions.save()
