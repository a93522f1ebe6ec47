"""Each broker and SQL module through the router, beside a bare loop on the same library."""

import sys
from functools import partial

from data import json_lines
from harness import HERE, chain, fresh_folder, medians_in_turn, report, seconds_of

sys.path.append(str(HERE.parent / "tests"))
import servers
from support import unique_name

_TABLE = (
    "id integer PRIMARY KEY, time text, host text, request text, path text, status integer, seconds float, message text"
)


def clients(lines, rounds):
    count = lines // 5
    with servers.Redis("--appendonly", "no") as redis:
        redis.start()
        _compare_both(
            "redis", redis.url, lambda place: {"stream": place}, count, rounds, lambda _: redis.client.flushall()
        )
    with servers.RabbitMq() as rabbitmq:
        rabbitmq.start()
        _compare_both("amqp", rabbitmq.url, lambda place: {"queue": place}, count // 2, rounds, lambda _: None)
    with servers.Mosquitto() as mosquitto:
        mosquitto.start()
        _compare("output.mqtt", mosquitto.url, lambda place: {"topic": place}, count // 2, rounds, lambda _: None)
        subscription = partial(_subscribe_and_fill, mosquitto, count // 2)
        _compare(
            "input.mqtt",
            mosquitto.url,
            lambda place: {"topics": place, "client_id": place},
            count // 2,
            rounds,
            subscription,
        )
    with servers.PostgreSql() as postgresql:
        postgresql.start()
        _compare_sql(postgresql.url, count, rounds)
    _compare_sql(f"sqlite:///{fresh_folder('sqlite')}/bench.db", count, rounds)


def _bare(name, url, place, count):
    script = [sys.executable, str(HERE / "peers/bare_clients.py")]
    return [*script, name, url, place, str(json_lines(count, "service")), str(count)]


def _ours(name, url, arguments, count):
    client = {"module": name, "protocol": "json", "arguments": {"url": url, **arguments}}
    read = {"module": "input.file", "protocol": "json", "arguments": {"path": str(json_lines(count, "service"))}}
    until = {"module": f"{HERE}/jobs/steps.py:Until", "arguments": {"count": count}}
    modules = {"input": [client, until], "output": [read, client], "process": [read, client, until]}[
        name.partition(".")[0]
    ]
    return [*chain("client", modules), "--state-dir", str(fresh_folder("client-state"))]


def _compare(name, url, arguments_for, count, rounds, prepare):
    def run(command_for):
        place = unique_name().replace("-", "_")
        prepare(place)
        return seconds_of(command_for(place))

    commands = {
        "bare": lambda place: _bare(name, url, place, count),
        "ours": lambda place: _ours(name, url, arguments_for(place), count),
    }
    seconds = medians_in_turn({who: partial(run, command_for) for who, command_for in commands.items()}, rounds)
    share = seconds["bare"] / seconds["ours"]
    figure = f"{count / seconds['ours']:,.0f} events/s, {share:.0%}"
    report(f"{name}, {url.partition(':')[0]}, against a bare loop", figure, "at least 70%", share >= 0.7)


def _compare_both(kind, url, arguments_for, count, rounds, clear):
    def fill(place):
        clear(place)
        seconds_of(_bare(f"output.{kind}", url, place, count))

    _compare(f"output.{kind}", url, arguments_for, count, rounds, clear)
    _compare(f"input.{kind}", url, arguments_for, count, rounds, fill)


def _subscribe_and_fill(mosquitto, count, place):
    answers = []
    with mosquitto.client(place, on_subscribe=lambda *_: answers.append(1)) as client:
        client.subscribe(place, 1)
        while not answers:
            client.loop(1)
    seconds_of(_bare("output.mqtt", mosquitto.url, place, count))


def _compare_sql(url, count, rounds):
    def create(place):
        servers.sql(url, f"CREATE TABLE {place} ({_TABLE})")

    def copy(place):
        servers.sql(url, f"CREATE VIEW {place} AS SELECT * FROM filled")

    _compare("output.sql", url, lambda place: {"table": place}, count, rounds, create)
    create("filled")
    seconds_of(_bare("output.sql", url, "filled", count))
    servers.sql(url, "ANALYZE filled")
    _compare("input.sql", url, lambda place: {"query": f"SELECT * FROM {place}", "cursor": "id"}, count, rounds, copy)
    lookup = {"parameters": {"id": "{{ data.id }}"}, "destination": "data.found"}
    _compare(
        "process.sql",
        url,
        lambda place: {"query": f"SELECT host FROM {place} WHERE id = :id", **lookup},
        count // 5,
        rounds,
        copy,
    )
