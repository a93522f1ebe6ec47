"""Kills a router at random moments, and checks against a ledger that nothing was lost.

    python tests/crash.py --kills 200

A growing, rotating file and HTTP feed a fanout. One branch goes to a file. The other goes through a
module that holds events to an HTTP endpoint that fails one request in five.
"""

import argparse
import http.client
import json
import os
import random
import tempfile
import threading
import time
from collections import Counter
from contextlib import chdir
from itertools import count

from endpoint import Endpoint, post
from support import Cli, append, bootstrap, lines, module, wait_until, write

HOLDER = """
from wishbone import ProcessModule

class Holder(ProcessModule):
    def start(self):
        self.events, self.held, self.due = [], self.hold(), self.timer(self.flush)

    def consume(self, event):
        self.events.append(event)
        self.held.add(event)
        if not self.due.is_running:
            self.due.start(0.15)

    def flush(self):
        with self.held:
            while self.events:
                self.outbox.send(self.events.pop())
"""


def record(name):
    """The padding follows from the id, so that a record shows whether it is whole."""
    return {"id": name, "padding": name * (len(name) + int(name.rpartition("-")[2]) % 40)}


class Ledger:
    """Feeds the router from two threads, and knows what was offered and what was accepted."""

    def __init__(self):
        self.offered, self.accepted = set(), set()
        self.port = None
        self._is_done = threading.Event()
        self._threads = [threading.Thread(target=feed) for feed in (self._feed_file, self._feed_http)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._is_done.set()
        for thread in self._threads:
            thread.join()

    def _offer(self, source, turn):
        names = [f"{source}-{turn * 10 + n}" for n in range(1 + turn % 10)]
        self.offered.update(names)
        return names, "".join(json.dumps(record(name)) + "\n" for name in names)

    def _feed_file(self):
        for turn in count():
            names, text = self._offer("file", turn)
            # In two pieces, as a buffered writer would.
            append("in.log", text[:20])
            is_done = self._is_done.wait(0.005)
            append("in.log", text[20:])
            self.accepted.update(names)
            if turn % 500 == 499:
                os.rename("in.log", f"in.log.{turn}")
            if is_done:
                return

    def _feed_http(self):
        for turn in count():
            if self._is_done.wait(0.003):
                return
            if port := self.port:
                names, text = self._offer("http", turn)
                try:
                    if post(port, text).status == 200:
                        self.accepted.update(names)
                except (OSError, http.client.HTTPException):
                    continue


def write_pipeline(url):
    write("holder.py", HOLDER)
    modules = {
        "tail": module("input.file", "json", path="in.log*", follow=True, interval=0.02),
        "web": module("input.http", "json", port=0),
        "fanout": module("flow.fanout"),
        "holder": module("./holder.py:Holder"),
        "file": module("output.file", "json", path="out.jsonl"),
        "flaky": module("output.http", url=url, batch="array"),
    }
    routes = ["tail.outbox -> fanout.inbox", "web.outbox -> fanout.inbox", "fanout.a -> file.inbox"]
    bootstrap(modules, [*routes, "fanout.b -> holder.inbox", "holder.outbox -> flaky.inbox"])


def run(kills, seed):
    """Raise AssertionError if the guarantee is broken; else return how many ids were accepted, and the duplicates."""
    chance, flakiness, cli, posted = random.Random(seed), random.Random(seed), Cli(), []

    def answer(request):
        endpoint.requests.clear()
        if flakiness.random() < 0.2:
            return flakiness.choice([503, 500, None])
        posted.extend(json.loads(request.body))
        return 200

    def start(wait=True):
        return cli.background("bootstrap.yaml", "--state-dir", "state", wait=wait)

    try:
        with Endpoint() as endpoint:
            endpoint.answer = answer
            write_pipeline(endpoint.url)
            with Ledger() as ledger:
                for _ in range(kills):
                    # One kill in five comes during the start, when the router is recovering.
                    is_early = chance.random() < 0.2
                    router = start(wait=not is_early)
                    ledger.port = None if is_early else router.port
                    time.sleep(chance.uniform(0.05, 0.3) if is_early else chance.uniform(0, 1))
                    assert router.poll() is None, router.log
                    router.crash()
                    ledger.port = None
            router = start()
            last = max((name for name in ledger.accepted if "file" in name), key=lambda name: int(name[5:]))
            wait_until(lambda: any(one["id"] == last for one in posted), 120)
            assert post(router.port, json.dumps(record("resumed-1"))).status == 200
            assert router.stop() == 0, router.log
        assert cli.failed("list", "--state-dir", "state") == []
    finally:
        cli.kill_all()
    duplicates = {}
    for output, records in ("file", map(json.loads, lines("out.jsonl"))), ("flaky", posted):
        arrivals = Counter()
        for one in records:
            assert one == record(one["id"]), f"{output}: {one} is not whole"
            arrivals[one["id"]] += 1
        assert arrivals.pop("resumed-1") == 1
        assert not ledger.accepted - arrivals.keys(), f"{output} lost {sorted(ledger.accepted - arrivals.keys())[:20]}"
        assert not arrivals.keys() - ledger.offered, f"{output} got ids that were never sent"
        duplicates[output] = arrivals.total() - len(arrivals)
    return len(ledger.accepted), duplicates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        accepted, duplicates = run(options.kills, options.seed)
    print(f"{options.kills} kills, {accepted:,} ids accepted, none lost, torn or unknown.")
    print("Duplicates: " + ", ".join(f"{count:,} at {output}" for output, count in duplicates.items()))
