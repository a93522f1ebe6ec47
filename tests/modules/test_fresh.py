from support import STALLED, Sink, module, router_of
from wishbone.testing import Harness, ManualClock, settle

PER_HOST = {
    "key": "data.host",
    "timeout_payload": "{{ tmp.module.key }} silent",
    "recovery_payload": "{{ tmp.module.key }} back",
    "repeat_interval": 0,
}


def test_silence_raises_alarms_and_then_one_all_clear():
    with Harness("flow.fresh", {"timeout": 60, "repeat_interval": 10}) as fresh:
        fresh.advance(59)
        fresh.send("a")
        fresh.advance(59)
        assert fresh.data("timeout") == []
        fresh.advance(21)
        fresh.send("b", "c")
        fresh.advance(59)
        assert fresh.data("timeout") == ["timeout", "timeout", "timeout", "recovery"]
        assert fresh.data() == ["a", "b", "c"]


def test_a_repeat_interval_of_zero_raises_one_alarm():
    with Harness("flow.fresh", {"repeat_interval": 0}) as fresh:
        fresh.advance(86400)
        assert fresh.data("timeout") == ["timeout"]


def test_payloads_are_rendered_when_emitted():
    with Harness("flow.fresh", {"timeout_payload": {"at": "{{ epoch() }}"}}) as fresh:
        start = fresh.clock.time()
        fresh.advance(120)
        assert fresh.data("timeout") == [{"at": start + 60}, {"at": start + 120}]


def test_any_one_host_fell_silent():
    with Harness("flow.fresh", PER_HOST | {"expect": ["never"]}) as fresh:
        fresh.send({"host": "a"}, {"host": "b"}, "no host")
        fresh.advance(30)
        fresh.send({"host": "a"})
        fresh.advance(30)
        fresh.send({"host": "b"})
        fresh.advance(30)
        assert fresh.data("timeout") == ["never silent", "b silent", "b back", "a silent"]
        assert len(fresh.data()) == 5


def test_a_new_key_is_on_time_while_a_long_repeat_is_pending():
    with Harness("flow.fresh", PER_HOST | {"repeat_interval": "1h", "expect": ["a"]}) as fresh:
        fresh.advance(60)
        fresh.send({"host": "b"})
        fresh.advance(60)
        assert fresh.data("timeout") == ["a silent", "b silent"]


def test_past_the_cap_the_stalest_key_is_forgotten():
    with Harness("flow.fresh", PER_HOST | {"max_keys": 2}) as fresh:
        fresh.send({"host": "a"}, {"host": "b"}, {"host": "c"})
        fresh.advance(60)
        assert fresh.data("timeout") == ["b silent", "c silent"]


def test_time_spent_blocked_is_not_silence():
    clock = ManualClock()
    modules = {"fresh": module("flow.fresh", timeout=60), "slow": STALLED, "alarms": Sink}
    routes = ["fresh.outbox -> slow.inbox", "fresh.timeout -> alarms.inbox"]
    with router_of(modules, routes, queue_size=1, clock=clock) as router:
        for number in range(3):
            router.send("fresh.inbox", number)
            settle()
        clock.advance(600)
        router.modules["slow"].is_open.set()
        clock.advance(59)
        assert router.modules["alarms"].data == []
        clock.advance(1)
        assert router.modules["alarms"].data == ["timeout"]


def test_a_key_can_be_forgotten_after_some_alarms():
    with Harness("flow.fresh", {"key": "data", "max_alarms": 2}) as fresh:
        fresh.send("retired")
        fresh.advance(3600)
        assert fresh.data("timeout") == ["timeout"] * 2
