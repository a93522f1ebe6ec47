"""Runs the benchmarks, on Linux. See docs/performance.md."""

import argparse
import compileall
import subprocess
import sys
from pathlib import Path

from clients import clients
from commands import commands
from flow import flow
from harness import HERE
from hops import hops, latency
from http_requests import http
from main_job import startup, throughput
from memory import memory
from other_peers import peers
from page import page
from recipe import recipe
from scaling import instances, routes, shared_state
from tcp import tcp

import wishbone


def costs(_lines, rounds):
    """In a process of its own, which is patched as the command is."""
    subprocess.run([sys.executable, "-m", "costs", str(rounds), options.match], cwd=HERE, check=True)


BENCHMARKS = {
    benchmark.__name__: benchmark
    for group in (
        (throughput, peers, startup, hops, latency, memory, recipe, flow, page),
        (http, tcp, clients, instances, routes, shared_state, costs, commands),
    )
    for benchmark in group
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
parser.add_argument("--lines", type=int, default=1_000_000, help="the size of the input")
parser.add_argument("--rounds", type=int, default=5, help="how many runs each median is taken over")
parser.add_argument("--match", default="", help="a regex that chooses among the cases of costs")
options = parser.parse_args()
# An install compiles the package, but an editable one does not.
compileall.compile_dir(Path(wishbone.__file__).parent, quiet=1)
for name in options.names or BENCHMARKS:
    if name not in BENCHMARKS:
        parser.error(f"unknown benchmark {name}")
    BENCHMARKS[name](options.lines, options.rounds)
