"""The main job beside Bytewax and a bare loop, and the time to start and stop."""

import filecmp
import sys
from functools import partial

from data import SHAPES, WORK, json_lines
from harness import HERE, fresh_folder, medians_in_turn, report, seconds_of, start_command

ROUTE = start_command(HERE / "jobs/route.yaml")
_OUTPUTS = ["error.jsonl", "warning.jsonl", "ok.jsonl"]


def throughput(lines, rounds):
    for shape in SHAPES:
        _compare(shape, lines, rounds)


def _compare(shape, lines, rounds):
    commands = {
        "Wishbone": ROUTE,
        "Bytewax": [sys.executable, str(HERE / "peers/bytewax_route.py")],
        "bare loop": [sys.executable, str(HERE / "peers/bare_route.py")],
    }

    def run(name):
        return seconds_of(commands[name], IN=json_lines(lines, shape), OUT=fresh_folder(name))

    seconds = medians_in_turn({name: partial(run, name) for name in commands}, rounds)
    for name in commands:
        if filecmp.cmpfiles(WORK / "bare loop", WORK / name, _OUTPUTS, shallow=False)[0] != _OUTPUTS:
            sys.exit(f"The output of {name} differs from that of the bare loop.")
        report(f"Main job, {lines:,} lines of {shape} log: {name}", f"{lines / seconds[name]:,.0f} events/s")
    speedup, overhead = seconds["Bytewax"] / seconds["Wishbone"], seconds["Wishbone"] / seconds["bare loop"]
    report("Events a second, against Bytewax", f"{speedup:.2f}x", "at least 2x", speedup >= 2)
    report("Time, against the bare loop", f"{overhead:.2f}x", "at most 1.5x", overhead <= 1.5)


def startup(_lines, rounds):
    runs = {
        "start": lambda: seconds_of(ROUTE, IN=json_lines(0), OUT=WORK / "empty"),
        "import": lambda: seconds_of([sys.executable, "-c", "import gevent, jinja2, yaml, click, msgspec"]),
    }
    seconds = medians_in_turn(runs, rounds * 4)
    ratio = seconds["start"] / seconds["import"]
    figure = f"{seconds['start'] * 1000:.0f} ms, {ratio:.2f}x"
    report("Start to exit on empty input, against the imports", figure, "under 1.8x", ratio < 1.8)
