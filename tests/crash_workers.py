"""Kills workers for good, restarts their broker and cuts one off from it, under the crash test's ledger.

    python tests/crash_workers.py --rounds 10

One producer takes a file and HTTP. Three workers, each with its own state folder, hold the events for a while,
and write them to a file of their own.
"""

import argparse
import json
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, chdir
from itertools import count
from pathlib import Path

import servers
from crash import HOLDER, Ledger, record
from relay import Relay
from support import Cli, bootstrap, lines, module, unique_name, wait_until, write

CLAIM_AFTER = 2


def write_pipeline():
    write("holder.py", HOLDER)
    modules = {
        "tail": module("input.file", "json", path="in.log*", follow=True, interval=0.02),
        "web": module("input.http", "json", port=0),
        "join": module("flow.funnel"),
        "holder": module("./holder.py:Holder"),
        "file": module("output.file", "json", path="out-${WORKER}.jsonl"),
    }
    carried = {"route": "join.outbox -> holder.inbox", "via": "${BROKER}", "claim_after": CLAIM_AFTER}
    routes = ["tail.outbox -> join.tail", "web.outbox -> join.web", carried, "holder.outbox -> file.inbox"]
    bootstrap(modules, routes, name=unique_name())


def arrivals():
    """A killed worker may leave its last line torn, since nobody comes to repair it."""
    records = [json.loads(line) for path in Path().glob("out-*.jsonl") for line in lines(path)]
    assert all(one == record(one["id"]) for one in records), "a record is not whole"
    return Counter(one["id"] for one in records)


class Workers:
    def __init__(self, cli, broker, relays):
        self._cli, self._broker, self._relays, self._numbers = cli, broker, relays, count()
        self.running = [self._start(relay) for relay in relays]

    def replace(self, place):
        worker, number = self.running[place]
        assert worker.poll() is None, worker.log
        worker.crash()
        shutil.rmtree(f"state-{number}")
        self.running[place] = self._start(self._relays[place])

    def _start(self, relay):
        number, url = next(self._numbers), self._broker.url.replace(f":{self._broker.port}", f":{relay.port}")
        options = "--only", "holder,file", "--state-dir", f"state-{number}"
        return self._cli.background("bootstrap.yaml", *options, variables={"BROKER": url, "WORKER": number}), number


def run(broker, rounds, seed):
    """Raise AssertionError if an accepted id is lost; else return how many there were, and the duplicates."""
    chance, cli = random.Random(seed), Cli()
    write_pipeline()
    with ExitStack() as stack:
        stack.callback(cli.kill_all)
        relays = [stack.enter_context(Relay(broker.port)) for _ in range(3)]
        options = "--only", "tail,web,join", "--state-dir", "state"
        producer = cli.background("bootstrap.yaml", *options, variables={"BROKER": broker.url})
        workers = Workers(cli, broker, relays)
        with Ledger() as ledger:
            ledger.port = producer.port
            for turn in range(rounds):
                for place in chance.sample(range(3), 2):
                    time.sleep(chance.uniform(0.1, 0.5))
                    workers.replace(place)
                broker.stop(signal.SIGKILL if turn % 2 == 0 else None)
                broker.start()
                # Only a worker that has events in hand has something to lose.
                relay, (_, number) = relays[place := chance.randrange(3)], workers.running[place]
                path = Path(f"out-{number}.jsonl")
                before = len(lines(path))
                wait_until(lambda path=path, before=before: len(lines(path)) > before, 120)
                relay.cut()
                if turn < rounds - 1:
                    time.sleep(chance.uniform(0, 2 * CLAIM_AFTER))
                    relay.mend()
        # The last worker to be cut off stays so, and the others must take over what it holds.
        wait_until(lambda: ledger.accepted <= arrivals().keys(), 90)
        assert producer.stop() == 0, producer.log
    arrived = arrivals()
    assert arrived.keys() <= ledger.offered, "ids arrived that were never sent"
    return len(ledger.accepted), arrived.total() - len(arrived)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for kind in servers.Redis, servers.RabbitMq:
        with tempfile.TemporaryDirectory() as folder, chdir(folder), kind() as broker:
            broker.start()
            accepted, duplicates = run(broker, options.rounds, options.seed)
        faults = f"{2 * options.rounds} workers killed, {options.rounds} restarts, {options.rounds} cuts"
        print(f"{kind.__name__}: {faults}; {accepted:,} ids accepted, none lost; {duplicates:,} duplicates.")
