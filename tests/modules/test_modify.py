import pytest

from wishbone import ConfigError
from wishbone.testing import Harness


def modifier(*expressions):
    return Harness("process.modify", {"expressions": list(expressions)})


@pytest.mark.parametrize(
    ("expression", "before", "after"),
    [
        ({"set": ["prod", "data.env"]}, {"a": 1}, {"a": 1, "env": "prod"}),
        ({"set": ["{{ data.a + 1 }}", "data.b.c"]}, {"a": 1}, {"a": 1, "b": {"c": 2}}),
        ({"set": [0, "data[-1]"]}, [1, 2], [1, 0]),
        ({"set": [1, "data.a"]}, None, {"a": 1}),
        ({"copy": ["data.a", "data.b", "{{ data.absent }}"]}, {"a": None}, {"a": None, "b": None}),
        ({"copy": ["data.a", "data.b", "none"]}, {}, {"b": "none"}),
        ({"delete": ["data.a"]}, {"a": 1, "b": 2}, {"b": 2}),
        ({"delete": ["data.a.b"]}, {}, {}),
        ({"add_item": [{"n": 2}, "data"]}, [1], [1, {"n": 2}]),
        ({"del_item": [1, "data"]}, [1, 2, 1], [2, 1]),
        ({"lowercase": ["data"]}, "ÉA", "éa"),
        ({"uppercase": ["data.a"]}, {"a": "b"}, {"a": "B"}),
        ({"extract": ["data", r"(?P<user>\w+)@(?P<host>\w+)", "data"]}, "me@here!", {"user": "me", "host": "here"}),
        ({"replace": [r"(\d)", r"<\1>", "data"]}, 12, "<1><2>"),
        ({"replace": ["x", "{{ data.new }}", "data.old"]}, {"old": "x", "new": r"\1"}, {"old": r"\1", "new": r"\1"}),
        ({"join": ["data", ", ", "data"]}, ["a", "b"], "a, b"),
        ({"merge": ["data.a", "data.b", "data"]}, {"a": [1], "b": [2]}, [1, 2]),
        ({"merge": ["data.a", "data.b", "data"]}, {"a": "x", "b": "y"}, "xy"),
        ({"template": ["data", "{a:.1f} {b[c]} {d[0]}", "data"]}, {"a": 1, "b": {"c": 2}, "d": [3]}, "1.0 2 3"),
        ({"time": ["data", "YYYY-MM-DD HH:mm:ss ZZ"]}, None, "2027-01-15 08:00:00 +00:00"),
    ],
)
def test_expression(expression, before, after):
    with modifier(expression) as modify:
        modify.send(before)
        assert modify.data() == modify.data("_success") == [after]


@pytest.mark.parametrize(
    ("expression", "good", "bad", "message"),
    [
        ({"set": [1, "data.v.a"]}, {}, "text", "cannot write the key 'a' into text"),
        ({"lowercase": ["data.v"]}, "A", 5, "data.v is a number, not text"),
        ({"lowercase": ["data.v.a"]}, {"a": "A"}, {}, "no field data.v.a"),
        ({"extract": ["data.v", "a", "data.v"]}, "a", "ba", "does not match"),
        ({"del_item": [1, "data.v"]}, [1], [], "does not hold 1"),
        ({"merge": ["data.v", "data.v", "data.v"]}, [], {}, "a mapping, not a list"),
        ({"template": ["data.v", "{a.__class__}", "data.v"]}, {"a": {"__class__": 1}}, {"a": 1}, "nothing fills"),
    ],
)
def test_a_failed_expression_fails_its_event_as_it_entered(expression, good, bad, message):
    with modifier({"set": [True, "data.touched"]}, expression, {"add_item": ["seen", "tags"]}) as modify:
        modify.send({"v": good}, {"v": bad}, {"v": good})
        assert [event.tags for event in modify.events()] == [["seen"], ["seen"]]
        [failed] = modify.events("_failed")
        assert (failed.data, failed.tags) == ({"v": bad}, [])
        assert message in failed.errors["module"][2]


def test_other_fields_than_data():
    with modifier({"set": ["{{ data }}", "tmp.a.b"]}, {"copy": ["tmp.a", "extra", 0]}, {"set": [5, "ttl"]}) as modify:
        modify.send(1, 2)
        assert [(event.get("extra"), event.ttl) for event in modify.events()] == [({"b": 1}, 4), ({"b": 2}, 4)]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ({"sett": [1, "data"]}, "did you mean 'set'"),
        ({"set": [1]}, r"set takes \[value, key\]"),
        ({"set": [1, "uuid"]}, "uuid cannot be changed"),
        ({"set": [1, "data..a"]}, "not a field path"),
        ({"set": [1, "data.{{ data.k }}"]}, "cannot differ between events"),
        ({"replace": ["(", "", "data"]}, "unterminated"),
        ({"set": [1, "data"], "delete": ["data.a"]}, "one expression in each"),
    ],
)
def test_expressions_are_checked_at_the_start(expression, message):
    with pytest.raises(ConfigError, match=message):
        modifier(expression)
