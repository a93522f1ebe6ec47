"""Peak memory of the main job, at two sizes and with an output that has stalled."""

import os
import shutil
import subprocess
import sys
import time

from data import json_lines
from harness import environment, fresh_folder, report
from main_job import ROUTE

_STALL_SECONDS = 8


def memory(lines, _rounds):
    for is_stalled in False, True:
        small, large = (_peak_megabytes(lines, copies, is_stalled) for copies in (1, 10))
        is_met = max(small, large) < min(60, 1.1 * min(small, large))
        measure = f"Peak memory, {lines:,} and ten times as many lines{', stalled' * is_stalled}"
        report(measure, f"{small:.1f} and {large:.1f} MB", "equal, under 60", is_met)


def _peak_megabytes(lines, copies, is_stalled):
    folder = fresh_folder("memory")
    with open(folder / "in.jsonl", "wb") as whole:
        for _ in range(copies):
            with open(json_lines(lines), "rb") as part:
                shutil.copyfileobj(part, whole)
    if is_stalled:
        # A pipe that is open, but that nobody reads for a while.
        os.mkfifo(folder / "ok.jsonl")
        pipe = os.open(folder / "ok.jsonl", os.O_RDONLY | os.O_NONBLOCK)
    router = subprocess.Popen(ROUTE, env=environment(IN=folder / "in.jsonl", OUT=folder), stderr=subprocess.DEVNULL)
    if is_stalled:
        time.sleep(_STALL_SECONDS)
        os.set_blocking(pipe, True)
        while os.read(pipe, 1 << 16):
            pass
        os.close(pipe)
    _, status, usage = os.wait4(router.pid, 0)
    shutil.rmtree(folder)
    if status:
        sys.exit("The main job failed.")
    return usage.ru_maxrss * 1024 / 1e6
