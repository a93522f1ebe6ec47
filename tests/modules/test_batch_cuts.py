"""A module that works on whole batches answers as it does one event at a time, and fails each event alone."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import assert_balanced, write
from wishbone.testing import Harness

_VALUES = st.sampled_from([1, 2, 2.5, "a", None, [1, 2], {"x": 1}, '{"x": 1}', ""])
_EVENTS = st.lists(st.one_of(st.dictionaries(st.sampled_from("kvw"), _VALUES), _VALUES), max_size=12)


def modify(*expressions):
    return "process.modify", {"expressions": list(expressions)}


def outcome(name, arguments, batches):
    with Harness(name, arguments) as harness:
        for batch in batches:
            harness.send(*batch)
        assert_balanced(harness.stop().books)
        return [(event.data, event.tmp) for event in harness.events()], harness.data("_failed")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("process.combine", {"key": "k", "aggregate": {"v": "average", "w": "min"}}),
        ("process.aggregate", {"key": "data.k", "value": "data.v"}),
        ("process.split", {"field": "data.v", "destination": "data.w"}),
        ("process.decode", {"field": "data.v"}),
        ("process.template", {"templates": {"data": {"a": ["{{ data.k + 1 }}", 0], "b": "{{ ttl }} {{ data.v }}"}}}),
        ("flow.acknowledge", {"ack_id": "data.k"}),
        modify({"set": ["{{ data.v }}", "data.w.y"]}),
        modify({"set": ["{{ data.k }}", "tmp.note.k"]}, {"copy": ["tmp.note.k", "data.copied", 0]}),
        modify({"template": ["data", "{k!r:>{w}} {v[x]}", "data"]}),
    ],
)
@settings(max_examples=25)
@given(events=_EVENTS, cut=st.integers(0, 12))
def test_any_cut_gives_the_same(name, arguments, events, cut):
    assert outcome(name, arguments, [events[:cut], events[cut:]]) == outcome(name, arguments, [[one] for one in events])


def test_placeholders_are_filled_from_data():
    name, arguments = modify({"template": ["data", "{k!r:>{w}} {v[x]} {v.x:.1f}", "data"]})
    assert outcome(name, arguments, [[{"k": "a", "w": 4, "v": {"x": 1}}]])[0][0][0] == " 'a' 1 1.0"


def test_each_item_of_a_list_descends_from_its_own_event():
    with Harness("process.split") as split:
        split.send([1, 2], [], "no list", [3])
        parents = [event.uuid for event in split.events("_success")]
        assert [event.get("uuid_previous") for event in split.events()] == [[parents[0]], [parents[0]], [parents[2]]]
        assert len({event.uuid for event in split.events()}) == 3
        assert split.data("_failed") == ["no list"]


def test_each_event_may_name_its_template_file():
    write(
        "page.html", "{% macro b(x) %}<b>{{ x }}</b>{% endmacro %}{{ b(data.x) }}{{ data.x | upper }}{{ '<i>' | safe }}"
    )
    write("note.txt", "{{ data.x }}")
    with Harness("process.template", {"filename": "{{ data.file }}"}) as template:
        template.send(*({"file": name, "x": "<a>"} for name in ("page.html", "gone.txt", "note.txt", "../note.txt")))
        assert template.data() == ["<b>&lt;a&gt;</b>&lt;A&gt;<i>", "<a>"]
        assert len(template.data("_failed")) == 2
