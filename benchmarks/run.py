"""Runs the benchmarks, on Linux. See docs/performance.md."""

import argparse
import compileall
from pathlib import Path

from clients import clients
from flow import flow
from hops import hops, latency
from http_requests import http
from main_job import startup, throughput
from memory import memory
from page import page
from recipe import recipe
from scaling import instances, routes, shared_state
from tcp import tcp

import wishbone

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        throughput,
        startup,
        hops,
        latency,
        memory,
        recipe,
        flow,
        page,
        http,
        tcp,
        clients,
        instances,
        routes,
        shared_state,
    )
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
parser.add_argument("--lines", type=int, default=1_000_000, help="the size of the input")
parser.add_argument("--rounds", type=int, default=5, help="how many runs each median is taken over")
options = parser.parse_args()
# An install compiles the package, but an editable one does not.
compileall.compile_dir(Path(wishbone.__file__).parent, quiet=1)
for name in options.names or BENCHMARKS:
    if name not in BENCHMARKS:
        parser.error(f"unknown benchmark {name}")
    BENCHMARKS[name](options.lines, options.rounds)
