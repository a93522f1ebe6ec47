"""More instances, routes over brokers, and shared state."""

import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import yaml
from data import WORK, json_lines
from harness import HERE, chain, environment, fresh_folder, medians_in_turn, report, seconds_of, start_command
from main_job import ROUTE

sys.path.append(str(HERE.parent / "tests"))
import servers
from support import unique_name

_FILES = 8
_WORKER = "label,sort,errors,warnings,rest"


def instances(lines, rounds):
    for total in lines, _FILES * lines:
        folder = fresh_folder("eight")
        for number in range(_FILES):
            shutil.copy(json_lines(total // _FILES), folder / f"{number}.jsonl")

        def run(count, folder=folder):
            return seconds_of([*ROUTE, "--instances", str(count)], IN=folder / "*", OUT=fresh_folder("out"))

        seconds = medians_in_turn({count: partial(run, count) for count in (1, 2)}, rounds)
        if _bytes_in(WORK / "out") != _bytes_in(folder) + total * len(',"env":"prod"'):
            sys.exit("Two instances wrote too much or too little.")
        speedup = seconds[1] / seconds[2]
        figure = f"{total / seconds[2]:,.0f} events/s, {speedup:.2f}x"
        report(f"Two instances against one, {total:,} lines in eight files", figure, "at least 1.6x", speedup >= 1.6)
        shutil.rmtree(folder)


def routes(lines, rounds):
    kinds = {
        "Redis, appendfsync always": partial(servers.Redis),
        "Redis, appendfsync everysec": partial(servers.Redis, "--appendonly", "yes"),
        "RabbitMQ": partial(servers.RabbitMq, largest_message=16 << 20),
    }
    for name, kind in kinds.items():
        with kind() as broker:
            broker.start()
            runs = sorted(_carry(broker, lines) for _ in range(rounds))
        seconds, *costs = runs[len(runs) // 2]
        is_met = lines / seconds >= 200_000 if "Redis" in name else None
        report(
            f"The main job over {name}",
            f"{lines / seconds:,.0f} events/s",
            "at least 200,000" * bool(is_met is not None),
            is_met,
        )
        for who, cost in zip(("producer", "worker", "broker"), costs, strict=True):
            report(f"  processor time of the {who}", f"{cost / lines * 1e9:,.0f} ns an event")


def _carry(broker, lines):
    """Return the seconds from the producer's start to the last line written, and each process's processor time."""
    job = yaml.safe_load((HERE / "jobs/route.yaml").read_text()) | {"name": unique_name()}
    job["routingtable"][0] = {"route": job["routingtable"][0], "via": broker.url}
    (WORK / "carried.yaml").write_text(yaml.safe_dump(job))
    command, source, out = start_command(WORK / "carried.yaml"), json_lines(lines), fresh_folder("out")
    expected = source.stat().st_size + lines * len(',"env":"prod"')
    with subprocess.Popen([*command, "--only", _WORKER], env=environment(OUT=out), stderr=subprocess.PIPE) as worker:
        worker.stderr.readline()
        before, broker_before = _children_seconds(), _group_seconds(broker.process.pid)
        os.sync()
        started = time.perf_counter()
        subprocess.run([*command, "--only", "read"], env=environment(IN=source), capture_output=True, check=True)
        while _bytes_in(out) < expected:
            time.sleep(0.01)
        seconds, producer = time.perf_counter() - started, _children_seconds() - before
        worker.terminate()
        worker.communicate()
    return (
        seconds,
        producer,
        _children_seconds() - before - producer,
        _group_seconds(broker.process.pid) - broker_before,
    )


def shared_state(lines, rounds):
    count = lines // 5
    read = {"module": "input.file", "protocol": "json", "arguments": {"path": str(json_lines(count))}}
    with servers.Redis("--appendonly", "yes") as redis:
        redis.start()
        for keys, key in ("20 keys", "data.host"), ("a new key each time", "data.id"):
            step = {"module": "flow.dedupe", "arguments": {"key": key, "max_keys": count}, "state": redis.url}
            command = chain("shared", [read, step, {"module": "output.null"}])
            [seconds] = medians_in_turn(
                {"": lambda command=command: redis.client.flushall() and seconds_of(command)}, rounds
            ).values()
            report(f"flow.dedupe with its state in Redis, {keys}", f"{count / seconds:,.0f} events/s")


def _bytes_in(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def _children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _group_seconds(group):
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15])) * (int(fields[2]) == group)
    return ticks / os.sysconf("SC_CLK_TCK")
