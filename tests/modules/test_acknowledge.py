import pytest

from support import STALLED, module, router_of
from wishbone import Event
from wishbone.testing import Harness, settle


@pytest.mark.parametrize("ack_id", ["data.id", "{{ data.id }}"])
def test_an_id_is_taken_until_acknowledged(ack_id):
    with Harness("flow.acknowledge", {"ack_id": ack_id}) as ack:
        ack.send({"id": 1, "n": "a"}, {"id": 1, "n": "b"}, {"id": [2], "n": "c"})
        first, _ = ack.events()
        assert first.tmp["module"] == {"ack_id": 1}
        ack.send(first, queue="acknowledge")
        ack.send({"id": 1, "n": "d"}, {"id": [2], "n": "e"})
        assert [data["n"] for data in ack.data()] == ["a", "c", "d"]
        assert [data["n"] for data in ack.data("dropped")] == ["b", "e"]


def test_without_ack_id_every_event_has_its_own():
    with Harness("flow.acknowledge") as ack:
        ack.send(*["same"] * 3000)
        assert len({event.tmp["module"]["ack_id"] for event in ack.events()}) == 3000


def test_an_event_without_the_id_fails():
    with Harness("flow.acknowledge", {"ack_id": "data.id"}) as ack:
        ack.send({}, {}, {"id": None})
        assert (ack.data(), ack.data("_failed")) == ([{"id": None}], [{}, {}])


def test_ids_expire():
    with Harness("flow.acknowledge", {"ack_id": "data", "expire": "1 minute"}) as ack:
        for pause in 59, 1, 0:
            ack.send("a")
            ack.advance(pause)
        assert (len(ack.data()), len(ack.data("dropped"))) == (2, 1)


def test_past_the_cap_the_oldest_id_is_freed():
    with Harness("flow.acknowledge", {"ack_id": "data", "max_keys": 2}) as ack:
        ack.send("a", "b", "c", "c", "a")
        assert ack.data() == ["a", "b", "c", "a"]
        assert "max_keys" in ack.data("_logs")[0]["message"]


def test_misrouted_events_are_dropped_with_a_warning():
    with Harness("flow.acknowledge", {"ack_id": "data"}) as ack:
        ack.send("a")
        ack.send(*ack.events())
        ack.send("b", queue="acknowledge")
        assert ack.data() == ["a"]
        assert [log["txt_level"] for log in ack.data("_logs")] == ["warning", "warning"]


def test_acknowledgements_are_served_while_the_outbox_is_full():
    with router_of({"ack": module("flow.acknowledge", ack_id="data"), "sink": STALLED}, queue_size=1) as router:
        for data in "abcd":
            router.send("ack.inbox", data)
            settle()
        receipt = Event()
        receipt.set("tmp.ack.ack_id", "a")
        router.send("ack.acknowledge", receipt)
        settle()
        assert router.books.dropped == {"consumed by ack": 1}
        router.modules["sink"].is_open.set()
        router.send("ack.inbox", "a", "b")
    assert router.modules["sink"].data == list("abcda")
