"""Modules for the benchmarks of hops."""

import json
import os
import signal
import time

from wishbone import InputModule, OutputModule, ProcessModule


class Pass(ProcessModule):
    def consume(self, event):
        self.outbox.send(event)


class Stamps(InputModule):
    """Emit the time, 500 times a second."""

    def run(self):
        for _ in range(2000):
            self.emit([time.perf_counter()])
            self.clock.sleep(0.002)


class Delays(OutputModule):
    def start(self):
        self.delays = []

    def consume(self, event):
        self.delays.append(time.perf_counter() - event.data)

    def stop(self):
        print(json.dumps(self.delays))


class Until(OutputModule):
    """Discard events, and stop the router after so many."""

    def __init__(self, actor_config, count: int):
        super().__init__(actor_config)
        self.left = count

    def consume_batch(self, batch):
        self.left -= len(batch)
        if not self.left:
            os.kill(os.getpid(), signal.SIGTERM)
