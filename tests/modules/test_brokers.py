"""Redis, RabbitMQ and Mosquitto, for real."""

import os
import shutil
import subprocess
from datetime import datetime

import amqp
import pytest

from endpoint import make_certificate
from servers import LARGEST_MESSAGE, Redis
from support import bootstrap, free_port, json_lines, lines, module, unique_name, wait_until, write

KINDS = {
    "redis": ("redis", "stream", "stream"),
    "rabbitmq": ("amqp", "queue", "queue"),
    "mosquitto": ("mqtt", "topics", "topic"),
}


class Broker:
    """One stream, queue or topic."""

    def __init__(self, cli, server, kind):
        self.cli, self.server, self.name = cli, server, unique_name()
        self.kind, self._input_key, self._output_key = KINDS[kind]

    def input(self, **arguments):
        return module(f"input.{self.kind}", "json", url=self.server.url, **{self._input_key: self.name}, **arguments)

    def output(self, **arguments):
        return module(f"output.{self.kind}", "json", url=self.server.url, **{self._output_key: self.name} | arguments)

    def consume(self, *options, path="out", steps={}, **arguments):
        config = bootstrap({"in": self.input(**arguments), **steps, "out": module("output.file", "json", path=path)})
        router = self.cli.background(config, *options)
        self.wait_for_connection(router, 1)
        return router

    def wait_for_connection(self, router, number):
        wait_until(lambda: router.log.count(f"{self.name} at 127.0.0.1") >= number, 60)

    def publish(self, numbers):
        self.server.publish(self.name, [str(number) for number in numbers])


@pytest.fixture(params=KINDS)
def broker(request, cli):
    return Broker(cli, request.getfixturevalue(request.param), request.param)


def test_a_clean_stop_repeats_nothing_and_what_came_meanwhile_arrives(broker):
    for first in 0, 3000:
        router = broker.consume()
        broker.publish(range(first + 1000 * bool(first), first + 3000))
        wait_until(lambda first=first: len(lines("out")) >= first + 3000)
        assert router.stop() == 0
        if not first:
            broker.publish(range(3000, 4000))
    assert json_lines("out") == list(range(6000))


def test_what_was_not_delivered_at_a_crash_comes_again(broker):
    write("blocker", "")
    router = broker.consume(path="blocker/out")
    broker.publish(range(5))
    router.wait_for_log("Will try again")
    router.crash()
    broker.consume()
    wait_until(lambda: set(json_lines("out")) == set(range(5)))


def test_messages_that_are_filtered_or_undecodable_never_fill_the_window(broker):
    window = {"redis": {"max_unsettled": 100}, "amqp": {"prefetch": 100}}.get(broker.kind, {})
    router = broker.consume(steps={"keep": module("flow.filter", when="{{ data }}")}, **window)
    broker.publish([0, "{"] * 1000 + [1])
    wait_until(lambda: lines("out"))
    assert router.stop() == 0
    assert (lines("out"), len(broker.cli.failed("list"))) == (["1"], 1000)


def test_nothing_is_lost_when_the_broker_is_down_at_the_start_and_stops_mid_stream(broker):
    # A broker keeps messages only for a subscriber that it knows.
    broker.consume().stop()
    broker.server.stop()
    consumer = broker.cli.background()
    config = bootstrap({"in": module("input.stdin", "json"), "out": broker.output()}, path="producer.yaml")
    producer = broker.cli.background(config, stdin=subprocess.PIPE, bufsize=0)

    def produce(numbers):
        producer.stdin.write("".join(f"{number}\n" for number in numbers).encode())

    produce(range(10))
    for router in consumer, producer:
        router.wait_for_log("Will try again")
    broker.server.start()
    produce(range(10, 10_000))
    wait_until(lambda: len(lines("out")) > 10, 60)
    broker.server.stop()
    produce(range(10_000, 11_000))
    broker.server.start()
    producer.stdin.close()
    assert producer.wait(60) == 0
    wait_until(lambda: set(json_lines("out")) == set(range(11_000)), 60)
    assert consumer.stop() == 0
    assert "Traceback" not in consumer.log + producer.log


def test_a_broker_that_hangs_times_out_and_no_old_reply_is_taken_for_a_new_one(broker):
    broker.consume()
    config = bootstrap({"in": module("input.stdin", "json"), "out": broker.output(timeout=1)}, path="producer.yaml")
    producer = broker.cli.background(config, stdin=subprocess.PIPE, bufsize=0)
    producer.stdin.write(b"1\n")
    wait_until(lambda: lines("out"))
    with broker.server.frozen():
        producer.stdin.write(b"2\n")
        producer.wait_for_log("Will try again")
    producer.communicate(b"3\n", 60)
    assert producer.returncode == 0
    wait_until(lambda: set(json_lines("out")) == {1, 2, 3})


@pytest.mark.parametrize("broker", ["rabbitmq", "mosquitto"], indirect=True)
def test_a_message_over_the_size_limit_fails_alone(broker):
    broker.consume()
    large = "x" * (LARGEST_MESSAGE + 1)
    config = bootstrap({"in": module("input.stdin"), "out": broker.output()})
    broker.cli.start(config, "--state-dir", "producer", stdin=f"1\n{large}\n2\n{large}\n3\n", status=1)
    wait_until(lambda: "3" in json_lines("out"))
    assert list(dict.fromkeys(json_lines("out"))) == ["1", "2", "3"]
    assert [one["data"] for one in broker.cli.failed("list", "--state-dir", "producer")] == [large, large]


@pytest.mark.parametrize(("kind", "key"), [("redis", "stream"), ("amqp", "queue"), ("mqtt", "topics")])
def test_while_a_broker_is_down_other_routes_run_and_its_password_stays_hidden(cli, kind, key):
    down = module(f"input.{kind}", url=f"{kind}://me:s3cret@127.0.0.1:{free_port()}", **{key: "a"})
    modules = {"down": down, "in": module("input.generator", count=1), "out": module("output.file", path="out")}
    router = cli.background(bootstrap(modules, ["in.outbox -> out.inbox"]), "--loglevel", 7)
    router.wait_for_log("Will try again")
    wait_until(lambda: lines("out"))
    assert router.stop() == 0
    assert "s3cret" not in router.log


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("output.redis", {"stream": "a", "url": "redis://127.0.0.1?db=3"}, "takes no options"),
        ("output.redis", {"stream": "a", "url": "redis://127.0.0.1/abc"}, "the number of a database"),
        ("output.redis", {"stream": "a", "url": "redis://me:1234/s3cret@127.0.0.1"}, "percent-encode"),
        ("output.amqp", {"queue": "a", "url": "amqp://me:1234#s3cret@127.0.0.1"}, "percent-encode"),
        ("input.redis", {"stream": "a", "url": "redis://127.0.0.1", "ca_file": "ca.pem"}, "rediss://"),
        ("input.amqp", {"queue": "a", "url": "amqp://127.0.0.1", "ca_file": "ca.pem"}, "amqps://"),
        ("input.mqtt", {"topics": "a", "url": "mqtt://127.0.0.1", "ca_file": "ca.pem"}, "mqtts://"),
    ],
)
def test_a_url_that_would_be_misread_is_refused_and_not_shown(cli, name, arguments, message):
    report = cli.run("check", "--config", bootstrap({"a": module(name, **arguments)}), status=2).stderr
    assert message in report
    assert "s3cret" not in report
    assert "1234" not in report


def test_a_missing_extra_names_the_command(cli):
    write("site/redis.py", "raise ImportError")
    config = bootstrap({"in": module("input.redis", url="redis://localhost", stream="a")})
    assert " -m pip install 'redis>=" in cli.run("check", "--config", config, status=2, PYTHONPATH="site").stderr


def test_redis_entries_of_a_dead_consumer_are_claimed_and_those_of_a_live_one_are_not(cli, redis):
    broker = Broker(cli, redis, "redis")
    write("blocker", "")
    holder = broker.consume("--state-dir", "first", path="blocker/out", claim_after=1)
    broker.publish(range(5))
    holder.wait_for_log("Will try again")
    broker.consume("--state-dir", "second", claim_after=1)
    claims = redis.client.info("commandstats")["cmdstat_xautoclaim"]["calls"]
    wait_until(lambda: redis.client.info("commandstats")["cmdstat_xautoclaim"]["calls"] > claims + 6)
    assert lines("out") == []
    holder.crash()
    wait_until(lambda: json_lines("out") == list(range(5)))
    wait_until(lambda: not redis.client.xpending(broker.name, "wishbone")["pending"])


def test_redis_entries_of_other_programs(cli, redis):
    broker = Broker(cli, redis, "redis")
    redis.client.xadd(broker.name, {"a": "1", "b": "é"})
    broker.consume().wait_for_log("the entry has no field 'data'")
    broker.consume("--state-dir", "other", group="other", field=None)
    wait_until(lambda: json_lines("out") == [{"a": "1", "b": "é"}])


def test_redis_refuses_an_event_for_a_key_of_another_type(cli, redis):
    broker = Broker(cli, redis, "redis")
    redis.client.set(f"{broker.name}-1", "x")
    cli.start(
        bootstrap({"in": module("input.stdin"), "out": broker.output(stream=broker.name + "-{{ data }}")}),
        stdin="1\n2\n",
        status=1,
    )
    assert ([one["data"] for one in cli.failed("list")], redis.messages(f"{broker.name}-2")) == (["1"], ['"2"'])


def test_amqp_events_wait_in_the_broker_while_heartbeats_go_on(cli, rabbitmq):
    broker = Broker(cli, rabbitmq, "rabbitmq")
    write("blocker", "")
    router = broker.consume("--queue-size", 1, path="blocker/out", heartbeat=1, prefetch=10)
    broker.publish(range(50))
    # That is logged after five seconds, and the broker hangs up after three silent ones.
    router.wait_for_log("Waiting, because")
    assert rabbitmq.ready(broker.name) == 40
    os.remove("blocker")
    wait_until(lambda: json_lines("blocker/out") == list(range(50)))
    assert router.log.count("Consuming") == 1


def test_amqp_leaves_acknowledging_to_ack_and_requeues_on_cancel(cli, rabbitmq):
    broker = Broker(cli, rabbitmq, "rabbitmq")
    rule = "{{ 'kept' if data == 1 else 'done' if data == 2 or tmp['in'].redelivered else 'again' }}"
    modules = {
        "in": broker.input(),
        "sort": module("flow.queueselect", templates=[{"queue": rule}]),
        "out": module("output.file", path="out"),
    }
    routes = ["in.outbox -> sort.inbox", "in.outbox -> out.inbox", "sort.done -> in.ack", "sort.again -> in.cancel"]
    broker.publish([1, 2, 3, "{"])
    router = cli.background(bootstrap(modules, routes))
    wait_until(lambda: sorted(lines("out")) == ["1", "2", "3", "3"])
    assert router.stop() == 0
    assert rabbitmq.messages(broker.name) == ["1"]


def test_amqp_never_acknowledges_a_tag_of_an_earlier_connection(cli, rabbitmq):
    broker = Broker(cli, rabbitmq, "rabbitmq")
    # The first delivery is held until the second has come, under the same tag, and only the first is acknowledged.
    rule = "{{ 'second' if tmp['in'].redelivered else 'first' }}"
    modules = {
        "in": broker.input(),
        "sort": module("flow.queueselect", templates=[{"queue": rule}]),
        "pack": module("process.pack", bucket_age=0),
        "unpack": module("process.unpack"),
        "seen": module("output.file", path="seen"),
        "acked": module("output.file", path="acked"),
    }
    routes = [
        "in.outbox -> sort.inbox",
        "in.outbox -> seen.inbox",
        "sort.first -> pack.inbox",
        "sort.second -> pack.flush",
    ]
    routes += ["pack.outbox -> unpack.inbox", "unpack.outbox -> in.ack", "in._success -> acked.inbox"]
    broker.publish([7])
    router = cli.background(bootstrap(modules, routes))
    wait_until(lambda: lines("seen"))
    rabbitmq.stop()
    rabbitmq.start()
    wait_until(lambda: lines("acked"), 60)
    assert router.stop() == 0
    assert rabbitmq.messages(broker.name) == ["7"]


class FarFuture(datetime):
    def utctimetuple(self):
        return 9999, 12, 400, 0, 0, 0


def test_amqp_takes_messages_whose_properties_cannot_be_read(cli, rabbitmq):
    broker = Broker(cli, rabbitmq, "rabbitmq")
    note = {"note": module("process.template", templates={"data": "{{ [tmp['in'].routing_key, tmp['in'].headers] }}"})}
    router = broker.consume(steps=note, exchange=broker.name, exchange_type="fanout")
    with rabbitmq.channel() as channel:
        for key, properties in [
            ("a", {"correlation_id": b"\xff\xfe\x01"}),
            ("b", {"content_type": b"\xff", "application_headers": {"n": 1}, "message_id": b"\xff"}),
            ("c", {"application_headers": {b"\xff": 1}}),
            (b"d\xff", {}),
            ("e", {"application_headers": {"at": FarFuture(2000, 1, 1)}}),
        ]:
            channel.basic_publish(amqp.Message("1", **properties), broker.name, key)
    wait_until(lambda: len(lines("out")) == 5)
    *readable, (_, headers) = json_lines("out")
    assert readable == [["a", {}], ["b", {"n": 1}], ["c", {"\ufffd": 1}], ["d?", {}]]
    assert list(headers) == ["unreadable"]
    assert router.stop() == 0
    assert rabbitmq.ready(broker.name) == 0


def test_amqp_fails_an_event_that_reaches_no_queue(cli, rabbitmq):
    broker = Broker(cli, rabbitmq, "rabbitmq")
    config = bootstrap({"in": module("input.stdin"), "out": broker.output(routing_key="{{ data }}")})
    assert (
        "no queue for the routing key 'nowhere'"
        in cli.start(config, stdin=f"nowhere\n{broker.name}\n", status=1).stderr
    )
    assert rabbitmq.messages(broker.name) == [f'"{broker.name}"']


def test_the_amqp_add_ons_declare_bind_and_carry(cli, rabbitmq):
    shared = {"exchange": unique_name(), "queue": unique_name(), "routing_key": "key"}
    consumer = module("wishbone_contrib.module.input.amqp", host="127.0.0.1", port=rabbitmq.port, **shared)
    routes = ["in.outbox -> out.inbox", "out._success -> in.ack"]
    cli.background(bootstrap({"in": consumer, "out": module("output.file", path="out")}, routes)).wait_for_log(
        "Consuming"
    )
    publisher = module("wishbone_contrib.module.output.amqp", host=f"127.0.0.1:{rabbitmq.port}", **shared)
    cli.start(bootstrap({"in": module("input.stdin"), "out": publisher}, path="producer.yaml"), stdin="a\n{{ 1 }}\nc\n")
    wait_until(lambda: lines("out") == ["a", "{{ 1 }}", "c"])


def test_mqtt_subscribes_again_when_the_broker_has_forgotten_and_gives_the_topic(cli, mosquitto):
    name = unique_name()
    consumer = module("input.mqtt", url=mosquitto.url, topics=[f"{name}/+"])
    router = cli.background(
        bootstrap(
            {"in": consumer, "out": module("output.file", path="out", payload="{{ tmp['in'].topic }} {{ data }}")}
        )
    )
    router.wait_for_log("Subscribed")
    mosquitto.forget()
    wait_until(lambda: router.log.count("Subscribed") == 2)
    publisher = module("output.mqtt", url=mosquitto.url, topic=name + "/{{ data }}")
    cli.start(
        bootstrap({"in": module("input.stdin"), "out": publisher}, path="producer.yaml"), stdin="a/b\n#\nc\n", status=1
    )
    wait_until(lambda: lines("out") == [f"{name}/c c"])


def test_redis_over_tls_is_used_only_with_a_trusted_certificate(cli):
    make_certificate()
    port, files = free_port(), ("--tls-cert-file", "server.pem", "--tls-key-file", "server.pem")
    with Redis("--tls-port", str(port), "--tls-auth-clients", "no", *files) as server:
        shutil.copyfile("server.pem", server.folder / "server.pem")
        server.start()
        stream = {"url": f"rediss://127.0.0.1:{port}", "stream": "orders"}
        sender = module("output.redis", ca_file="ca.pem", **stream)
        cli.start(bootstrap({"in": module("input.stdin"), "out": sender}), stdin="a\n")
        assert server.messages("orders") == ["a"]
        doubter = cli.background(bootstrap({"in": module("input.redis", **stream), "out": module("output.null")}))
        doubter.wait_for_log("CERTIFICATE_VERIFY_FAILED")
