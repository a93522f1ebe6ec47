"""Peak memory of the main job, at two sizes and with an output that has stalled."""

import os
import shutil
import subprocess
import sys
import time

from data import repeated_json_lines
from harness import environment, fresh_folder, report
from main_job import ROUTE

_STALL_SECONDS = 8
# A process inherits the peak of the one that started it, so a small one has to do that.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def memory(lines, _rounds):
    for is_stalled in False, True:
        small, large = (_peak_megabytes(lines, copies, is_stalled) for copies in (1, 10))
        is_met = max(small, large) < min(60, 1.1 * min(small, large))
        measure = f"Peak memory, {lines:,} and ten times as many lines{', stalled' * is_stalled}"
        report(measure, f"{small:.1f} and {large:.1f} MB", "equal, under 60", is_met)


def _peak_megabytes(lines, copies, is_stalled):
    folder = fresh_folder("memory")
    source = repeated_json_lines(lines, copies, folder)
    if is_stalled:
        # A pipe that is open, but that nobody reads for a while.
        os.mkfifo(folder / "ok.jsonl")
        pipe = os.open(folder / "ok.jsonl", os.O_RDONLY | os.O_NONBLOCK)
    variables = environment(IN=source, OUT=folder)
    router = subprocess.Popen([sys.executable, "-c", _MEASURE, *ROUTE], env=variables, stdout=subprocess.PIPE)
    if is_stalled:
        time.sleep(_STALL_SECONDS)
        os.set_blocking(pipe, True)
        while os.read(pipe, 1 << 16):
            pass
        os.close(pipe)
    kilobytes, _ = router.communicate()
    shutil.rmtree(folder)
    if router.returncode:
        sys.exit("The main job failed.")
    return int(kilobytes) * 1024 / 1e6
