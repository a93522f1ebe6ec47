"""What one more module costs: in throughput, in latency, and while idle."""

import json
import re
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

from data import json_lines
from harness import HERE, chain, environment, medians_in_turn, report, seconds_of

_STEPS = HERE / "jobs/steps.py"
_HOPS = 10
_IDLE_SECONDS = 12


def _chain(name, source, step, hops, sink="output.null"):
    return chain(name, [source, *[{"module": step}] * hops, {"module": sink}])


def hops(lines, rounds):
    read = {"module": "input.file", "protocol": "json", "arguments": {"path": str(json_lines(lines))}}
    commands = {
        "none": _chain("none", read, None, 0),
        "funnel": _chain("funnel", read, "flow.funnel", _HOPS),
        "consume": _chain("consume", read, f"{_STEPS}:Pass", _HOPS),
    }
    seconds = medians_in_turn({name: partial(seconds_of, command) for name, command in commands.items()}, rounds)
    for name, limit in ("funnel", 50), ("consume", 250):
        cost = (seconds[name] - seconds["none"]) / _HOPS / lines * 1e9
        report(f"One more pass-through module: {name}", f"{cost:.0f} ns an event", f"at most {limit}", cost <= limit)


def latency(_lines, _rounds):
    command = _chain("latency", {"module": f"{_STEPS}:Stamps"}, f"{_STEPS}:Pass", _HOPS, f"{_STEPS}:Delays")
    delays = json.loads(subprocess.run(command, env=environment(), capture_output=True, check=True).stdout)
    p99 = statistics.quantiles(delays, n=100)[98] * 1000
    report("Ten hops of an idle pipeline, p99", f"{p99:.2f} ms", "under 1 ms", p99 < 1)

    command = _chain("idle", {"module": "input.stdin"}, "flow.funnel", _HOPS)
    with subprocess.Popen(command, env=environment(), stdin=subprocess.PIPE, stderr=subprocess.PIPE) as router:
        router.stderr.readline()
        before = _wakeups_after(router, 1)
        wakeups = _wakeups_after(router, _IDLE_SECONDS) - before
        router.communicate()
    report(f"Wake-ups in {_IDLE_SECONDS} idle seconds", str(wakeups), "no polling", wakeups <= 1)


def _wakeups_after(process, seconds):
    """Read Linux's count of the times that a process's event loop went to sleep."""
    time.sleep(seconds)
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.MULTILINE)[1])
