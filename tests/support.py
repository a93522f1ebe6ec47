"""What several test files share."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import gevent
from hypothesis import strategies as st

from wishbone import Blueprint, InputModule, OutputModule, Router

ROOT = Path(__file__).parent.parent
WISHBONE = str(Path(sys.executable).with_name("wishbone"))
_CHANCE = random.SystemRandom()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        gevent.sleep(0.005)
    return result


def free_port():
    """Return one below the range that the system hands out, so that it stays free while its server is down."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := _CHANCE.randrange(10_000, 32_000))):
            return port


def unique_name():
    return f"test-{os.urandom(6).hex()}"


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text).removeprefix("\n"))
    return str(path)


def lines(path):
    """Return a file's finished lines."""
    return Path(path).read_text().split("\n")[:-1] if Path(path).exists() else []


def append(path, text):
    with open(path, "a", newline="") as file:
        file.write(text)


def json_lines(path):
    return [json.loads(line) for line in lines(path)]


def module(name, protocol=None, **arguments):
    return {"module": name, "arguments": arguments} | ({"protocol": protocol} if protocol else {})


def bootstrap(modules, routes=None, path="bootstrap.yaml", **sections):
    """Write a bootstrap file. Without routes, the modules form a chain."""
    routes = [f"{left}.outbox -> {right}.inbox" for left, right in pairwise(modules)] if routes is None else routes
    return write(path, json.dumps({"modules": modules, "routingtable": routes, **sections}, indent=1))


def router_of(modules, routes=None, name=None, **settings):
    """Build a router from classes, functions, names, or entries as in a bootstrap file."""
    blueprint = Blueprint(name)
    for name, entry in modules.items():
        blueprint.add(name, **(entry if isinstance(entry, dict) else {"module": entry}))
    for route in [f"{left}.outbox -> {right}.inbox" for left, right in pairwise(modules)] if routes is None else routes:
        blueprint.route(**(route if isinstance(route, dict) else {"route": route}))
    return Router(blueprint, **settings)


def decode(decoder, content, cuts=()):
    stream = decoder.stream()
    edges = [0, *sorted(cut % (len(content) + 1) for cut in cuts), len(content)]
    results = [stream.feed(content[start:end]) for start, end in pairwise(edges)] + [stream.finish()]
    return [one for result in results for one in result.payloads], [one for result in results for one in result.rejects]


cuts = st.lists(st.integers(0, 200), max_size=30)


def assert_balanced(books):
    assert books.received + books.created == books.delivered + books.dropped.total() + books.failed + books.waiting


class Numbers(InputModule):
    """Emits numbers in batches, and notes which have settled."""

    def __init__(self, actor_config, batches: int = 1, size: int = 1):
        super().__init__(actor_config)
        self.batches = [range(start, start + size) for start in range(0, batches * size, size)]
        self.emitted, self.settled = 0, []

    def run(self):
        for batch in self.batches:
            self.emitted += len(batch)
            self.emit(list(batch), on_settled=lambda batch=batch: self.settled.extend(batch))


class Sink(OutputModule):
    """Keeps what it gets. While `is_open` is cleared, it stalls."""

    def __init__(self, actor_config, is_open: bool = True):
        super().__init__(actor_config)
        self.events = []
        self.is_open = gevent.event.Event()
        if is_open:
            self.is_open.set()

    @property
    def data(self):
        return [event.data for event in self.events]

    def consume(self, event):
        self.is_open.wait()
        self.events.append(event)


STALLED = module(Sink, is_open=False)


class Running(subprocess.Popen):
    """A router in the background, with its stderr in a file."""

    def __init__(self, command, log_path, **options):
        self.log_path = Path(log_path)
        with open(log_path, "w") as log:
            super().__init__(command, stderr=log, **options)

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_for_log(self, text):
        wait_until(lambda: self.poll() is not None or text in self.log)
        assert text in self.log

    @property
    def port(self):
        return int(re.search(r"Listening on \S+:(\d+)", self.log)[1])

    def crash(self):
        self.kill()
        self.wait()

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.wait(60)


class Cli:
    """Runs the installed command."""

    def __init__(self):
        self._running = []

    def run(self, *arguments, stdin="", status=0, **variables):
        result = subprocess.run(
            [WISHBONE, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            env=os.environ | variables,
            timeout=90,
        )
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    def start(self, config="bootstrap.yaml", *arguments, **options):
        return self.run("start", "--config", config, *arguments, **options)

    def failed(self, *arguments):
        """Run `wishbone failed`, and return what it printed as JSON."""
        printed = self.run("failed", *arguments, "--config", "bootstrap.yaml", "--json").stdout
        return [json.loads(line) for line in printed.splitlines()]

    def background(self, config="bootstrap.yaml", *arguments, command="start", wait=True, variables={}, **options):
        options = {"env": os.environ | {name: str(value) for name, value in variables.items()}} | options
        log_path = f"router-{len(self._running)}.err"
        router = Running([WISHBONE, command, "--config", config, *map(str, arguments)], log_path, **options)
        return self.adopt(router, wait=wait)

    def adopt(self, router, wait=True):
        self._running.append(router)
        if wait:
            router.wait_for_log("Instance started")
        return router

    def kill_all(self):
        for router in self._running:
            with router:
                router.kill()
