"""Times a case in this process, in processor time."""

import gc
import sys
import time
from collections import deque
from functools import cache
from typing import NamedTuple

import gevent
from harness import fresh_folder
from jobs.steps import Pass

from costs.cases import Collect, Feed, chain_of, step
from costs.shapes import KEYS, MILLION, batch_size_of, items_of
from wishbone import Router

_SAMPLE = 200
# The larger run of a case takes about so long.
_NANOSECONDS = 100e6
_MOST_BATCHES = 300


class Cost(NamedTuple):
    """In nanoseconds an event."""

    ours: float
    bare: float
    hop: float
    # Of one event's cost at ten times the events, against that of the bare loop if that grows too.
    growth: float

    @property
    def share_of_limit(self):
        return self.ours / (3 * self.bare + self.hop)


def measure(case, shape, rounds):
    gc.collect()
    size = batch_size_of(shape)
    sample = _items(case, shape, _SAMPLE)
    if case.is_compared:
        _compare(case, sample, size)
    count = _SAMPLE
    while (
        shape not in KEYS and count < _MOST_BATCHES * size and _costs(case, shape, count, 1)[0] * count < _NANOSECONDS
    ):
        count *= 2
    count = MILLION if shape in KEYS else count
    (ours_small, bare_small), (ours, bare) = (_costs(case, shape, n, rounds) for n in (count // 10, count))
    nothing, hop = floor(shape)
    return Cost(max(ours - nothing, 0), bare, hop, ours / ours_small / max(bare / bare_small, 1))


def _items(case, shape, count):
    items = items_of(shape, count)
    return case.given(items) if case.given else items


def _costs(case, shape, count, rounds):
    """Return ours and that of the bare loop. What a run of one event takes is the cost of stopping, and is left out."""
    size, items = batch_size_of(shape), _items(case, shape, count)
    make = case.build(items[:1])
    fixed = min(_seconds(make, items[:1], size) for _ in range(rounds + 1))
    make = case.build(items)
    pairs = [(_seconds(make, items, size) - fixed, _timed(lambda: deque(case.bare(items), 0))) for _ in range(rounds)]
    return [max(min(times) / count * 1e9, 1) for times in zip(*pairs, strict=True)]


@cache
def floor(shape):
    """Return what the source and the sink cost, and what a module adds that only passes each event on."""
    size = batch_size_of(shape)
    items = items_of(shape, _MOST_BATCHES * size)
    nothing, one = (
        min(_seconds(lambda *ends, steps=steps: chain_of([ends[0], *steps, ends[1]]), items, size) for _ in range(5))
        / len(items)
        * 1e9
        for steps in ([], [step(Pass)])
    )
    return nothing, one - nothing


def _compare(case, items, size):
    got = []
    _seconds(case.build(items), items, size, got.extend)
    if sorted(map(repr, got)) != sorted(map(repr, case.bare(items))):
        sys.exit(f"{case.name} gives {got[:2]!r:.300}, and its bare loop {list(case.bare(items))[:2]!r:.300}")


def _seconds(make, items, size, into=len):
    if len(items) >= MILLION:
        gc.collect()
    batches = [items[at : at + size] for at in range(0, len(items), size)]
    blueprint = make(step(Feed, batches=lambda: batches), step(Collect, into=into))
    if callable(blueprint):
        return _timed(blueprint)
    router = Router(blueprint, state_dir=str(fresh_folder("costs-state")), loglevel=3)
    router.start()

    def run():
        if any(module.is_serving for module in router.started):
            gevent.joinall(list(router.runs.values()))
            router.ask_to_stop()
        if (report := router.wait()).fault or report.books.failed or report.books.waiting:
            sys.exit(f"A case went wrong: {report.fault or report.books}")

    return _timed(run)


def _timed(run):
    # Neither the input nor what earlier runs left is the router's to collect.
    gc.freeze()
    started = time.process_time()
    run()
    seconds = time.process_time() - started
    gc.unfreeze()
    return seconds
