"""Queues, back-pressure, loops, isolation and receipts."""

import copy
import random
from collections import Counter

import gevent
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import STALLED, Numbers, Sink, assert_balanced, module, router_of, wait_until
from wishbone import Event, Input, Module, Output, ProcessModule
from wishbone.testing import Harness, ManualClock, settle


class Summing(ProcessModule):
    def start(self):
        self.total, self.held = 0, self.hold()

    def consume(self, event):
        self.total += event.data
        self.held.add(event)

    def flush(self):
        if self.held:
            with self.held:
                self.outbox.send(Event(self.total))
            self.total = 0


def test_routes_merge_and_copy():
    routes = ["a.outbox -> one.inbox", "b.outbox -> one.inbox", "a.outbox -> two.inbox"]
    router = router_of({"a": Numbers, "b": Numbers, "one": Sink, "two": Sink}, routes)
    books = router.run().books
    assert (router.modules["one"].data, router.modules["two"].data) == ([0, 0], [0])
    assert (books.received, books.created, books.delivered) == (2, 1, 3)


def test_an_event_with_one_destination_is_moved():
    event = Event(1)
    with router_of({"fanout": "flow.fanout", "sink": Sink}) as router:
        router.send("fanout.inbox", event)
    [arrived] = router.modules["sink"].events
    assert (arrived.uuid, arrived.get("cloned"), arrived.tmp) == (event.uuid, False, {"fanout": {}, "sink": {}})


def test_an_unrouted_queue_drops_and_counts():
    assert router_of({"in": module(Numbers, size=3)}).run().books.dropped == {"unrouted at in.outbox": 3}


def test_a_stalled_output_holds_back_the_input_and_the_log_says_why(capfd):
    clock = ManualClock()
    modules = {"in": module(Numbers, batches=1000), "middle": "flow.funnel", "sink": STALLED}
    with router_of(modules, queue_size=5, clock=clock) as router:
        wait_until(lambda: router.modules["in"].emitted == 13)
        clock.advance(5)
        assert router.modules["in"].emitted == 13
        router.modules["sink"].is_open.set()
        assert router.wait().ok
    assert router.modules["sink"].data == list(range(1000))
    assert "middle: Waiting, because the queue middle.outbox -> sink.inbox is full" in capfd.readouterr().err


def test_a_route_can_drop_what_does_not_fit():
    route = {"route": "in.outbox -> sink.inbox", "size": 4, "overflow": "drop"}
    router = router_of({"in": module(Numbers, size=10), "sink": Sink}, [route])
    assert router.run().books.dropped == {"overflowed at sink.inbox": 6}
    assert router.modules["sink"].data == [0, 1, 2, 3]


def test_what_was_sent_moves_on_when_the_module_blocks():
    class Waiting(ProcessModule):
        def consume(self, event):
            self.outbox.send(event)
            wait_until(lambda: router.modules["sink"].data)

    router = router_of({"in": Numbers, "waiting": Waiting, "sink": Sink})
    assert router.run().ok


def test_an_endless_generator_is_held_back():
    made = []

    def endless(_):
        while True:
            made.append(1)
            yield 1

    with router_of({"in": Numbers, "endless": endless, "sink": STALLED}, queue_size=10, drain_timeout=0):
        wait_until(lambda: len(made) >= 30)
        settle()
        assert len(made) == 30


def test_a_busy_module_lets_timers_run():
    ticks = []

    def spin(data):
        sum(range(100_000))
        return len(ticks)

    def tick():
        while True:
            ticks.append(gevent.sleep(0.001))

    ticker = gevent.spawn(tick)
    router = router_of({"in": module(Numbers, size=100), "spin": spin, "sink": Sink})
    router.run()
    ticker.kill()
    assert len(set(router.modules["sink"].data)) > 3


def test_a_receipt_settles_when_every_branch_has():
    routes = ["in.outbox -> quick.inbox", "in.outbox -> slow.inbox"]
    with router_of({"in": Numbers, "quick": Sink, "slow": STALLED}, routes) as router:
        wait_until(lambda: router.modules["quick"].data)
        assert router.modules["in"].settled == []
        router.modules["slow"].is_open.set()
        wait_until(lambda: router.modules["in"].settled == [0])


def test_held_events_flush_in_route_order_and_settle_with_what_came_of_them():
    modules = {"in": module(Numbers, batches=5), "first": Summing, "second": Summing, "sink": STALLED}
    with router_of(modules) as router:
        waiting = gevent.spawn(router.wait)
        wait_until(lambda: router.books.dropped)
        settle()
        assert router.modules["in"].settled == []
        router.modules["sink"].is_open.set()
        assert waiting.get().ok
    assert (router.modules["sink"].data, sorted(router.modules["in"].settled)) == ([10], [0, 1, 2, 3, 4])


def test_success_and_failed_are_independent_of_the_outbox():
    def check(data):
        data["touched"] = True
        return 1 / data["n"] and data

    with Harness(check) as harness:
        harness.send({"n": 1}, {"n": 0})
        harness.events()[0].data["n"] = "changed"
        assert harness.data("_success") == [{"n": 1, "touched": True}]
        [failed] = harness.events("_failed")
        assert failed.data == {"n": 0}
        assert failed.errors["module"] == [
            check.__code__.co_firstlineno + 2,
            "<class 'ZeroDivisionError'>",
            "division by zero",
        ]


def test_a_function_drops_with_none_and_yields_many():
    def explode(data):
        for tag in data.pop("tags"):
            data["tag"] = tag
            yield data

    with router_of({"keep": lambda data: data if data else None, "explode": explode, "sink": Sink}) as router:
        router.send("keep.inbox", {}, {"tags": [1, 2]})
    assert router.modules["sink"].data == [{"tag": 1}, {"tag": 2}]
    assert len({event.uuid for event in router.modules["sink"].events}) == 2
    assert router.books.dropped == {"filtered at keep": 1}


def test_a_value_that_the_module_keeps_is_sent_as_it_was():
    totals = {"n": 0}

    def running_total(data):
        totals["n"] += data
        return totals

    with Harness(running_total) as harness:
        harness.send(1, 1, 1)
        assert harness.data() == [{"n": 1}, {"n": 2}, {"n": 3}]


def test_one_event_sent_twice_to_one_queue_stays_two_events():
    class Twice(ProcessModule):
        def consume(self, event):
            for event.data in 0, 1:
                self.outbox.send(event)

    with router_of({"twice": Twice, "invert": lambda data: 1 / data, "sink": Sink}) as router:
        router.send("twice.inbox", None)
    assert (router.modules["sink"].data, router.books.failed) == ([1], 1)


documents = st.recursive(st.integers(), lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("ab"), inner))


@given(st.lists(st.dictionaries(st.sampled_from("ab"), documents), min_size=1, max_size=4))
def test_no_branch_sees_the_changes_of_another(payloads):
    def ruin(value):
        for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            ruin(inner)
        if isinstance(value, dict | list):
            value.clear()

    class Vandal(Module):
        inbox = Input("")

        def consume(self, event):
            ruin(event.data)
            ruin(event.tmp)
            event.tags.append("vandal")

    edits = [
        {"set": [1, "tmp.note.n"]},
        {"delete": ["data.b.a"]},
        {"add_item": [1, "data.a"]},
        {"set": [1, "data.b.b"]},
    ]
    note = module("process.modify", expressions=[{"set": [{"n": [0]}, "tmp.note"]}])
    modules = {
        "note": note,
        "fanout": "flow.fanout",
        "vandal": Vandal,
        "edit": module("process.modify", expressions=edits),
        "witness": STALLED,
    }
    routes = [
        "note.outbox -> fanout.inbox",
        *(f"fanout.{name} -> {name}.inbox" for name in ("vandal", "edit", "witness")),
    ]
    with router_of(modules, routes, loglevel=0) as router:
        router.send("note.inbox", *copy.deepcopy(payloads))
        settle()
        router.modules["witness"].is_open.set()
    seen = [(event.data, event.tmp["note"], event.tags) for event in router.modules["witness"].events]
    assert seen == [(payload, {"n": [0]}, []) for payload in payloads]


def test_a_loop_of_tiny_queues_ends_by_ttl_and_reaches_failed():
    modules = {"in": module(Numbers, batches=3, size=3), "a": "flow.funnel", "b": "flow.funnel", "dead": Sink}
    routes = [
        "in.outbox -> a.new",
        "a.outbox -> b.inbox",
        "b.outbox -> a.again",
        "a._failed -> dead.inbox",
        "b._failed -> dead.inbox",
    ]
    router = router_of(modules, routes, queue_size=1)
    assert router.run().books.failed == 9
    assert sorted(router.modules["dead"].data) == list(range(9))
    assert "TTL" in router.modules["dead"].events[0].errors["b"][2]


def test_failures_routed_back_to_their_own_module_come_to_an_end():
    router = router_of(
        {"in": Numbers, "bad": lambda data: 1 / data},
        ["in.outbox -> bad.inbox", "bad._failed -> bad.inbox"],
        queue_size=1,
    )
    assert router.run().books.waiting == 0


def test_new_events_in_a_loop_inherit_the_ttl():
    class Renew(ProcessModule):
        def consume(self, event):
            self.outbox.send(Event(event.data))

    router = router_of({"in": Numbers, "renew": Renew}, ["in.outbox -> renew.inbox", "renew.outbox -> renew.inbox"])
    assert router.run().books.failed == 1


def test_a_loop_that_outgrows_its_cap_fails_events_instead_of_memory():
    def flood(data):
        if data == 0:
            yield from [1] * 120_000

    router = router_of({"in": Numbers, "flood": flood}, ["in.outbox -> flood.inbox", "flood.outbox -> flood.inbox"])
    books = router.run().books
    assert (books.failed, books.waiting) == (18_000, 0)
    assert_balanced(books)


class Wanderer(Module):
    """Does something random with each event, and writes it in the ledger."""

    inbox = Input("")
    steer = Input("", steers=True)
    a = Output("")
    b = Output("")

    def __init__(self, actor_config, world):
        super().__init__(actor_config)
        self.chance, self.ledger, self.held = world.chance, world.ledger, []

    def consume(self, event):
        origin, hops = event.data
        self.ledger["handled", origin] += 1
        roll = self.chance.random()
        if roll < 0.1:
            self.ledger["failed"] += 1
            raise ValueError("by chance")
        if roll < 0.2:
            gevent.sleep(0)
        if roll < 0.3:
            self.held.append((event, self.hold(event)))
        elif hops < 6:
            self.pass_on(event)

    def pass_on(self, event):
        origin, hops = event.data
        event.data = [origin, hops + 1]
        for port in self.chance.choices([self.a, self.b], k=self.chance.choice([1, 1, 2])):
            self.ledger["sent", origin] += len(port.queues)
            port.send(event)

    def flush(self):
        while self.held:
            event, hold = self.held.pop()
            with hold:
                if event.data[1] < 6:
                    self.pass_on(event)


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_never_deadlock_and_account_for_every_event(seed):
    class World:
        chance, ledger = random.Random(seed), Counter()

    chance, names = World.chance, [f"m{n}" for n in range(World.chance.randint(1, 6))]
    modules = {"in": module(Numbers, batches=8, size=5), "wrap": lambda number: [number, 0]}
    modules |= {name: module(Wanderer, world=World) for name in names}
    ends = {}
    for _ in range(2 * len(names)):
        source, target = chance.choices(names, k=2)
        ends[f"{source}.{chance.choice('ab')} -> {target}.{chance.choice(['inbox'] * 3 + ['steer'])}"] = None
    routes = [
        "in.outbox -> wrap.inbox",
        "wrap.outbox -> m0.inbox",
        *({"route": end, "size": chance.choice([1, 2, 50])} for end in ends),
    ]
    router = router_of(modules, routes, queue_size=chance.choice([1, 3, 100]), loglevel=0)
    books = router.run().books
    assert [World.ledger["handled", n] for n in range(40)] == [World.ledger["sent", n] + 1 for n in range(40)]
    assert sorted(router.modules["in"].settled) == list(range(40))
    assert (books.received, books.failed, books.waiting) == (40, World.ledger["failed"], 0)
    assert_balanced(books)


def test_a_module_has_consume_or_consume_batch_but_not_both():
    with pytest.raises(TypeError, match="not both"):
        type("Both", (Module,), {"consume": print, "consume_batch": print})
