"""The main job in rsyslog and Node-RED, and its steps in Wishbone 3."""

import os
import shutil
import subprocess
import sys
import time
from functools import partial

from data import WORK, json_lines
from harness import HERE, RSYSLOG, WISHBONE, environment, fresh_folder, medians_in_turn, node_red, report, unused_port
from main_job import ROUTE

_OLD = WORK / "wishbone3"
# It does not start with later versions of these.
_OLD_PACKAGES = "wishbone==3.1.3", "PyYAML<6", "gevent<1.5", "greenlet<0.4.17", "gipc<1.1"
_WARM_UP_SECONDS, _SECONDS = 2, 3


def peers(lines, rounds):
    # Node-RED reads ahead without bound, so it gets fewer lines.
    for name, count, is_there in ("rsyslog", lines, RSYSLOG), ("Node-RED", lines // 10, shutil.which("npm")):
        if not is_there:
            report(f"Main job: {name}", "skipped: not installed")
            continue
        seconds = medians_in_turn({who: partial(_seconds, who, count) for who in ("Wishbone", name)}, rounds)
        _report(f"Main job, {count:,} lines", {who: count / one for who, one in seconds.items()})
    if _install_wishbone3():
        programs = {"Wishbone": WISHBONE, "Wishbone 3.1.3": _OLD / "bin/wishbone"}
        _report(
            "Generated events", medians_in_turn({who: partial(_rate, one) for who, one in programs.items()}, rounds)
        )
    else:
        report("Generated events: Wishbone 3.1.3", "skipped: needs python3.7")


def _report(job, rates):
    for who, rate in rates.items():
        report(f"{job}: {who}", f"{rate:,.0f} events/s")
    (_, ours), (peer, theirs) = rates.items()
    report(f"Events a second, against {peer}", f"{ours / theirs:.1f}x", "at least 2x", ours >= 2 * theirs)


def _seconds(name, count):
    """These peers never end, so the time runs until every line is written."""
    folder, source = fresh_folder("peer"), json_lines(count).resolve()
    if name == "rsyslog":
        (folder / "conf").write_text(
            f'global(workDirectory="{folder.resolve()}")\n' + (HERE / "peers/rsyslog_route.conf").read_text()
        )
        command = [RSYSLOG, "-n", "-C", "-f", folder.resolve() / "conf", "-i", "NONE"]
    else:
        command = ROUTE if name == "Wishbone" else node_red("node_red_route.json", folder, unused_port())
    files = [open(folder / f"{output}.jsonl", "w+b") for output in ("error", "warning", "ok")]  # noqa: SIM115
    os.sync()
    started, written = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=environment(IN=source, OUT="."), **quiet) as program:
        while written < count and time.perf_counter() < started + 600:
            time.sleep(0.02)
            written += sum(file.read().count(b"\n") for file in files)
        seconds = time.perf_counter() - started
        program.terminate()
    for file in files:
        file.close()
    return seconds if written == count else sys.exit(f"{name} wrote {written:,} of {count:,} lines.")


def _install_wishbone3():
    if not _OLD.exists() and (python := shutil.which("python3.7")):
        subprocess.run([python, "-m", "venv", _OLD], check=True)
        subprocess.run([_OLD / "bin/pip", "install", "--quiet", *_OLD_PACKAGES], check=True)
    return _OLD.exists()


def _rate(program):
    path, command = fresh_folder("peer") / "out", [program, "start", "--config", HERE / "jobs/generated.yaml"]
    with (
        open(path, "wb") as out,
        subprocess.Popen(command, env=environment(), stdout=out, stderr=subprocess.DEVNULL) as router,
    ):
        time.sleep(_WARM_UP_SECONDS)
        started, before = time.perf_counter(), path.stat().st_size
        time.sleep(_SECONDS)
        seconds, after = time.perf_counter() - started, path.stat().st_size
        router.kill()
    with open(path, "rb") as file:
        file.seek(before)
        return file.read(after - before).count(b'"prod"') / seconds
