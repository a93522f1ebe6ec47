"""Runs whole processes, and prints figures beside their targets."""

import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

from data import WORK

HERE = Path(__file__).parent
WISHBONE = str(Path(sys.executable).with_name("wishbone"))
RSYSLOG = shutil.which("rsyslogd", path="/usr/sbin:/usr/local/sbin")


def node_red(flows, folder, port):
    """Return the command that runs a file of peers/."""
    program = WORK / "node-red/node_modules/.bin/node-red"
    if not program.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", WORK / "node-red", "node-red@4"], check=True)
    settings = ["-D", "uiHost=127.0.0.1", "-D", "httpAdminRoot=false", "--no-telemetry"]
    return [program, "--userDir", folder, "--port", str(port), *settings, shutil.copy(HERE / "peers" / flows, folder)]


def start_command(config):
    return [WISHBONE, "start", "--config", str(config)]


def chain(name, entries):
    """Write a bootstrap file in which the modules form a chain, and return the command that runs it."""
    modules = {f"step{number}": entry for number, entry in enumerate(entries)}
    routes = [f"{left}.outbox -> {right}.inbox" for left, right in pairwise(modules)]
    WORK.mkdir(exist_ok=True)
    (WORK / f"{name}.yaml").write_text(json.dumps({"modules": modules, "routingtable": routes}))
    return start_command(WORK / f"{name}.yaml")


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def fresh_folder(name):
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def environment(**variables):
    return (
        os.environ | {"XDG_STATE_HOME": str(WORK / "state")} | {name: str(value) for name, value in variables.items()}
    )


def seconds_of(command, status=0, **variables):
    # What the last run left unwritten must not slow this one.
    os.sync()
    started = time.perf_counter()
    result = subprocess.run(command, env=environment(**variables), capture_output=True, text=True)
    if result.returncode != status:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return time.perf_counter() - started


def medians_in_turn(runs, rounds):
    """Call the runs in turn, after one round to warm up, and return the median of each."""
    results = [{name: run() for name, run in runs.items()} for _ in range(rounds + 1)][1:]
    return {name: statistics.median(result[name] for result in results) for name in runs}


def report(measure, figure, target="", is_met=None):
    verdict = {True: "met", False: "MISSED", None: ""}[is_met]
    print(f"{measure:<58} {figure:>26}  {target:<16} {verdict}".rstrip(), flush=True)
