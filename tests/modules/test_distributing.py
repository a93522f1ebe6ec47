"""fanout, funnel, roundrobin and switch."""

import pytest

from support import bootstrap, lines, module
from wishbone import ConfigError, Event
from wishbone.testing import Harness


def test_fanout_gives_each_queue_a_clone():
    original = Event({"n": 1})
    with Harness("flow.fanout", queues=["a", "b"]) as fanout:
        fanout.send(original)
        [a], [b] = fanout.events("a"), fanout.events("b")
    assert a.data == b.data == {"n": 1}
    assert a.get("uuid_previous") == b.get("uuid_previous") == [original.uuid]
    assert a.uuid != b.uuid


def test_funnel_forwards_from_any_queue_without_cloning():
    first, second = Event(1), Event(2)
    with Harness("flow.funnel") as funnel:
        funnel.send(first, queue="one")
        funnel.send(second, queue="two")
        assert [event.uuid for event in funnel.events()] == [first.uuid, second.uuid]


def test_roundrobin_keeps_strict_order_across_batches():
    with Harness("flow.roundrobin", queues=["c", "a", "b"]) as roundrobin:
        for batch in [0], [1, 2, 3, 4], [5, 6]:
            roundrobin.send(*batch)
        assert [roundrobin.data(queue) for queue in "cab"] == [[0, 3, 6], [1, 4], [2, 5]]
        assert {event.ttl for event in roundrobin.events("c")} == {252}


def test_roundrobin_at_random_deals_each_event_once():
    with Harness("flow.roundrobin", {"randomize": True}, queues=["a", "b"]) as roundrobin:
        roundrobin.send(*range(200))
        assert sorted(roundrobin.data("a") + roundrobin.data("b")) == list(range(200))
        assert roundrobin.data("a") not in ([], list(range(200)), list(range(0, 200, 2)))


def test_switch_follows_its_switch_queue_and_refuses_bad_targets():
    with Harness("flow.switch", queues=["other"]) as switch:
        for number, target in enumerate(["inbox", "other", "switch", "_failed", "nope", "outbox"]):
            switch.send(target, queue="switch")
            switch.send(number)
        assert (switch.data(), switch.data("other")) == ([0, 5], [1, 2, 3, 4])
        assert sum(log["level"] == 3 for log in switch.data("_logs")) == 4


def test_switch_renders_outgoing_for_each_event():
    with Harness("flow.switch", {"outgoing": "{{ data }}"}, queues=["a", "b"]) as switch:
        switch.send("a", "b", "inbox", "a")
        assert (switch.data("a"), switch.data("b"), switch.data("_failed")) == (["a", "a"], ["b"], ["inbox"])


@pytest.mark.parametrize("outgoing", ["inbox", "switch", "nope"])
def test_switch_refuses_a_fixed_bad_target_at_the_start(outgoing):
    with pytest.raises(ConfigError, match="unknown outgoing queue"):
        Harness("flow.switch", {"outgoing": outgoing})


def test_switch_advances_a_cycle(cli):
    modules = {"in": module("input.stdin"), "switch": module("flow.switch", outgoing="{{ next() }}")}
    bootstrap(
        modules | {name: module("output.file", path=name) for name in "ab"},
        ["in.outbox -> switch.inbox", "switch.a -> a.inbox", "switch.b -> b.inbox"],
        template_functions={
            "next": {"function": "wishbone.function.template.cycle", "arguments": {"values": ["a", "b"]}}
        },
    )
    cli.start(stdin="1\n2\n3\n")
    assert (lines("a"), lines("b")) == (["1", "3"], ["2"])
