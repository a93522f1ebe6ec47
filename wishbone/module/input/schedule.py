"""When an input acts: at intervals, or by a cron expression."""

import calendar
import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Annotated

from wishbone.actor.arguments import Doc, Timezone, to_zone
from wishbone.actor.clock import Clock
from wishbone.actor.errors import ArgumentError

Cron = Annotated[str | None, Doc("Instead of an interval, a schedule as `input.cron` takes.")]
Zone = Annotated[Timezone | None, Doc("The schedule's time zone. By default, this machine's.")]
BothDays = Annotated[bool, Doc("Whether `cron` needs both its day of the month and its weekday, rather than either.")]

_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# The wall clock may be set while we wait.
_LONGEST_SLEEP = 60


def sleep_until(clock: Clock, epoch: float) -> None:
    while (remaining := epoch - clock.time()) > 0:
        clock.sleep(min(remaining, _LONGEST_SLEEP))


def every(clock: Clock, interval: float) -> Iterator[None]:
    """Yield at once and then on the beat. Beats that pass while the caller is busy are left out."""
    start, beat = clock.monotonic(), 0
    while True:
        yield
        beat = max(beat + 1, int((clock.monotonic() - start) // interval) + 1)
        clock.sleep(start + beat * interval - clock.monotonic())


def ticks(
    clock: Clock, interval: float | None, cron: str | None, timezone: str | None, *, both_days: bool = False
) -> Iterator[object]:
    """Check a schedule, and return its ticks. With neither an interval nor a cron, there is one."""
    if cron is None:
        return iter([None]) if interval is None else every(clock, interval)
    if interval is not None:
        raise ArgumentError("give either interval or cron", "cron")
    return CronSchedule(clock, cron, timezone, both_days=both_days).ticks()


class CronSchedule:
    def __init__(self, clock: Clock, expression: str, timezone: str | None, *, both_days: bool = False) -> None:
        from cronsim import CronSimError

        self._clock = clock
        self._zone = to_zone(timezone)
        fields = _NAMED.get(expression.strip().lower(), expression).replace("?", "*").split()
        self._needs_both_days = both_days
        self._years = _years(fields.pop()) if len(fields) == 7 else None
        # Only with five fields does cronsim keep to its rules for when the clocks change.
        fields = fields[1:] if len(fields) == 6 and fields[0] == "0" else fields
        # cronsim lacks `15W`, the weekday nearest to a day, so we pick those among all days.
        nearest = re.fullmatch(r"([1-9]|[12]\d|3[01])W", fields[-3].upper()) if len(fields) > 2 else None
        self._nearest_to = int(nearest[1]) if nearest else None
        self._expression = " ".join([*fields[:-3], "*", *fields[-2:]] if nearest else fields)
        try:
            self._slot_after(clock.time())
        except (CronSimError, ValueError, StopIteration) as error:
            raise ArgumentError(
                f"bad cron expression {expression!r}: {str(error).lower() or 'it never matches'}", "cron"
            ) from None

    def ticks(self) -> Iterator[float]:
        slot = self._clock.time()
        while True:
            try:
                slot = self._slot_after(max(slot, self._clock.time()))
            except StopIteration:
                return
            sleep_until(self._clock, slot)
            yield slot

    def _slot_after(self, epoch: float) -> float:
        from cronsim import CronSim

        after = datetime.fromtimestamp(epoch, self._zone)
        for _ in range(4000):
            slots = CronSim(self._expression, after)
            slots.day_and |= self._needs_both_days
            slot = next(slots)
            if self._years and slot.year not in self._years:
                year = next(year for year in self._years if year > slot.year)
                after = datetime(year - 1, 12, 31, 23, 59, 59, tzinfo=self._zone)
                continue
            is_right_day = self._nearest_to is None or slot.date() == _nearest_weekday(slot.date(), self._nearest_to)
            # In the repeated hour of autumn, the slot that comes next on the dial may be past.
            if is_right_day and slot.timestamp() > epoch:
                return slot.timestamp()
            after = slot if is_right_day else slot.replace(hour=23, minute=59, second=59)
        raise StopIteration


def _years(field: str) -> list[int]:
    years: set[int] = set()
    for term in field.split(","):
        if not (parts := re.fullmatch(r"(?:\*|(\d{4})(?:-(\d{4}))?)(?:/([1-9]\d{0,3}))?", term)):
            raise ArgumentError(f"bad cron expression: {term!r} is not a year, or a range of years", "cron")
        last = parts[2] or (not parts[3] and parts[1]) or 2199
        years.update(range(int(parts[1] or 1970), int(last) + 1, int(parts[3] or 1)))
    return sorted(years) or [0]


def _nearest_weekday(in_month: date, day: int) -> date | None:
    length = calendar.monthrange(in_month.year, in_month.month)[1]
    if day > length:
        return None
    wanted = in_month.replace(day=day)
    shift = {calendar.SATURDAY: -1 if day > 1 else 2, calendar.SUNDAY: 1 if day < length else -2}
    return wanted + timedelta(shift.get(wanted.weekday(), 0))
