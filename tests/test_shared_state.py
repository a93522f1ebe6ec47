"""`state: redis://...`."""

import random
from contextlib import ExitStack

import gevent
import pytest

from support import (
    Numbers,
    Sink,
    bootstrap,
    lines,
    module,
    router_of,
    unique_name,
    wait_until,
    write,
)
from wishbone import Retry
from wishbone.state.codec import pack
from wishbone.testing import Harness, ManualClock, settle
from wishbone.transport.shared_memory.leases import LEASE_SECONDS
from wishbone.transport.shared_memory.steps import Steps


class Replicas:
    """Routers with one module each, on one clock, whose events land in common lists."""

    def __init__(self, name, arguments, count, state):
        self.clock, self.got, self._stack = ManualClock(), {}, ExitStack()
        entry, pipeline = module(name, **arguments) | {"state": state}, unique_name()
        queues = ["outbox", "timeout" if name == "flow.fresh" else "dropped"]
        routes = [f"it.{queue} -> {queue}.inbox" for queue in queues]
        self.routers = [
            router_of(
                {"it": entry} | dict.fromkeys(queues, Sink),
                routes,
                pipeline,
                clock=self.clock,
                state_dir=unique_name(),
                drain_timeout=1,
            )
            for _ in range(count)
        ]
        for router in self.routers:
            for queue in queues:
                router.modules[queue].events = self.got.setdefault(queue, [])

    def __enter__(self):
        for router in self.routers:
            router.start()
            self._stack.callback(self.clock.run_out, router.stop, 1)
        self.settle()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def send(self, replica, *payloads, queue="inbox"):
        self.routers[replica % len(self.routers)].send(f"it.{queue}", *payloads)
        self.settle()

    def advance(self, seconds):
        self.clock.advance(seconds, self.settle)

    def settle(self):
        settle()
        for router in self.routers:
            done = []
            router.modules["it"].actor.call_when_idle(lambda done=done: done.append(1))
            while not done:
                gevent.sleep(0.0001)
        settle()

    def data(self):
        return {queue: [event.data for event in events] for queue, events in self.got.items()}


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("flow.dedupe", {"window": 10}),
        ("flow.count", {"conditions": {"data": {"occurrence": 3, "action": "pass", "window": 10}}}),
        ("flow.count", {"conditions": {"data": {"value": 1, "occurrence": 3, "action": "drop"}}}),
        ("flow.throttle", {"limit": 2, "window": 10, "key": "data", "excess": "drop"}),
        ("flow.throttle", {"window": 10, "group": "data", "excess": "drop"}),
        ("flow.acknowledge", {"ack_id": "data", "expire": 20}),
        ("flow.fresh", {"timeout": 5, "repeat_interval": 7}),
        (
            "flow.fresh",
            {
                "key": "data",
                "timeout": 9,
                "repeat_interval": 6,
                "expect": [99],
                "max_alarms": 3,
                "timeout_payload": "{{ tmp.it.key }} silent at {{ timestamp | round(2) }}",
                "recovery_payload": "{{ tmp.it.key }} back",
            },
        ),
    ],
)
def test_three_replicas_answer_as_one(redis, name, arguments):
    def play(count, state):
        chance = random.Random(1)
        with Replicas(name, arguments, count, state) as replicas:
            for _ in range(40):
                replicas.send(chance.randrange(3), *chance.choices([1, 2, "a", [1], 2.5], k=chance.randrange(1, 4)))
                if name == "flow.acknowledge" and chance.random() < 0.5:
                    replicas.send(chance.randrange(3), chance.choice(replicas.got["outbox"]), queue="acknowledge")
                replicas.advance(chance.choice([0.13, 1.1, 8.3]))
            answers = replicas.data()
        return answers | {"timeout": sorted(answers.get("timeout", []))}

    alone = play(1, None)
    assert len([answers for answers in alone.values() if answers]) == 2
    assert play(3, redis.url) == alone


def test_a_delaying_throttle_keeps_its_limit_over_replicas(redis):
    with Replicas("flow.throttle", {"limit": 3, "window": 10}, 2, redis.url) as replicas:
        for number, router in enumerate(replicas.routers):
            router.send("it.inbox", *range(5 * number, 5 * number + 5))
        for expected in 3, 6, 9, 10:
            wait_until(
                lambda expected=expected: (
                    len(replicas.got["outbox"]) >= expected and replicas.clock.sleepers >= (expected < 10)
                )
            )
            assert len(replicas.got["outbox"]) == expected
            replicas.clock.advance(10)
    assert sorted(replicas.data()["outbox"]) == list(range(10))


def test_keys_are_capped_and_expire_in_redis(redis):
    with Harness("flow.dedupe", {"window": 10, "max_keys": 3}, state=redis.url, name=(name := unique_name())) as dedupe:
        for turn, (number, kept) in enumerate([(1, 1), (2, 2), (3, 3), (4, 3), (5, 1)]):
            dedupe.advance(20 if number == 5 else 1)
            dedupe.send(number)
            wait_until(lambda turn=turn: len(dedupe.data()) > turn)
            assert redis.client.hlen(f"wishbone:wishbone:{name}:seen by data") == kept


def test_instances_that_race_pass_each_key_once(cli, redis):
    for file in range(6):
        write(f"in/{file}", "".join(f"{number}\n" for number in range(5000)))
    modules = {
        "read": module("input.file", path="in/*"),
        "once": module("flow.dedupe") | {"state": redis.url},
        "write": module("output.file", path="out.txt"),
    }
    cli.start(bootstrap(modules, name=(name := unique_name())), "--instances", "3", "--queue-size", "100")
    assert sorted(map(int, lines("out.txt"))) == list(range(5000))
    assert not redis.client.exists(f"wishbone:{name}:once:passed")


def test_an_event_is_not_lost_as_its_own_duplicate(cli, redis):
    write("in.txt", "a\nb\n")
    write("die.py", "import os\ndef die(data):\n    return os._exit(9) if os.environ.get('DIE') else data\n")
    modules = {
        "read": module("input.file", path="in.txt"),
        "once": module("flow.dedupe") | {"state": redis.url},
        "die": module("./die.py:die"),
        "write": module("output.file", path="out.txt"),
    }
    cli.start(bootstrap(modules, name=unique_name()), status=9, DIE="1")
    cli.start()
    assert lines("out.txt") == ["a", "b"]


def test_a_replica_takes_over_passed_events_only_when_their_lease_has_ended(redis):
    with Replicas("flow.dedupe", {}, 2, redis.url) as replicas:
        stuck = replicas.routers[0]
        stuck.modules["outbox"].is_open.clear()
        replicas.send(0, "a")
        [leases] = redis.client.keys(f"wishbone:{stuck.blueprint.name}:it:passed:times")
        [(lease, first_end)] = redis.client.zrange(leases, 0, -1, withscores=True)
        wait_until(lambda: replicas.advance(LEASE_SECONDS / 3) or redis.client.zscore(leases, lease) > first_end)
        assert replicas.data()["outbox"] == []
        stuck.modules["it"].actor.halt()
        # Leases go by the server's clock.
        redis.client.zadd(leases, {lease: 0})
        wait_until(lambda: replicas.clock.advance(LEASE_SECONDS / 3) or replicas.data()["outbox"] == ["a"])


def test_events_wait_while_redis_is_away(cli, redis):
    write("in.txt", "a\na\nb\n")
    modules = {
        "read": module("input.file", path="in.txt"),
        "once": module("flow.dedupe") | {"state": redis.url},
        "write": module("output.file", path="out.txt"),
    }
    redis.stop()
    router = cli.background(bootstrap(modules, name=unique_name()))
    router.wait_for_log("Will try again")
    redis.start()
    assert router.wait(60) == 0
    assert lines("out.txt") == ["a", "b"]


def test_a_job_loses_nothing_when_the_answer_to_a_write_is_lost(redis, monkeypatch):
    call, faults = Steps.__call__, [Retry("no answer")]

    def lose_one_answer(steps, name, *arguments):
        answer = call(steps, name, *arguments)
        if name == "write" and faults:
            raise faults.pop()
        return answer

    monkeypatch.setattr(Steps, "__call__", lose_one_answer)
    modules = {"read": module(Numbers, size=3), "once": module("flow.dedupe") | {"state": redis.url}, "sink": Sink}
    router = router_of(modules, name=unique_name())
    assert router.run().ok
    assert router.modules["sink"].data == [0, 1, 2]


def test_a_busy_key_does_not_hold_up_the_alarm_of_a_silent_one(redis, monkeypatch):
    call, interruptions = Steps.__call__, []

    def hear_before_each_write(steps, name, *arguments):
        if name == "write" and len(interruptions) < 10:
            interruptions.append(entry := pack([replicas.clock.time() + len(interruptions), ["busy", True, 0]]))
            redis.client.hset(arguments[0][0]["name"], pack("busy"), entry)
        return call(steps, name, *arguments)

    with Replicas("flow.fresh", {"key": "data", "timeout": 10}, 1, redis.url) as replicas:
        replicas.send(0, "silent")
        replicas.advance(5)
        replicas.send(0, "busy")
        monkeypatch.setattr(Steps, "__call__", hear_before_each_write)
        replicas.advance(6)
        assert replicas.data()["timeout"] == ["timeout"]
        assert len(interruptions) == 1
