import pytest

from wishbone import ConfigError
from wishbone.testing import Harness


def counter(path="data", **condition):
    return Harness("flow.count", {"conditions": {path: condition}})


@pytest.mark.parametrize(("action", "passed"), [("pass", [3, 4, 5]), ("drop", [1, 2, 3])])
@pytest.mark.parametrize("spelling", ["occurrence", "occurence"])
def test_the_documented_number_of_events_passes(action, passed, spelling):
    with counter("data.v", value="abc", window=60, action=action, **{spelling: 3}) as count:
        count.send(*({"v": "abc", "n": n} for n in range(1, 6)))
        assert [data["n"] for data in count.data()] == passed
        assert len(count.data("dropped")) == 2


def test_other_events_just_pass_in_order():
    with counter("data.v", value=1, occurrence=2, action="pass") as count:
        count.send({"v": 2}, {"v": 1}, "text", {"v": 1}, {})
        assert count.data() == [{"v": 2}, "text", {"v": 1}, {}]


def test_the_window_runs_from_the_first_hit():
    with counter(value="x", occurrence=1, window=60, action="drop") as count:
        for pause in 30, 29, 1, 0:
            count.send("x")
            count.advance(pause)
        assert [event.timestamp - count.events()[0].timestamp for event in count.events()] == [0, 60]


@pytest.mark.parametrize(("arguments", "passed"), [({}, 1), ({"expire": 10}, 2)])
def test_expire_is_the_default_window(arguments, passed):
    with Harness("flow.count", {"conditions": {"data": {"occurrence": 1, "action": "drop"}}, **arguments}) as count:
        count.send("x")
        count.advance(86400)
        count.send("x")
        assert len(count.data()) == passed


def test_ten_failed_logins_from_any_one_address_in_a_minute():
    with counter("data.result", value="failed", per="data.address", occurrence=10, window="1m", action="pass") as count:
        for n in range(1, 11):
            count.send({"result": "failed", "address": "a", "n": n}, {"result": "failed", "address": f"b{n}"})
        assert count.data() == [{"result": "failed", "address": "a", "n": 10}]


def test_without_a_value_each_is_counted_apart():
    with counter(occurrence=1, action="drop") as count:
        count.send(1, "1", {"a": 1, "b": 2}, True, 1.0, {"b": 2, "a": 1}, "x" * 999, "x" * 999)
        assert count.data() == [1, "1", {"a": 1, "b": 2}, True, "x" * 999]


def test_a_templated_value_equals_a_number():
    with counter("data.a", value="{{ data.b }}", occurrence=2, action="pass") as count:
        count.send({"a": 1, "b": 1})
        assert count.data("dropped") == [{"a": 1, "b": 1}]


def test_the_first_matching_condition_decides():
    conditions = {
        "data.a": {"value": 1, "occurrence": 1, "action": "pass"},
        "data.b": {"value": 1, "occurrence": 2, "action": "pass"},
    }
    with Harness("flow.count", {"conditions": conditions}) as count:
        count.send({"a": 1, "b": 1}, {"b": 1})
        assert count.data("dropped") == [{"b": 1}]


@pytest.mark.parametrize(
    ("condition", "message"),
    [({"occurrence": 1, "action": "pas"}, "did you mean 'pass'"), ({"action": "pass"}, "needs 'occurrence'")],
)
def test_conditions_are_checked_at_the_start(condition, message):
    with pytest.raises(ConfigError, match=message):
        counter(**condition)
