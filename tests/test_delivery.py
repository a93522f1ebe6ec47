"""Retries, overflow to the journal, and stopping with a dead output."""

import os
import resource
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pytest

from endpoint import post
from support import STALLED, Sink, assert_balanced, bootstrap, json_lines, lines, module, router_of, wait_until, write
from wishbone import Event, OutputModule, ProcessModule, Retry
from wishbone.testing import Harness, ManualClock, settle

needs_prlimit = pytest.mark.skipif(
    not hasattr(resource, "prlimit"), reason="a full disk is imitated with Linux's prlimit"
)


class Flaky(OutputModule):
    """Is down once it has taken `capacity` events."""

    def __init__(self, actor_config):
        super().__init__(actor_config)
        self.capacity, self.tries, self.events = 0, [], []

    def consume(self, event):
        self.tries.append((self.clock.monotonic(), event.data))
        if len(self.events) >= self.capacity:
            raise ConnectionRefusedError("down")
        self.events.append(event)

    def come_up(self):
        self.capacity = float("inf")


def numbers_file(count):
    return module("input.file", "json", path=write("in", "".join(f"{n}\n" for n in range(count))))


def test_back_off_grows_to_a_cap_and_order_is_kept():
    with Harness(Flaky) as output:
        output.send(1, 2)
        output.advance(600)
        gaps = [later - earlier for (earlier, _), (later, _) in pairwise(output.module.tries)]
        assert 0.05 <= gaps[0] <= 0.1
        assert all(15 <= gap <= 30 for gap in gaps[9:])
        assert len(set(gaps)) == len(gaps) > 20
        output.module.come_up()
        output.advance(30)
        assert (output.data("_success"), output.data("_failed")) == ([1, 2], [])
        assert {event.ttl for event in output.module.events} == {253}
        assert sum("Will try again" in log["message"] for log in output.data("_logs")) < len(gaps)


@pytest.mark.parametrize("retries", [0, 3])
def test_retries_limits_the_tries_of_each_event(retries):
    with Harness(Flaky, retries=retries) as output:
        output.send(1, 2)
        output.advance(10)
        assert Counter(data for _, data in output.module.tries) == {1: retries + 1, 2: retries + 1}
        assert output.data("_failed") == [1, 2]


@pytest.mark.parametrize(
    ("error", "retries", "calls"), [(Retry("later"), None, 3), (KeyError(), 5, 3), (OSError(), None, 1)]
)
def test_a_function_is_retried_if_it_asks_or_has_retries(error, retries, calls):
    seen = []

    def step(data):
        seen.append(data.pop())
        if len(seen) < 3:
            raise error

    with Harness(step, retries=retries) as harness:
        harness.send(["unchanged"])
        harness.advance(10)
        assert (seen, len(harness.data("_failed"))) == (["unchanged"] * calls, calls == 1)


def test_a_healthy_branch_flows_while_the_other_waits_on_disk():
    modules = {"in": numbers_file(20_000), "fanout": "flow.fanout", "ok": Sink, "down": Flaky}
    routes = ["in.outbox -> fanout.inbox", "fanout.a -> ok.inbox", "fanout.b -> down.inbox"]
    with router_of(modules, routes, queue_size=100) as router:
        wait_until(lambda: len(router.modules["ok"].events) == 20_000)
        assert router.modules["down"].inbox.queues[0].on_disk > 19_000
        assert_balanced(router.books)
        router.modules["down"].come_up()
        assert router.wait().ok
    pairs = list(zip(router.modules["ok"].events, router.modules["down"].events, strict=True))
    assert [down.data for _, down in pairs] == list(range(20_000))
    assert all(down.get("uuid_previous") == ok.get("uuid_previous") for ok, down in pairs[::1000])


def test_overflow_to_disk_keeps_values_and_order():
    odd = [10**30, {1: (2, {3})}, datetime(2026, 1, 2, tzinfo=UTC), Decimal("1.10"), b"\xff", "\ud800", float("inf")]
    select = module("flow.queueselect", templates=[{"queue": "outbox"}])
    routes = [{"route": "select.outbox -> slow.inbox", "size": 2, "overflow": "disk"}]
    sent = [Event(value) for value in [*range(10), *odd]]
    with router_of({"select": select, "slow": STALLED}, routes) as router:
        for event in sent:
            router.send("select.inbox", event)
            settle()
        assert router.modules["slow"].inbox.queues[0].on_disk > len(odd)
        router.modules["slow"].is_open.set()
    arrived = router.modules["slow"].events
    assert [(one.data, one.uuid, one.timestamp) for one in arrived] == [
        (one.data, one.uuid, one.timestamp) for one in sent
    ]
    assert arrived[-1].tmp["select"]["original_event_id"] == sent[-1].uuid


def test_a_value_without_a_stored_form_waits_in_memory():
    with Harness(Flaky) as output:
        output.send(range(3))
        output.send(range(4))
        output.module.come_up()
        output.advance(1)
        assert output.data("_success") == [range(3), range(4)]


def test_at_the_journal_quota_the_sender_waits_and_says_why():
    clock = ManualClock()
    modules = {"in": numbers_file(200_000), "down": Flaky, "logs": Sink}
    routes = ["in.outbox -> down.inbox", "in._logs -> logs.inbox"]
    with router_of(modules, routes, journal_quota=100_000, clock=clock) as router:
        said = "the journal is at its quota of 100,000 bytes"
        wait_until(lambda: clock.advance(5) or said in str(router.modules["logs"].data))
        assert router.books.received < 200_000
        router.modules["down"].come_up()
        clock.advance(30)
        assert router.wait().ok
    assert [event.data for event in router.modules["down"].events] == list(range(200_000))


def test_at_a_stop_buffers_flush_and_an_output_in_back_off_gets_a_try_at_once():
    class Buffer(ProcessModule):
        def start(self):
            self.held = []

        def consume(self, event):
            self.held.append((event, self.hold(event)))

        def flush(self):
            while self.held:
                event, hold = self.held.pop(0)
                self.outbox.send(event)
                hold.release()

    clock = ManualClock()
    with router_of({"buffer": Buffer, "out": Flaky}, clock=clock) as router:
        router.send("out.inbox", 0)
        router.send("buffer.inbox", 1, 2, 3)
        clock.advance(600)
        router.modules["out"].come_up()
    assert [event.data for event in router.modules["out"].events] == [0, 1, 2, 3]


def test_what_a_dead_output_leaves_at_the_deadline_goes_out_next_time_and_only_once():
    source, delivered = numbers_file(5000), []
    for capacity in 0, 1500, 10, 5000:
        router = router_of({"in": source, "out": Flaky}, state_dir="state", drain_timeout=0)
        router.modules["out"].capacity = capacity
        router.start()
        output = router.modules["out"]
        wait_until(
            lambda output=output, router=router: (
                len(output.tries) > len(output.events) or (output.tries and not router.books.waiting)
            )
        )
        report = router.stop()
        delivered += [event.data for event in output.events]
        assert report.journaled == report.books.waiting == 5000 - len(delivered)
        assert_balanced(report.books)
    assert delivered == list(range(5000))


def test_the_command_reports_a_dead_output_and_resumes(cli):
    Path("blocker").touch()
    bootstrap({"in": numbers_file(3000), "out": module("output.file", path="blocker/out")})
    router = cli.background("bootstrap.yaml", "--drain-timeout", 0.1)
    router.wait_for_log("Will try again")
    assert router.stop() == 1
    assert "3,000 events were left undelivered; 3,000 are in the journal" in router.log
    os.remove("blocker")
    assert "Resuming in at its end" in cli.start().stderr
    assert json_lines("blocker/out") == list(range(3000))


def test_the_documented_acknowledge_wiring_with_a_failing_output(endpoint):
    modules = {"ack": module("flow.acknowledge", ack_id="data"), "out": module("output.http", url=endpoint.url)}
    routes = ["ack.outbox -> out.inbox", "out._success -> ack.acknowledge", "out._failed -> ack.acknowledge"]
    endpoint.answer_in_turn(503, 200, 400)
    clock = ManualClock()
    with router_of(modules, routes, clock=clock, queue_size=1) as router:
        # The second comes while the first is being retried; each later one finds the id free.
        for pause in 0, 1, 1, 1:
            router.send("ack.inbox", "alert")
            clock.advance(pause)
    assert endpoint.bodies == ["alert"] * 4
    assert (router.books.delivered, router.books.failed, router.books.dropped["unrouted at ack.dropped"]) == (2, 1, 1)
    assert_balanced(router.books)


def limit_file_size(router, size):
    resource.prlimit(router.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@needs_prlimit
def test_a_full_disk_leaves_no_torn_record_and_writing_resumes_unaided(cli):
    earlier = write("out", '"earlier"\n' * 1_000_000)
    write("in", "")
    modules = {
        "in": module("input.file", "json", path="in", follow=True, interval=0.01),
        "out": module("output.file", "json", path="out"),
    }
    bootstrap(
        modules | {"done": module("output.file", path="done")}, ["in.outbox -> out.inbox", "out._success -> done.inbox"]
    )
    router = cli.background()
    limit_file_size(router, os.path.getsize(earlier) + 101)
    write("in", "".join(f"{n}\n" for n in range(1000)))
    router.wait_for_log("Will try again: OSError")
    assert lines("done") == []
    limit_file_size(router, resource.RLIM_INFINITY)
    wait_until(lambda: len(lines("done")) == 1000)
    assert router.stop() == 0
    assert lines("out")[999_999:] == ['"earlier"', *map(str, range(1000))]


@needs_prlimit
def test_while_the_journal_cannot_be_written_http_answers_503(cli):
    bootstrap({"in": module("input.http", port=0), "out": module("output.null")})
    router = cli.background()
    assert post(router.port, "first").status == 200
    limit_file_size(router, 20_000)
    assert post(router.port, "x" * 100_000).status == 503
    router.wait_for_log("the state cannot be written")
    assert post(router.port, "small").status == 503
    limit_file_size(router, resource.RLIM_INFINITY)
    wait_until(lambda: post(router.port, "again").status == 200)
    assert router.stop() == 0
