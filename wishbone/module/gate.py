from collections.abc import Callable
from datetime import date, datetime, time
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

from wishbone.actor.arguments import Doc, Timezone, to_zone
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Output

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


class Gate(Module):
    """Pass events only at certain times. Every test given must hold at the moment that an event comes.

    ```yaml
    module: flow.gate
    arguments:
      start_time: 8:00
      end_time: 18:00
      weekdays: [mon, tue, wed, thu, fri]
      except_dates: [2027-12-24]
      timezone: Europe/Berlin
    ```
    """

    inbox = Input("Events to let through.")
    outbox = Output("Events that came while the gate was open.")
    dropped = Output("The others.")

    def __init__(
        self,
        actor_config: ActorConfig,
        start_time: Annotated[str, Doc("When it opens each day.")] = "00:00",
        end_time: Annotated[
            str, Doc("Its last open second. If that is before the start, it is open over midnight.")
        ] = "23:59:59",
        weekdays: Annotated[list[Weekday], Doc("The days of the week: `mon` to `sun`.")] = [],
        days: Annotated[list[Annotated[int, Meta(ge=1, le=31)]], Doc("The days of the month.")] = [],
        months: Annotated[list[Annotated[int, Meta(ge=1, le=12)]], Doc("The months, from 1.")] = [],
        start_date: Annotated[str | None, Doc("The first day, as `YYYY-MM-DD`.")] = None,
        end_date: Annotated[str | None, Doc("The last day.")] = None,
        except_dates: Annotated[list[str], Doc("Days on which it stays shut.")] = [],
        timezone: Annotated[Timezone | None, Doc("By default, this machine's.")] = None,
    ) -> None:
        super().__init__(actor_config)
        self._times = _read(_time, start_time, "start_time"), _read(_time, end_time, "end_time")
        self._first = _read(date.fromisoformat, start_date, "start_date") if start_date else date.min
        self._last = _read(date.fromisoformat, end_date, "end_date") if end_date else date.max
        self._holidays = {_read(date.fromisoformat, day, "except_dates") for day in except_dates}
        self._calendar = [get_args(Weekday).index(name) for name in weekdays], days, months
        self._zone = to_zone(timezone)

    def consume_batch(self, batch: Batch) -> None:
        is_open = self._is_open(datetime.fromtimestamp(int(self.clock.time()), self._zone))
        (self.outbox if is_open else self.dropped).send_batch(batch)

    def _is_open(self, now: datetime) -> bool:
        start, end = self._times
        in_hours = start <= now.time() <= end if start <= end else not end < now.time() < start
        on_day = all(
            not allowed or today in allowed
            for today, allowed in zip((now.weekday(), now.day, now.month), self._calendar, strict=True)
        )
        return in_hours and on_day and self._first <= now.date() <= self._last and now.date() not in self._holidays


def _time(text: str) -> time:
    return datetime.strptime(text, "%H:%M:%S" if text.count(":") == 2 else "%H:%M").time()


def _read(parse: Callable[[str], Any], text: str, argument: str) -> Any:
    try:
        return parse(text)
    except ValueError:
        raise ArgumentError(
            f"{text!r} is not a {'time such as 18:30' if parse is _time else 'date such as 2027-12-31'}", argument
        ) from None
