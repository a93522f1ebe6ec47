import copy
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wishbone import Event, FieldError

keys = st.sampled_from(["a", "b", "0", "é"])
values = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=12,
)
steps = st.lists(keys | st.integers(-3, 3), max_size=4)
ABSENT = object()


def path_of(steps):
    return "data" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)


def walk(value, steps):
    for step in steps:
        if not isinstance(value, list if isinstance(step, int) else dict):
            return ABSENT
        try:
            value = value[step]
        except LookupError:
            return ABSENT
    return value


@given(values, steps)
def test_a_path_reads_what_plain_indexing_does(data, steps):
    event = Event(data)
    assert event.get(path_of(steps), ABSENT) == walk(data, steps)
    assert event.has(path_of(steps)) == (walk(data, steps) is not ABSENT)


@given(values, steps, values)
def test_a_write_is_read_back_or_changes_nothing(data, steps, new):
    original = Event(copy.deepcopy(data))
    event = original.clone()
    try:
        event.set(path_of(steps), new)
    except FieldError:
        assert walk(data, steps) is ABSENT
        assert event.data == data
    else:
        assert event.get(path_of(steps)) == new
    assert original.data == data


def test_a_new_event_has_the_ten_fields():
    native = Event("x").to_native()
    assert uuid.UUID(native.pop("uuid")).version == 4
    assert isinstance(native.pop("timestamp"), float)
    assert native == {
        "data": "x", "uuid_previous": [], "ttl": 254, "cloned": False, "bulk": False,
        "tmp": {}, "errors": {}, "tags": []
    }  # fmt: skip


def test_parents_are_created_and_top_level_keys_added():
    event = Event()
    event.set("data.a.b", 1)
    event.set("extra", 2)
    assert event.get(None).items() >= {"data": {"a": {"b": 1}}, "extra": 2}.items()
    event.delete("extra")
    assert "extra" not in event.to_native()


def test_a_number_after_a_dot_is_a_key():
    assert not Event({"a": ["x"]}).has("data.a.0")


@pytest.mark.parametrize("field", ["data", "uuid", "ttl", "tmp", "tags", "timestamp"])
def test_the_ten_fields_cannot_be_deleted(field):
    with pytest.raises(FieldError, match=field):
        Event().delete(field)


@pytest.mark.parametrize("path", ["data..a", "data[x]", "data[0]a", "[0]"])
def test_a_malformed_path_is_refused(path):
    with pytest.raises(FieldError, match="not a field path"):
        Event().get(path)


def test_a_clone_remembers_its_ancestors():
    first = Event({"a": [1]})
    second = first.clone()
    third = second.clone()
    third.data["a"].append(2)
    assert third.get("uuid_previous") == [first.uuid, second.uuid]
    assert third.get("cloned") is True
    assert len({first.uuid, second.uuid, third.uuid}) == 3
    assert first.data == second.data == {"a": [1]}


def test_a_bulk_gives_its_members_back_unchanged():
    members = [Event({"n": 1}).clone(), Event("two")]
    members[0].tags.append("t")
    members[0].set("ttl", 9)
    bulk = Event.bulk_of(members)
    assert bulk.bulk
    assert [member.to_native() for member in bulk.members()] == [member.to_native() for member in members]


def test_a_native_event_needs_every_field():
    with pytest.raises(FieldError, match="timestamp"):
        Event.from_native(Event().to_native() | {"timestamp": 5})
