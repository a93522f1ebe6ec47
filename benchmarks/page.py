"""The main job with the requests of an open page and of Prometheus, and without."""

import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from os import sync
from urllib.request import urlopen

from data import repeated_json_lines
from harness import environment, fresh_folder, medians_in_turn, report, unused_port
from main_job import ROUTE

_COPIES = 5


def page(lines, rounds):
    source = repeated_json_lines(lines, _COPIES, fresh_folder("page"))
    seconds = medians_in_turn({is_on: partial(_seconds, source, is_on) for is_on in (False, True)}, rounds)
    source.unlink()
    loss = 1 - seconds[False] / seconds[True]
    report("Speed lost to the page and metrics, each read every second", f"{loss:.1%}", "at most 3%", loss <= 0.03)


def _seconds(source, is_on):
    port, answers = unused_port(), 0
    variables = environment(IN=source, OUT=fresh_folder("page-out"))
    sync()
    started = time.perf_counter()
    router = subprocess.Popen([*ROUTE, *["--graph-address", str(port)] * is_on], env=variables, stderr=subprocess.PIPE)
    while router.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            router.communicate(timeout=1)
        for path in ("state", "metrics") if is_on and router.returncode is None else ():
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/{path}") as answer:
                answers += bool(answer.read())
    if router.returncode or (is_on and not answers):
        sys.exit("The main job failed, or its page never answered.")
    return time.perf_counter() - started
