from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent
from wishbone.actor.config import ActorConfig
from wishbone.module.input.payload import PayloadInput
from wishbone.module.input.schedule import BothDays, CronSchedule, Zone


class Cron(PayloadInput):
    """Emit a payload at each time that a cron expression matches.

    It has five fields, six with the seconds first, or seven with the year last; `L`, `W`, `#` and names
    such as `@daily` work. If both the day of the month and the weekday are given, either will do.
    When the clocks change, a fixed time of day comes once, and a schedule such as `*/15` keeps its
    pace. Times that pass while the router is down are not made up for.

    ```yaml
    module: input.cron
    arguments: {cron: 30 2 * * mon-fri, timezone: Europe/Berlin, payload: backup}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        cron: Annotated[str, Doc("The schedule.")] = "*/10 * * * *",
        payload: Annotated[PerEvent[Any], Doc("The data.")] = "wishbone",
        timezone: Zone = None,
        both_days: BothDays = False,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, payload, **common)
        self._schedule = CronSchedule(self.clock, cron, timezone, both_days=both_days)

    def run(self) -> None:
        for _ in self._schedule.ticks():
            self.emit_payload()
