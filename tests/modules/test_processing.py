"""pack, unpack, template, split, multiline, parse, decode, encode and aggregate."""

import pytest

from support import STALLED, Numbers, module, router_of, wait_until, write
from wishbone import ConfigError, Event
from wishbone.testing import Harness


def packed(harness):
    return [[member.data for member in bulk.members()] for bulk in harness.events()]


def test_pack_emits_when_full_old_or_flushed_and_never_empty():
    with Harness("process.pack", {"bucket_size": 3, "bucket_age": 10}) as pack:
        pack.advance(25)
        pack.send(1, 2, 3, 4)
        pack.advance(9)
        assert packed(pack) == [[1, 2, 3]]
        pack.advance(1)
        pack.send(5)
        pack.send("now", "again", queue="flush")
        pack.send(6)
    assert packed(pack) == [[1, 2, 3], [4], [5], [6]]


def test_pack_groups_per_event_and_sends_the_oldest_bucket_past_its_cap():
    with Harness("process.pack", {"aggregation_key": "{{ data[0] }}", "max_keys": 2}) as pack:
        pack.send("a1", "b1", "a2")
        pack.send("c1")
        assert packed(pack) == [["a1", "a2"]]


def test_packed_events_settle_only_with_their_bulk():
    with router_of(
        {"in": module(Numbers, batches=3), "pack": module("process.pack", bucket_size=3), "sink": STALLED}
    ) as router:
        wait_until(lambda: router.books.dropped)
        assert router.modules["in"].settled == []
        router.modules["sink"].is_open.set()
        wait_until(lambda: len(router.modules["in"].settled) == 3)


def test_unpack_gives_members_back_unchanged():
    member, broken = Event({"a": 1}), Event([{"data": 1}])
    member.set("timestamp", 5.0)
    broken.set("bulk", True)
    with Harness("process.unpack") as unpack:
        unpack.send(Event.bulk_of([member]), "single", broken)
        [back] = unpack.events()
        assert (back.data, back.uuid, back.timestamp) == ({"a": 1}, member.uuid, 5)
        assert (unpack.data("dropped"), unpack.data("_failed")) == (["single"], [[{"data": 1}]])


def test_templates_all_see_the_incoming_event():
    with Harness("process.template", {"templates": {"data.a": "{{ data.b }}", "data.b": ["{{ data.a }}"]}}) as step:
        step.send({"a": 1, "b": 2})
        assert step.data() == [{"a": 2, "b": [1]}]


@pytest.mark.parametrize(("name", "expected"), [("page.txt", "<b> and <b>"), ("page.html", "&lt;b&gt; and <b>")])
def test_a_template_file(tmp_path, name, expected):
    write("part.txt", "{{ data.text }}")
    path = write(tmp_path / name, "{{ data.text }} and {% include 'part.txt' %}\n")
    with Harness("process.template", {"filename": path, "destination": "data.{{ data.to }}"}) as step:
        step.send({"text": "<b>", "to": "page"})
        assert step.data()[0]["page"] == expected


def test_an_event_picks_a_template_file_only_within_its_folder():
    write("mails/a.txt", "A")
    write("secret.txt", "B")
    with Harness("process.template", {"filename": "mails/{{ data }}.txt"}) as step:
        step.send("a", "../secret", "absent")
        assert (step.data(), step.data("_failed")) == (["A"], ["../secret", "absent"])


def test_an_argument_may_include_a_file():
    write("part.j2", "{{ data }} at {{ ttl }}")
    with Harness("process.modify", {"expressions": [{"set": ["{% include 'part.j2' %}!", "data"]}]}) as step:
        step.send("x")
        assert step.data() == ["x at 253!"]


@pytest.mark.parametrize(
    ("destination", "expected"), [("data", [1, [2]]), ("data.items", [{"id": 7, "items": 1}, {"id": 7, "items": [2]}])]
)
def test_split(destination, expected):
    with Harness("process.split", {"field": "data.items", "destination": destination}) as split:
        split.send({"items": []}, {"id": 7, "items": [1, [2]]}, {"items": "ab"})
        assert (split.data(), split.data("_failed")) == (expected, [{"items": "ab"}])
        assert len({event.uuid for event in split.events()}) == 2


@pytest.mark.parametrize("arguments", [{"start": r"^\S"}, {"continuation": r"^\s"}])
@pytest.mark.parametrize("size", [1, 2, 10])
def test_multiline_joins_and_emits_after_a_pause_and_at_a_stop(arguments, size):
    sent = [" orphan", "one", "Error", "  at f", "  at g", "two", "Error", "  at h"]
    with Harness("process.multiline", arguments) as join:
        for start in range(0, len(sent), size):
            join.send(*sent[start : start + size])
            join.advance(0.9)
        assert join.data() == [" orphan", "one", "Error\n  at f\n  at g", "two"]
        join.advance(0.1)
        assert join.data()[4:] == ["Error\n  at h"]
        join.send("last")
    assert join.data()[5:] == ["last"]


def test_multiline_keeps_sources_apart_and_caps_a_record():
    def line(path, text):
        event = Event(text)
        event.set("tmp.tail.path", path)
        return event

    with Harness("process.multiline", {"continuation": "^ ", "max_lines": 2}) as join:
        join.send(line("a", "A"), line("b", "B"), line("a", " 1"), line("b", " 2"), line("a", " 3"))
    assert sorted(join.data()) == [" 3", "A\n 1", "B\n 2"]


def test_parse_converts_numbers_and_timestamps():
    regex = [r"(?P<n>\S+) (?P<zip>\d+) at (?P<time>.+)", r"(?P<ok>yes|no)"]
    types = {"n": "int", "ok": "bool", "time": "%d/%b/%Y:%H:%M:%S %z"}
    with Harness("process.parse", {"regex": regex, "types": types}) as parse:
        parse.send("5 01234 at 01/Jan/1970:01:00:09 +0100", "- 1 at -", "yes", "x 1 at -", "other", 5)
        assert parse.data() == [
            {"n": 5, "zip": "01234", "time": 9},
            {"n": None, "zip": "1", "time": None},
            {"ok": True},
        ]
        assert [event.errors["module"][2] for event in parse.events("_failed")] == [
            "n is 'x', which is not a valid int", "data matches no regex", "data is a number, not text"
        ]  # fmt: skip
    with pytest.raises(ConfigError, match="did you mean 'time'"):
        Harness("process.parse", {"regex": regex, "types": {"tim": "int"}})


def test_decode_and_encode_a_field():
    with Harness("process.decode", {"field": "data.m"}) as decode:
        decode.send({"m": '{"a": 1}'}, {"m": "{"}, {"m": "1\n2"})
        assert (decode.data(), len(decode.data("_failed"))) == ([{"m": {"a": 1}}], 2)
    with Harness("process.decode", {"many": True}, protocol="csv") as decode:
        decode.send("a,b\n1,2\n")
        assert decode.data() == [[{"a": "1", "b": "2"}]]
    for protocol, expected in ("json", "[1]"), ("msgpack", b"\x91\x01"):
        with Harness("process.encode", protocol=protocol) as encode:
            encode.send([1])
            assert encode.data() == [expected]


def test_aggregate_per_key_and_window():
    with Harness("process.aggregate", {"key": "data.k", "value": "data.v", "window": 60}) as aggregate:
        start = aggregate.clock.time()
        aggregate.advance(30)
        aggregate.send({"k": "a", "v": 1}, {"k": "b", "v": 5}, {"k": "a", "v": "2"})
        aggregate.send({"k": "a", "v": 4})
        aggregate.advance(30)
        window = {"start": start, "end": start + 60}
        assert aggregate.data() == [
            {"key": "a", **window, "count": 2, "sum": 5, "min": 1, "max": 4, "average": 2.5},
            {"key": "b", **window, "count": 1, "sum": 5, "min": 5, "max": 5, "average": 5},
        ]
        assert aggregate.data("_failed") == [{"k": "a", "v": "2"}]
        aggregate.advance(600)
        aggregate.send({"k": "a", "v": 1})
    assert [total["start"] - start for total in aggregate.data()] == [0, 0, 660]


@pytest.mark.parametrize("huge", [10**400, -(10**308), 1e308], ids=["digits", "integer", "float"])
def test_aggregate_fails_alone_a_value_that_would_overflow_the_sum(huge):
    with Harness("process.aggregate", {"value": "data"}) as aggregate:
        aggregate.send(1, huge, huge, 2.5)
        assert aggregate.data("_failed") == [huge, huge]
    assert [(total["count"], total["sum"]) for total in aggregate.data()] == [(2, 3.5)]


def test_aggregate_past_its_cap_sends_early_and_loses_no_count():
    with Harness("process.aggregate", {"key": "data", "max_keys": 10}) as aggregate:
        for number in range(35):
            aggregate.send(number % 15)
        assert aggregate.data()
    assert sum(total["count"] for total in aggregate.data()) == 35
