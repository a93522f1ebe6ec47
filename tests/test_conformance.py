"""Every built-in module runs the example in its docstring, through the command, and behaves like the others."""

import json
import os
import re
import socket
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import pytest
from vendors import AWAIR, WEATHER

from endpoint import post
from servers import sql
from support import bootstrap, free_port, json_lines, module, wait_until, write
from wishbone import Event, Input, InputModule, Output, Outputs
from wishbone.actor.module import declared_ports
from wishbone.config.components import installed, load_installed
from wishbone.config.document import read_document
from wishbone.config.signature import signature_of

MODULES = {
    name: load_installed(name)
    for name, entry in installed().items()
    if ".module." in name.replace("function.module", "") and entry.value.startswith("wishbone.")
}
RECORD = {"host": "web-1", "status": 500, "path": "/api/x", "seconds": 0.5, "items": [1], "message": "[1]"}
LINE = json.dumps(RECORD)
SYSLOG_LINE = b"<13>Jan  2 09:00:00 web-1 app: hello\n"
BEARER = {"Authorization": "Token t0ken"}
# One answer that satisfies every example's service.
ANSWER = {"orders": [{"id": 1}], "ok": True, "status": 1} | AWAIR | WEATHER
ECHO_ACTION = "from flows.Actions.Action import Action\nclass EchoAction(Action): pass"


class Case(NamedTuple):
    # An event that the example takes; for an input, a way to make it emit.
    good: Any = RECORD
    feed: Callable[[Any, Any], object] | None = None
    server: str | None = None
    # Changes to the example that a test cannot do without, such as a shorter wait.
    arguments: dict[str, Any] = {}  # noqa: RUF012


def send_to(kind):
    def feed(router, _):
        with socket.socket(socket.AF_INET, kind) as client:
            client.connect(("127.0.0.1", router.port))
            client.send(SYSLOG_LINE)

    return feed


def publish(name, message=LINE):
    return lambda router, server: (router.wait_for_log(f":{server.port}."), server.publish(name, [message]))


CASES = {
    "input.amqp": Case(feed=publish("orders"), server="rabbitmq"),
    "input.cron": Case(arguments={"cron": "* * * * * *"}),
    "input.file": Case(feed=lambda *_: write("logs/a.jsonl", LINE + "\n")),
    "input.http": Case(feed=lambda router, _: post(router.port, LINE, headers=BEARER)),
    "input.httpserver": Case(feed=lambda router, _: post(router.port, LINE, headers=BEARER)),
    "input.inotify": Case(feed=lambda *_: write("rules/a.yaml", "x")),
    "input.mqtt": Case(feed=publish("sensors/a"), server="mosquitto"),
    "input.redis": Case(feed=publish("orders"), server="redis"),
    "input.runs": Case(feed=lambda *_: write("triggers/runs.jsonl", LINE + "\n")),
    "input.stdin": Case(feed=lambda router, _: router.stdin.write(LINE.encode() + b"\n")),
    "input.tcp": Case(feed=send_to(socket.SOCK_STREAM)),
    "input.timer": Case(arguments={"interval": 0.05}),
    "input.udp": Case(feed=send_to(socket.SOCK_DGRAM)),
    "input.watch": Case(feed=lambda *_: write("drop/a.csv", "x"), arguments={"settle": 0.05}),
    "process.multiline": Case("2027-01-02 boom"),
    "process.parse": Case("203.0.113.1 [02/Jan/2027:09:00:00 +0100] 200"),
    "process.read": Case({"path": "drop/rows.txt"}),
    "output.amqp": Case(server="rabbitmq", arguments={"queue": "published"}),
    "output.mail": Case(server="smtp"),
    "output.mqtt": Case(server="mosquitto"),
    "output.redis": Case(server="redis", arguments={"stream": "published"}),
}


def example_of(module_class):
    [text] = re.findall(r"```yaml\n(.*?)```", module_class.__doc__, re.S)
    return read_document(write("example.yaml", text)).value


@pytest.mark.parametrize("name", MODULES)
def test_it_describes_itself(name):
    module_class = MODULES[name]
    assert name.endswith(example_of(module_class)["module"])
    assert all(port.doc for port in declared_ports(module_class).values())
    assert [key for key, parameter in signature_of(module_class, 1).parameters.items() if not parameter.doc] == []


@pytest.fixture
def surroundings(request, endpoint):
    """Give a module all that its example mentions."""
    stack = ExitStack()

    def prepare(name, case):
        server = case.server and request.getfixturevalue(case.server)
        port = getattr(server, "port", 0)
        if name.endswith(("output.tcp", "output.udp", "output.syslog")):
            listener = stack.enter_context(
                socket.socket(type=socket.SOCK_STREAM if "tcp" in name else socket.SOCK_DGRAM)
            )
            listener.bind(("127.0.0.1", port := free_port()))
            if "tcp" in name:
                listener.listen()
        endpoint.answer = lambda _: (200, ANSWER, {})
        write("EchoAction.py", ECHO_ACTION)
        os.mkdir("rules")
        write("drop/rows.txt", "a,b\n1,2\n")
        sql("sqlite:///test.db", "CREATE TABLE orders AS SELECT 1 AS id, 2 AS created")
        variables = dict.fromkeys(["AMQP_URL", "MQTT_URL", "REDIS_URL"], getattr(server, "url", ""))
        variables |= {
            "PORT": port,
            "AMQP_PORT": port,
            "API_URL": endpoint.url,
            "API_TOKEN": "t0ken",
            "DATABASE_URL": "sqlite:///test.db",
        }
        return server, os.environ | {key: str(value) for key, value in variables.items()}

    with stack:
        yield prepare


@pytest.mark.parametrize("name", MODULES)
def test_its_example_runs_counts_routes_failures_and_stops_cleanly(cli, surroundings, name):
    module_class, case = MODULES[name], CASES.get(name.split(".", 2)[2], Case())
    server, environment = surroundings(name, case)
    entry = example_of(module_class)
    entry["arguments"] = entry.get("arguments", {}) | case.arguments
    ports = declared_ports(module_class).values()
    outputs = [port.name for port in ports if isinstance(port, Output) and port.name not in ("_logs", "_metrics")]
    outputs += ["branch"] * any(isinstance(port, Outputs) for port in ports) * ("input" not in name)
    modules = {"it": entry} | {
        f"to{queue}": module("output.file", "json", path=f"out/{queue}", selection=None) for queue in outputs
    }
    routes = [f"it.{queue} -> to{queue}.inbox" for queue in outputs]
    if not (is_input := issubclass(module_class, InputModule)):
        modules["source"] = module("input.stdin", "json", native_events=True)
        routes.append("source.outbox -> it.inbox")
        assert "funnel" in name or isinstance(module_class.inbox, Input)
    options = {
        "command": "debug",
        "env": environment,
        "stdin": subprocess.PIPE,
        "stdout": subprocess.DEVNULL,
        "bufsize": 0,
    }
    router = cli.background(bootstrap(modules, routes), **options)

    if is_input:
        if case.feed:
            case.feed(router, server)
        wait_until(lambda: json_lines("out/outbox"))
    else:
        # Any module fails an event whose TTL has run out.
        good, bad = Event(case.good).to_native(), Event(case.good).to_native() | {"ttl": 1}
        router.stdin.write(f"{json.dumps(bad)}\n{json.dumps(good)}\n".encode())
        [succeeded] = wait_until(lambda: json_lines("out/_success"))
    assert router.stop() == 0

    assert "Traceback" not in router.log
    books = re.findall(
        r"received (\d+), created (\d+), delivered (\d+), dropped (\d+).*failed (\d+), waiting (\d+)", router.log
    )
    received, created, delivered, dropped, failed, waiting = map(int, books[-1])
    assert (received + created, waiting, failed) == (delivered + dropped + failed, 0, int(not is_input))
    counters = dict(re.findall(r"^it\.(\w+) +0 +\d+ +(\d+) ", router.log, re.M))
    assert {queue: int(counters[queue]) for queue in outputs} == {
        queue: len(json_lines(f"out/{queue}")) for queue in outputs
    }
    if not is_input:
        [failure] = json_lines("out/_failed")
        assert (succeeded["uuid"], failure["uuid"], failure["data"], counters["inbox"]) == (
            good["uuid"],
            bad["uuid"],
            case.good,
            "2",
        )
        assert "TTL" in failure["errors"]["it"][2]
