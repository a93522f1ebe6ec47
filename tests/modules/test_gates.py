"""filter, throttle, dedupe and gate."""

import pytest

from support import write
from wishbone import ConfigError
from wishbone.testing import Harness

EVENTS = [{"n": 1, "text": "ERROR a"}, {"n": 7, "text": "error b"}, {"n": 9}, "plain"]


@pytest.mark.parametrize(
    ("arguments", "passing"),
    [
        ({"when": "{{ data.n > 5 }}"}, [1, 2]),
        ({"when": "{{ data.n > 5 }}", "invert": True}, [0, 3]),
        ({"regex": "^ERROR", "field": "data.text"}, [0]),
        ({"regex": ["^ERROR", "b$"], "field": "data.text"}, [0, 1]),
        ({"regex": "^ERROR", "field": "data.text", "ignore_case": True, "when": "{{ data.n > 5 }}"}, [1]),
        ({"regex_file": "patterns"}, [3]),
        ({"jsonpath": "$.text"}, [0, 1]),
        ({"jsonpath": "$[?@ > 8]"}, [2]),
    ],
)
def test_filter(arguments, passing):
    write("patterns", "\ufeff^pla\r\n\r\n")
    with Harness("flow.filter", arguments) as step:
        step.send(*EVENTS)
        assert step.data() == [EVENTS[at] for at in passing]
        assert len(step.data("dropped")) == len(EVENTS) - len(passing)


@pytest.mark.parametrize(
    ("module", "arguments", "message"),
    [
        ("filter", {}, "needs when"),
        ("filter", {"when": "data.n > 5"}, "one expression"),
        ("filter", {"when": "{{ data.n }} > {{ 5 }}"}, "one expression"),
        ("filter", {"regex": "("}, "bad regex"),
        ("filter", {"regex_file": "absent"}, "cannot read absent"),
        ("filter", {"jsonpath": "$[?"}, "bad JSONPath"),
        ("throttle", {"key": "data"}, "needs excess: drop"),
        ("throttle", {"window": 0}, "window"),
        ("gate", {"start_time": "25:00"}, "not a time"),
        ("gate", {"timezone": "Europe/Berln"}, "did you mean 'Europe/Berlin'"),
    ],
)
def test_arguments_are_checked(module, arguments, message):
    with pytest.raises(ConfigError, match=message):
        Harness(f"flow.{module}", arguments)


def test_throttle_delays_in_order():
    with Harness("flow.throttle", {"limit": 2, "window": 10}) as throttle:
        throttle.send(1)
        throttle.send(2, 3, 4, 5)
        for passed in 2, 4, 5:
            assert throttle.data() == [1, 2, 3, 4, 5][:passed]
            throttle.advance(10)


def test_throttle_drops_per_key_and_drops_do_not_extend_the_window():
    with Harness("flow.throttle", {"limit": 2, "window": 10, "key": "data", "excess": "drop"}) as throttle:
        throttle.send(*"aaba")
        throttle.advance(9)
        throttle.send(*"abb")
        throttle.advance(1)
        throttle.send("a")
        assert (throttle.data(), throttle.data("dropped")) == (list("aabba"), list("aab"))


def test_dedupe_remembers_for_its_window_and_up_to_its_cap():
    with Harness("flow.dedupe", {"window": 60, "max_keys": 2}) as dedupe:
        dedupe.send({"a": 1, "b": 2}, {"b": 2, "a": 1}, "x")
        dedupe.advance(59)
        dedupe.send("x")
        dedupe.advance(1)
        dedupe.send("x", "y", "z", "x")
        assert dedupe.data() == [{"a": 1, "b": 2}, "x", "x", "y", "z", "x"]


@pytest.mark.parametrize(
    ("arguments", "is_open"),
    [
        ({"start_time": "8:00", "end_time": "08:00"}, True),
        ({"start_time": "8:00:01"}, False),
        ({"start_time": "22:00", "end_time": "8:00"}, True),
        ({"start_time": "22:00", "end_time": "7:59"}, False),
        ({"end_time": "8:30", "timezone": "Europe/Berlin"}, False),
        ({"weekdays": ["fri"], "days": [15], "months": [1], "end_date": "2027-01-15"}, True),
        ({"weekdays": ["sat", "sun"]}, False),
        ({"start_date": "2027-01-16"}, False),
        ({"except_dates": ["2027-01-15"]}, False),
    ],
)
def test_gate_on_friday_15_january_2027_at_eight(arguments, is_open):
    with Harness("flow.gate", {"timezone": "UTC"} | arguments) as gate:
        gate.send("x")
        assert (gate.data(), gate.data("dropped")) == ((["x"], []) if is_open else ([], ["x"]))
