"""Requests a second into a file, beside Node-RED. It needs wrk and npm."""

import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from urllib.request import Request, urlopen

from data import json_lines
from harness import HERE, environment, fresh_folder, medians_in_turn, node_red, report, start_command, unused_port

_WARM_UP_SECONDS, _SECONDS = 2, 5


def http(_lines, rounds):
    if not shutil.which("wrk") or not shutil.which("npm"):
        report("HTTP to a file", "skipped: needs wrk and npm")
        return
    rates = medians_in_turn({name: partial(_rate, name) for name in ("Wishbone", "Node-RED")}, rounds)
    for name, rate in rates.items():
        report(f"HTTP to a file, 32 connections: {name}", f"{rate:,.0f} requests/s")
    speedup = rates["Wishbone"] / rates["Node-RED"]
    report("Requests a second, against Node-RED", f"{speedup:.2f}x", "at least 2x", speedup >= 2)


def _command(name, folder, port):
    if name == "Wishbone":
        return [*start_command(HERE / "jobs/http.yaml"), "--state-dir", folder / "state"]
    return node_red("node_red_http.json", folder, port)


def _rate(name):
    folder, body = fresh_folder("http"), json_lines(1).read_text().strip()
    port = unused_port()
    url, script, out = f"http://127.0.0.1:{port}/", folder / "post.lua", folder / "out.jsonl"
    script.write_text(f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [[{body}]]\n')
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(_command(name, folder, port), env=environment(PORT=port, OUT=out), **quiet) as server:
        try:
            _wait_for(url, body)
            answered = [_load(url, script, seconds) for seconds in (_WARM_UP_SECONDS, _SECONDS)]
            _wait_until_quiet(out)
        finally:
            server.terminate()
    written = out.read_text().splitlines()
    if len(written) < sum(answered) or any(json.loads(line) != json.loads(body) for line in set(written)):
        sys.exit(f"{name} answered {sum(answered):,} requests, but its file does not hold as many such events.")
    return answered[1] / _SECONDS


def _wait_for(url, body):
    for _ in range(300):
        with suppress(OSError), urlopen(Request(url, body.encode(), {"Content-Type": "application/json"})):
            return
        time.sleep(0.1)
    sys.exit(f"Nothing answers at {url}.")


def _wait_until_quiet(path):
    """Node-RED answers before it writes, and may be far behind."""
    size = -1
    while size != (size := path.stat().st_size):
        time.sleep(0.5)


def _load(url, script, seconds):
    printed = subprocess.check_output(["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", script, url], text=True)
    if "Non-2xx" in printed or "Socket errors" in printed:
        sys.exit(f"Some requests failed:\n{printed}")
    return int(re.search(r"(\d+) requests in", printed)[1])
