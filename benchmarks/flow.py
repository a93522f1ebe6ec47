"""A generator and five steps as a Flow, as a plain loop, and in streamz."""

import sys
import time
from functools import partial

from harness import medians_in_turn, report

from wishbone import Flow


def numbers(count):
    yield from range(count)


def add(x):
    return x + 1


def double(x):
    return x * 2


def subtract(x):
    return x - 3


def negate(x):
    return -x


def halve(x):
    return x // 2


def _plain(count):
    for x in numbers(count):
        last = halve(negate(subtract(double(add(x)))))
    return last


def _flow(count):
    return Flow().each(numbers).then(add).then(double).then(subtract).then(negate).then(halve)(count)


def _streamz(count):
    from streamz import Stream

    source, last = Stream(), {}
    source.map(add).map(double).map(subtract).map(negate).map(halve).sink(partial(last.__setitem__, 0))
    for x in numbers(count):
        source.emit(x)
    return last[0]


def flow(lines, rounds):
    def seconds_of(run):
        started = time.perf_counter()
        outcome = run(lines)
        seconds = time.perf_counter() - started
        if outcome != halve(negate(subtract(double(add(lines - 1))))):
            sys.exit(f"{run.__name__} has the wrong outcome.")
        return seconds

    runs = {"plain": _plain, "Flow": _flow, "streamz": _streamz}
    seconds = medians_in_turn({name: partial(seconds_of, run) for name, run in runs.items()}, rounds)
    overhead, speedup = seconds["Flow"] / seconds["plain"], seconds["streamz"] / seconds["Flow"]
    figure = f"{seconds['Flow'] / lines * 1e9:.0f} ns an item, {overhead:.2f}x"
    report("Flow of five steps: time, against a plain loop", figure, "at most 2.5x", overhead <= 2.5)
    report("Items a second, against streamz", f"{speedup:.1f}x", "above 1x", speedup > 1)
