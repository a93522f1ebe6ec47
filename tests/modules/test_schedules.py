from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from support import Sink, module, router_of
from wishbone import ConfigError
from wishbone.testing import Harness, ManualClock

BERLIN = ZoneInfo("Europe/Berlin")


def fired(entry, start, hours, clock_class=ManualClock, **settings):
    clock = clock_class(datetime.fromisoformat(start).replace(tzinfo=BERLIN).timestamp())
    with router_of({"in": entry, "sink": Sink}, clock=clock, **settings) as router:
        clock.advance(hours * 3600)
    return [
        f"{datetime.fromtimestamp(event.timestamp, BERLIN):%m-%d %H:%M %Z}" for event in router.modules["sink"].events
    ]


def cron(expression):
    return module("input.cron", cron=expression, timezone="Europe/Berlin")


@pytest.mark.parametrize(
    ("expression", "start", "hours", "expected"),
    [
        ("*/10 * * * *", "2026-01-01 00:00", 0.4, ["01-01 00:10 CET", "01-01 00:20 CET"]),
        ("30 2 * * *", "2026-03-29 00:00", 30, ["03-29 03:00 CEST", "03-30 02:30 CEST"]),
        ("30 2 * * *", "2026-10-25 00:00", 30, ["10-25 02:30 CEST", "10-26 02:30 CET"]),
        (
            "*/30 * * * *",
            "2026-10-25 01:45",
            2.3,
            [f"10-25 {time}" for time in ("02:00 CEST", "02:30 CEST", "02:00 CET", "02:30 CET", "03:00 CET")],
        ),
        ("@daily", "2026-01-01 12:00", 24, ["01-02 00:00 CET"]),
        ("0 0 L * *", "2026-02-26 12:00", 96, ["02-28 00:00 CET"]),
        ("0 0 * * 1#1", "2026-02-26 12:00", 120, ["03-02 00:00 CET"]),
        ("0 0 15W * *", "2026-02-12 12:00", 120, ["02-16 00:00 CET"]),
        ("0 30 2 * * * *", "2026-10-25 00:00", 30, ["10-25 02:30 CEST", "10-26 02:30 CET"]),
        ("0 0 12 * * * 2020-2026/2", "2026-12-31 00:00", 72, ["12-31 12:00 CET"]),
        ("0 0 12 * * * 2027", "2026-12-31 00:00", 48, ["01-01 12:00 CET"]),
        ("0 0 1W * *", "2026-07-30 12:00", 120, ["08-03 00:00 CEST"]),
    ],
)
def test_cron(expression, start, hours, expected):
    assert fired(cron(expression), start, hours) == expected


def test_cron_can_need_both_days():
    friday_13th = module("input.cron", cron="0 0 13 * fri", timezone="Europe/Berlin", both_days=True)
    assert fired(friday_13th, "2026-01-12 12:00", 24 * 35) == ["02-13 00:00 CET"]


def test_a_timer_that_wakes_early_gives_one_event_for_its_slot():
    class Hasty(ManualClock):
        def call_later(self, seconds, callback):
            return super().call_later(seconds - 0.1 if seconds > 1 else seconds, callback)

    assert fired(cron("0 * * * *"), "2026-01-01 00:58", 1.1, Hasty) == ["01-01 01:00 CET", "01-01 02:00 CET"]


@pytest.mark.parametrize("expression", ["* * *", "61 * * * *", "0 0 30 2 *", "@sometimes"])
def test_a_bad_expression_stops_the_start(expression):
    with pytest.raises(ConfigError, match="bad cron expression"):
        Harness("input.cron", {"cron": expression})


@pytest.mark.parametrize(
    ("arguments", "expected"), [({"interval": "20m"}, ["00:20", "00:40", "01:00"]), ({"after": "5m"}, ["00:05"])]
)
def test_timer(arguments, expected):
    assert [moment[6:11] for moment in fired(module("input.timer", **arguments), "2026-01-01 00:00", 1)] == expected


def test_a_time_that_has_passed_comes_at_once_and_not_again_after_a_restart():
    modules = {
        "alarm": module("input.timer", at="2020-01-01 18:30"),
        "service": module("input.timer", interval="1d"),
        "sink": Sink,
    }
    for expected in ["timer"], []:
        clock = ManualClock()
        with router_of(modules, ["alarm.outbox -> sink.inbox"], clock=clock, state_dir="state") as router:
            clock.advance(1)
        assert router.modules["sink"].data == expected


def test_a_time_that_has_passed_does_not_come_again_after_a_finished_run():
    modules = {"alarm": module("input.timer", at="2020-01-01 18:30"), "sink": Sink}
    for expected in ["timer"], [], []:
        with router_of(modules, state_dir="state") as router:
            assert router.wait().finished
        assert router.modules["sink"].data == expected
