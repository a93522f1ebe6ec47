"""Routes with `via`, and `--only`."""

import json
import shutil
import signal
from pathlib import Path

import pytest

import crash_workers
from support import (
    append,
    bootstrap,
    free_port,
    json_lines,
    lines,
    module,
    router_of,
    unique_name,
    wait_until,
    write,
)


@pytest.fixture(params=["redis", "rabbitmq"])
def broker(request):
    return request.getfixturevalue(request.param)


def split_job(url, count, *, follow=False, step="flow.funnel", **options):
    """Write a file of numbers and a job that carries them from `read` to `step`. Return the route's name."""
    write("in.txt", "".join(f"{number}\n" for number in range(count)))
    modules = {
        "read": module("input.file", path="in.txt", follow=follow, interval=0.01),
        "step": step if isinstance(step, dict) else module(step),
        "write": module("output.file", path="${OUT:-out}.txt"),
    }
    routes = [{"route": "read.outbox -> step.inbox", "via": url, **options}, "step.outbox -> write.inbox"]
    bootstrap(modules, routes, name=(name := unique_name()))
    return f"wishbone:{name}:read.outbox->step.inbox"


def edit_bootstrap(old, new):
    write("bootstrap.yaml", Path("bootstrap.yaml").read_text().replace(old, new))


def numbers(count):
    return [str(number) for number in range(count)]


def messages_in(broker, name):
    if broker.url.startswith("redis"):
        return broker.client.xlen(name)
    with broker.channel() as channel:
        return channel.queue_declare(name, passive=True).message_count


def test_a_whole_job_goes_through_its_broker_in_order_and_ends(cli, broker):
    # A batch of these is over RabbitMQ's limit.
    name = split_job(broker.url, 50_000)
    cli.start()
    assert lines("out.txt") == numbers(50_000)
    assert messages_in(broker, name) == 0


def test_a_producer_ends_and_a_worker_comes_later(cli, broker):
    name = split_job(broker.url, 3000)
    cli.start("bootstrap.yaml", "--only", "read")
    assert 0 < messages_in(broker, name) < 30
    worker = cli.background("bootstrap.yaml", "--only", "step,write")
    wait_until(lambda: lines("out.txt") == numbers(3000))
    assert worker.stop() == 0
    assert messages_in(broker, name) == 0


def test_a_producer_waits_at_the_size_of_its_route(cli, broker):
    name = split_job(broker.url, 5000, size=200)
    producer = cli.background("bootstrap.yaml", "--only", "read", "--stats", "0.1")
    wait_until(lambda: "delivered 100," in producer.log or "delivered 200," in producer.log)
    assert "received 5,000" in producer.log
    assert messages_in(broker, name) <= 2
    cli.background("bootstrap.yaml", "--only", "step,write")
    assert producer.wait(60) == 0
    wait_until(lambda: lines("out.txt") == numbers(5000))


def test_a_worker_keeps_what_it_holds_until_it_dies(cli, broker):
    pack = module("process.pack", bucket_size=1000, bucket_age=0)
    split_job(broker.url, 0, follow=True, step=pack, claim_after=1)
    cli.background("bootstrap.yaml", "--only", "read")
    first = cli.background("bootstrap.yaml", "--only", "step,write", "--state-dir", "first", "--stats", "0.02")
    # One by one, and so more messages than any prefetch: they must not make it pass its bucket on.
    for number in range(10):
        append("in.txt", f"{number}\n")
        first.wait_for_log(f"received {number + 1},")
    second = cli.background("bootstrap.yaml", "--only", "step,write", "--state-dir", "second", "--stats", "0.1")
    wait_until(lambda: second.log.count("Events: ") > 20)
    assert "received 0," in second.log.splitlines()[-1]
    assert not lines("out.txt")
    first.crash()
    second.wait_for_log("received 10,")
    assert second.stop() == 0
    assert sorted(lines("out.txt")) == numbers(10)


def test_workers_share_the_work(cli, broker):
    write("slow.py", "import time\ndef slow(data):\n    time.sleep(0.001)\n    return data\n")
    split_job(broker.url, 1000, step="./slow.py:slow")
    for name in "ab":
        options = "--only", "step,write", "--queue-size", "10"
        worker = cli.background("bootstrap.yaml", *options, variables={"OUT": name})
        wait_until(lambda worker=worker: "Reading" in worker.log or "Consuming" in worker.log)
    cli.start("bootstrap.yaml", "--only", "read", "--queue-size", "10")
    wait_until(lambda: len(lines("a.txt") + lines("b.txt")) >= 1000)
    assert sorted(lines("a.txt") + lines("b.txt"), key=int) == numbers(1000)
    assert min(len(lines("a.txt")), len(lines("b.txt"))) > 100


def test_no_accepted_id_is_lost_to_kills_restarts_and_cuts(broker):
    accepted, _ = crash_workers.run(broker, rounds=1, seed=1)
    assert accepted > 100


def test_whole_events_arrive_as_on_any_route(cli, redis):
    write(
        "make.py",
        """
        from datetime import date
        from decimal import Decimal

        def make(data):
            yield object()
            yield {"when": date(2027, 1, 2), "price": Decimal("1.10"), 7: b"\\xff", "big": 10**30}
        """,
    )
    modules = {
        "read": module("input.stdin"),
        "make": module("./make.py:make"),
        "mark": module("process.modify", expressions=[{"set": [1, "tmp.note"]}, {"add_item": ["seen", "tags"]}]),
        "near": module("output.stdout"),
        "far": module("output.stdout"),
    }
    routes = ["read.outbox -> make.inbox", "make.outbox -> mark.inbox", "mark.outbox -> near.inbox"]
    bootstrap(modules, [*routes, {"route": "mark._success -> far.inbox", "via": redis.url}], name=unique_name())
    _, near, far = cli.start(stdin="1", status=1).stdout.splitlines()
    assert "Decimal('1.10')" in far
    assert far.replace("'far'", "'near'") == near
    assert ["cannot be stored" in one["error"] for one in cli.failed("list")] == [True]


def test_an_entry_stays_until_downstream_has_settled(cli, redis):
    name = split_job(redis.url, 5)
    write("out.txt/in-the-way", "")
    cli.start("bootstrap.yaml", "--only", "read")
    worker = cli.background("bootstrap.yaml", "--only", "step,write")
    worker.wait_for_log("Will try again")
    assert redis.client.xlen(name) == 1
    shutil.rmtree("out.txt")
    wait_until(lambda: redis.client.xlen(name) == 0)
    assert lines("out.txt") == numbers(5)


def test_a_foreign_entry_fails_alone(cli, redis):
    redis.publish(split_job(redis.url, 3), [b"\x93\x01\x02\x03", b"text"])
    cli.start(status=1)
    assert lines("out.txt") == numbers(3)
    assert ["not a batch of events" in one["error"] for one in cli.failed("list")] == [True, True]
    assert cli.failed("replay")[0]["replayed"] == 2


def test_a_producer_journals_while_its_broker_is_away(cli, redis):
    split_job("${BROKER}", 10)
    away = f"redis://127.0.0.1:{free_port()}"
    cli.background("bootstrap.yaml", "--only", "read", "--drain-timeout", "0", variables={"BROKER": away}).wait_for_log(
        "try again"
    )
    cli.kill_all()
    cli.start(BROKER=redis.url)
    assert set(lines("out.txt")) == set(numbers(10))


def test_a_job_flushes_nothing_early_behind_two_brokers(cli, redis):
    write("in.txt", "x\n" * 30_000)
    modules = {
        "read": module("input.file", path="in.txt"),
        "pass": module("flow.funnel"),
        "sum": module("process.aggregate", window="1000 weeks"),
        "write": module("output.file", "json", path="out.jsonl"),
    }
    carried = [
        {"route": route, "via": redis.url} for route in ("read.outbox -> pass.inbox", "pass.outbox -> sum.inbox")
    ]
    bootstrap(modules, [*carried, "sum.outbox -> write.inbox"], name=unique_name())
    cli.start()
    assert [one["count"] for one in json_lines("out.jsonl")] == [30_000]


def test_instances_share_a_route_and_end_together(cli, broker):
    split_job(broker.url, 20_000)
    cli.start("bootstrap.yaml", "--instances", "2")
    assert sorted(lines("out.txt"), key=int) == numbers(20_000)


def test_a_reload_moves_a_route_onto_a_broker(cli, redis):
    split_job(None, 3, follow=True)
    router = cli.background("bootstrap.yaml", "--watch")
    wait_until(lambda: len(lines("out.txt")) == 3)
    edit_bootstrap('"via": null', f'"via": {json.dumps(redis.url)}')
    router.wait_for_log("added receive:read:step, send:read:step")
    append("in.txt", "3\n")
    wait_until(lambda: lines("out.txt") == numbers(4))
    assert router.stop() == 0


def test_a_part_needs_neither_the_code_nor_the_secrets_of_others(cli, redis):
    split_job(redis.url, 3, step=module("./absent.py:step", token="${NOT_SET}"))
    cli.start("bootstrap.yaml", "--only", "read")


def test_a_workers_failed_events_are_found_by_its_part(cli, redis):
    write("bad.py", "def bad(data):\n    raise ValueError(data)\n")
    split_job(redis.url, 1, step="./bad.py:bad")
    worker = cli.background("bootstrap.yaml", "--only", "step,write")
    cli.start("bootstrap.yaml", "--only", "read")
    wait_until(lambda: cli.failed("list", "--only", "write,step"))
    assert "only-step-write" in cli.run("failed", "list", "--config", "bootstrap.yaml").stderr
    assert worker.stop() == 0


@pytest.mark.parametrize(
    ("url", "only", "message"),
    [
        ("redis://127.0.0.1:1", "read,step", "--only cuts the route step.outbox -> write.inbox; give it a via"),
        ("redis://127.0.0.1:1", "raed", "did you mean 'read'"),
        ("kafka://127.0.0.1:1", "read", "via takes a URL such as"),
        ("redis://me:hunter2@127.0.0.1:1/zero", "read", "the number of a database"),
    ],
)
def test_a_wrong_layout_is_refused(cli, url, only, message):
    split_job(url, 1)
    said = cli.start("bootstrap.yaml", "--only", only, status=2).stderr
    assert message in said
    assert "hunter2" not in said


@pytest.mark.parametrize(("queue", "status"), [("inbox", 2), ("acknowledge", 0)])
def test_a_loop_over_a_broker_is_refused_unless_it_steers(cli, queue, status):
    modules = {"gate": module("flow.acknowledge"), "sink": module("output.null")}
    routes = [{"route": "gate.outbox -> sink.inbox", "via": "redis://127.0.0.1:1"}, f"sink._success -> gate.{queue}"]
    said = cli.run("check", "--config", bootstrap(modules, routes), status=status).stderr
    assert ("is in a loop" in said) == bool(status)


def test_checks_and_traces_need_no_broker(cli):
    split_job("${BROKER}", 0, step=module("flow.dedupe") | {"state": "${STATE}"})
    assert "warning: the environment variable BROKER" in cli.run("check", "--config", "bootstrap.yaml").stderr
    assert "write" in cli.run("trace", "--config", "bootstrap.yaml", "--event", "1").stdout


def test_a_worker_empties_a_redis_that_is_out_of_memory(cli, redis):
    name = split_job(redis.url, 5)
    cli.start("bootstrap.yaml", "--only", "read")
    redis.client.config_set("maxmemory", 1)
    try:
        cli.background("bootstrap.yaml", "--only", "step,write")
        wait_until(lambda: redis.client.xlen(name) == 0)
    finally:
        redis.client.config_set("maxmemory", 0)
    assert lines("out.txt") == numbers(5)


def test_a_worker_that_stops_gives_its_entries_back(cli, redis):
    split_job(redis.url, 5, claim_after=1000)
    write("blocked.txt/in-the-way", "")
    cli.start("bootstrap.yaml", "--only", "read")
    options = "--only", "step,write", "--drain-timeout", "0"
    first = cli.background("bootstrap.yaml", *options, variables={"OUT": "blocked"})
    first.wait_for_log("Will try again")
    first.stop()
    cli.background("bootstrap.yaml", *options, "--state-dir", "second")
    wait_until(lambda: lines("out.txt") == numbers(5))


def test_a_producer_that_is_stopped_while_it_waits_repeats_nothing(cli, redis):
    name = split_job(redis.url, 0, size=300)
    write("in.txt", "".join(f"{number:<20000}\n" for number in range(600)))
    producer = cli.background("bootstrap.yaml", "--only", "read", "--drain-timeout", "0.2")
    wait_until(lambda: redis.client.xlen(name) >= 4)
    producer.stop()
    cli.start()
    assert list(map(int, lines("out.txt"))) == list(range(600))


def test_a_reload_does_not_wait_for_room_in_the_broker(cli, redis):
    name = split_job(redis.url, 300, size=100)
    producer = cli.background("bootstrap.yaml", "--only", "read", "--drain-timeout", "1000")
    wait_until(lambda: redis.client.xlen(name))
    edit_bootstrap('"size": 100', '"size": 1000')
    producer.send_signal(signal.SIGHUP)
    assert producer.wait(30) == 0
    assert redis.client.xlen(name) <= 3


def test_a_reload_reads_out_the_route_that_it_takes_off_a_broker(cli, redis):
    write("slow.py", "import gevent\ndef slow(data):\n    gevent.sleep(0.02)\n    return data\n")
    name = split_job(redis.url, 50, follow=True, step="./slow.py:slow")
    router = cli.background("bootstrap.yaml", "--queue-size", "1")
    wait_until(lambda: redis.client.xlen(name) > 10)
    edit_bootstrap(json.dumps(redis.url), "null")
    router.send_signal(signal.SIGHUP)
    router.wait_for_log("Reloaded")
    assert router.stop() == 0
    assert lines("out.txt") == numbers(50)
    assert "may be left" not in router.log


def test_a_reload_reports_what_it_leaves_in_a_broker(cli, redis):
    name = split_job(redis.url, 50, follow=True)
    write("out.txt/in-the-way", "")
    router = cli.background("bootstrap.yaml", "--queue-size", "1", "--drain-timeout", "0.1")
    wait_until(lambda: redis.client.xlen(name) == 50)
    edit_bootstrap(json.dumps(redis.url), "null")
    router.send_signal(signal.SIGHUP)
    router.wait_for_log(f"Events may be left in {name}")


def test_a_part_that_collects_the_logs_is_a_worker(redis):
    modules = {"read": module("input.stdin"), "sink": module("output.null"), "collect": module("output.null")}
    routes = ["read.outbox -> sink.inbox", {"route": "_logs.outbox -> collect.inbox", "via": redis.url}]
    assert not router_of(modules, routes, only=["collect"]).is_finite
