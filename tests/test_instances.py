"""`--instances`."""

import csv
import errno
import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import Mock
from urllib.request import urlopen

import pytest
from gevent.monkey import get_original

from endpoint import post
from support import append, bootstrap, free_port, json_lines, lines, module, router_of, unique_name, wait_until, write
from wishbone.actor.errors import WishboneError
from wishbone.state.siblings import Siblings

STEPS = """
import os, signal, sqlite3, time
from wishbone import Retry

def stamp(data):
    return [os.getpid(), data]

def fail(data):
    if not os.path.exists("mended"):
        raise ValueError(data)
    return data

def stall(data):
    if not os.path.exists("mended"):
        raise Retry("not yet")
    return data

def meet(data):
    '''Go on only when two instances have come, so that neither does all the work.'''
    open(f"came-{os.getpid()}", "a").close()
    # A retry would send the input to the journal, and leave this instance free to take the rest.
    while sum(name.startswith("came-") for name in os.listdir()) < 2:
        time.sleep(0.005)
    return data

def fail_and_die(data):
    if os.path.exists("died"):
        return data
    if data == "bad":
        raise ValueError(data)
    if not sqlite3.connect("state/state.db").execute("SELECT * FROM failed").fetchall():
        raise Retry("not yet")
    open("died", "w").close()
    os.kill(os.getpid(), signal.SIGKILL)

def die(data):
    if data == "0-500" and not os.path.exists("died"):
        open("died", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return data
"""


def pipeline(source, step="stamp", sink=None):
    write("steps.py", STEPS)
    sink = sink or module("output.file", "json", path="out.jsonl")
    bootstrap({"source": source, "step": module(f"./steps.py:{step}"), "sink": sink})


def start(cli, count=2, *arguments, **options):
    return cli.background("bootstrap.yaml", "--instances", count, "--state-dir", "state", *arguments, **options)


def pids():
    return sorted(int(text.split()[0]) for path in Path("state").glob("instance-*/lock") if (text := path.read_text()))


def fill_files(count, length, folder="in"):
    names = [[f"{file}-{line}" for line in range(length)] for file in range(count)]
    for file, of_file in enumerate(names):
        write(f"{folder}/{file}.log", "\n".join(of_file) + "\n")
    return sorted(name for of_file in names for name in of_file)


def is_alive(pid):
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip()[:1] not in b"Z"


def test_the_files_of_a_glob_are_each_read_once_and_the_job_can_run_again(cli):
    expected = fill_files(8, 3000)
    pipeline(module("input.file", path="in/*.log"))
    for run in 1, 2:
        said = cli.start("bootstrap.yaml", "--instances", "3").stderr
        assert sorted(name for _, name in json_lines("out.jsonl")) == sorted(expected * run)
        assert said.count("Events: ") == 1
        assert "received 24,000, created 0, delivered 24,000" in said


def test_followed_files_are_divided_and_stay_so_through_rotation_and_a_change_of_count(cli):
    expected = fill_files(4, 2)
    pipeline(module("input.file", path="in/*", follow=True, interval=0.01))
    router = start(cli)
    wait_until(lambda: len(lines("out.jsonl")) >= 8)
    for file in range(4):
        os.rename(f"in/{file}.log", f"in/{file}.log.1" if file % 2 else f"in/moved-{'abcd'[file]}")
        append(f"in/{file}.log", f"{file}-new\n")
    wait_until(lambda: len(lines("out.jsonl")) >= 12)
    assert router.stop() == 0
    assert len({pid for pid, _ in json_lines("out.jsonl")}) == 2
    for count in 3, 1:
        for file in range(4):
            append(f"in/{file}.log", f"{file}-with-{count}\n")
        router = start(cli, count)
        wait_until(lambda count=count: sum(f"with-{count}" in line for line in lines("out.jsonl")) >= 4)
        assert router.stop() == 0
    later = [f"{file}-{name}" for file in range(4) for name in ("new", "with-3", "with-1")]
    assert sorted(name for _, name in json_lines("out.jsonl")) == sorted(expected + later)


def test_each_instance_starts_at_the_end(cli):
    fill_files(4, 2)
    pipeline(module("input.file", path="in/*", follow=True, interval=0.01, start_at="end"))
    router = start(cli)
    for file in range(4):
        append(f"in/{file}.log", "new\n")
    wait_until(lambda: len(lines("out.jsonl")) >= 4)
    assert router.stop() == 0
    assert [name for _, name in json_lines("out.jsonl")] == ["new"] * 4


@pytest.mark.parametrize("kind", ["http", "tcp", "udp"])
def test_listeners_share_their_port_with_each_other_and_no_other_router(cli, kind):
    pipeline(module(f"input.{kind}", port="${PORT:-0}"))
    router = start(cli)
    wait_until(lambda: router.log.count("Listening on") == 2)
    for number in range(40):
        if kind == "http":
            assert post(router.port, str(number)).status == 200
            continue
        with socket.socket(type=socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM) as client:
            client.connect(("127.0.0.1", router.port))
            client.send(b"%d\n" % number)
    wait_until(lambda: len(lines("out.jsonl")) == 40)
    assert sorted({pid for pid, _ in json_lines("out.jsonl")}) == pids()
    refusal = cli.start("bootstrap.yaml", "--instances", "2", status=1, PORT=str(router.port)).stderr
    assert refusal.count("Address already in use") == 1
    assert router.stop() == 0


def test_a_broker_input_shares_its_group(cli, redis):
    redis.publish(stream := unique_name(), list(range(2000)))
    pipeline(module("input.redis", url=redis.url, stream=stream, consumer="fixed"), "meet")
    router = start(cli, 2, "--queue-size", "10")
    wait_until(lambda: len(lines("out.jsonl")) >= 2000)
    assert router.stop() == 0
    assert sorted(map(int, json_lines("out.jsonl"))) == list(range(2000))


def test_a_schedule_and_what_only_it_feeds_run_once(cli):
    modules = {
        "tick": module("input.generator", count=5, interval=0),
        "count": module("process.counter"),
        "sink": module("output.file", path="out.txt"),
    }
    cli.start(bootstrap(modules), "--instances", "3")
    assert lines("out.txt") == list("12345")


def test_long_records_never_interleave_and_have_one_header(cli):
    for file in range(4):
        write(f"in/{file}", "".join(json.dumps({"id": f"{file}-{n}", "text": "x" * 9000}) + "\n" for n in range(200)))
    write("steps.py", STEPS)
    modules = {
        "source": module("input.file", "json", path="in/*"),
        "step": module("./steps.py:meet"),
        "file": module("output.file", "csv", path="out/rows.csv", max_size="1 MB"),
        "print": module("output.stdout", "csv", selection="data"),
    }
    bootstrap(modules, ["source.outbox -> step.inbox", "step.outbox -> file.inbox", "step.outbox -> print.inbox"])
    printed = cli.start("bootstrap.yaml", "--instances", "2", "--queue-size", "10").stdout
    files = list(Path("out").iterdir())
    assert len(files) == 8
    assert max(path.stat().st_size for path in files) <= 1_000_000
    for texts in [printed], [path.read_text() for path in files]:
        rows = [row for text in texts for row in csv.DictReader(text.splitlines())]
        assert len(rows) == len({row["id"] for row in rows}) == 800
        assert {row["text"] for row in rows} == {"x" * 9000}


def test_a_record_that_an_instance_tore_is_cut_before_a_sibling_writes(cli):
    write(
        "tearing.py",
        """
        import os, signal
        from wishbone.module.output import appender

        def write(descriptor, data):
            if b"tear" in bytes(data) and not os.path.exists("torn"):
                os.write(descriptor, data[:4])
                open("torn", "w").close()
                os.kill(os.getpid(), signal.SIGKILL)
            return os.write(descriptor, data)

        appender.nb_write = write

        def step(data):
            return data
        """,
    )
    bootstrap(
        {
            "web": module("input.http", port=0),
            "step": module("./tearing.py:step"),
            "sink": module("output.file", "json", path="out.jsonl"),
        }
    )
    router, accepted = start(cli), []
    for name in [*map(str, range(5)), "tear", *map(str, range(5, 20))]:
        with suppress(OSError):
            accepted += [name] * (post(router.port, name).status == 200)
    router.wait_for_log("Cut a torn record")
    wait_until(lambda: set(accepted) <= set(json_lines("out.jsonl")))
    assert router.stop() == 0


def test_a_job_ends_whole_although_an_instance_died(cli):
    expected = fill_files(4, 1000)
    pipeline(module("input.file", path="in/*.log"), "die")
    said = cli.start("bootstrap.yaml", "--instances", "2").stderr
    assert "was killed by SIGKILL. It is started again." in said
    assert sorted(set(json_lines("out.jsonl"))) == expected


def fill_journals(cli, count):
    pipeline(module("input.http", port=0), "stall")
    router = start(cli, count)
    for number in range(40):
        assert post(router.port, str(number)).status == 200
    with closing(sqlite3.connect(f"state/instance-{count}/state.db")) as database:
        assert database.execute("SELECT count(*) FROM journal").fetchone()[0]
    return router


def test_a_dead_instance_is_started_again_with_its_journal(cli):
    router = fill_journals(cli, 2)
    for pid in pids():
        os.kill(pid, signal.SIGKILL)
    write("mended", "")
    wait_until(lambda: len(lines("out.jsonl")) >= 40)
    assert post(wait_until(lambda: router.log.count("Listening") == 4 and router.port), "40").status == 200
    assert router.stop() == 0
    assert sorted(map(int, json_lines("out.jsonl"))) == list(range(41))


@pytest.mark.parametrize("count", [1, 2])
def test_journals_are_replayed_by_fewer_instances(cli, count):
    router = fill_journals(cli, 3)
    children = pids()
    router.crash()
    wait_until(lambda: not any(map(is_alive, children)))
    write("mended", "")
    router = start(cli, count)
    wait_until(lambda: len(lines("out.jsonl")) >= 40)
    assert router.stop() == 0
    assert sorted(map(int, json_lines("out.jsonl"))) == list(range(40))


def test_the_views_show_the_whole(cli):
    pipeline(module("input.http", port=0), "fail")
    router = start(cli, 2, "--graph-address", port := free_port(), command="debug")
    where = "--config", "bootstrap.yaml", "--state-dir", "state"
    tapping = subprocess.Popen(
        [router.args[0], "tap", "source.outbox", *where, "--count", "40", "--rate", "1000"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert "Tapping" in tapping.stderr.readline()
    for number in range(40):
        post(router.port, str(number))
    assert len(tapping.communicate(timeout=30)[0].splitlines()) == 40
    wait_until(lambda: b"wishbone_events_failed_total 40.0" in urlopen(f"http://127.0.0.1:{port}/metrics").read())
    assert urlopen(f"http://127.0.0.1:{port}/readyz").status == 200
    assert "received 40," in cli.run("top", *where, "--interval", "0.01").stdout
    assert len({one["id"] for one in cli.failed("list", "--state-dir", "state")}) == 40
    write("mended", "")
    assert cli.failed("replay", "--state-dir", "state") == [{"replayed": 40, "running": True}]
    wait_until(lambda: len(lines("out.jsonl")) == 40)
    assert router.stop() == 0
    assert re.search(r"source\.outbox +0 +40 +40 ", router.log)


def test_a_terminals_interrupt_counts_once_and_a_hangup_reloads_all(cli):
    pipeline(module("input.http", port=0), sink=module("output.file", "json", path="before.jsonl"))
    router = start(cli, start_new_session=True)
    pipeline(module("input.http", port=0))
    os.killpg(router.pid, signal.SIGHUP)
    wait_until(lambda: router.log.count("Reloaded: changed sink") == 2)
    for number in range(20):
        post(router.port, str(number))
    os.killpg(router.pid, signal.SIGINT)
    assert router.wait(30) == 0
    assert Counter(name for _, name in json_lines("out.jsonl")) == Counter(map(str, range(20)))


def test_instances_go_into_the_background_and_stop(cli):
    pipeline(module("input.http", port=(port := free_port())))
    with socket.socket(type=socket.SOCK_DGRAM) as syslog:
        syslog.bind(("127.0.0.1", 0))
        options = "--fork", "--instances", "2", "--state-dir", "state"
        cli.start("bootstrap.yaml", *options, "--syslog", f"127.0.0.1:{syslog.getsockname()[1]}")
        try:
            children = pids()
            assert post(port, "1").status == 200
        finally:
            cli.run("stop")
    assert len(children) == 2
    assert not any(map(is_alive, children))
    assert len(lines("out.jsonl")) == 1


def test_a_wrong_file_is_reported_once(cli):
    pipeline(module("input.htpp"))
    assert cli.start("bootstrap.yaml", "--instances", "3", status=2).stderr.count("htpp") == 1


@pytest.mark.parametrize(
    ("source", "step", "message"),
    [
        ("input.http", module("flow.dedupe"), "give it `state: redis://...` to share it, or `state: local`"),
        ("input.http", module("process.aggregate"), "step remembers earlier events"),
        ("input.http", module("process.multiline", start="x"), "needs all the events of a source"),
        ("input.http", module("process.aggregate") | {"state": "redis://127.0.0.1:1"}, "only count, acknowledge"),
        ("input.http", module("flow.dedupe") | {"state": "shared"}, "state takes a URL"),
        ("input.http", module("flow.dedupe") | {"state": "local"}, ""),
        ("input.http", module("flow.acknowledge"), ""),
        ("input.stdin", module("flow.dedupe"), ""),
    ],
)
def test_a_layout_that_would_give_other_answers_is_refused(cli, source, step, message):
    bootstrap({"source": module(source), "step": step, "sink": module("output.null")})
    assert message in cli.start("bootstrap.yaml", "--instances", "2", "-n", status=2 if message else 0).stderr


def test_acknowledge_needs_a_state_only_if_it_keeps_ids(cli):
    routes = ["web.outbox -> ack.inbox", "ack.outbox -> out.inbox", "out._success -> ack.acknowledge"]
    for arguments, status in ({}, 0), ({"ack_id": "data"}, 2):
        ack = module("flow.acknowledge", **arguments)
        bootstrap({"web": module("input.http"), "ack": ack, "out": module("output.null")}, routes)
        cli.start("bootstrap.yaml", "--instances", "2", "-n", status=status)


def test_each_profile_names_its_instance(cli):
    write("in/a", "a\n")
    bootstrap({"read": module("input.file", path="in/*"), "out": module("output.null")})
    said = cli.start("bootstrap.yaml", "--instances", "2", "--profile").stderr
    assert "Instance 1:\nmodule " in said and "Instance 2:\nmodule " in said


def test_steering_that_reaches_one_instance_is_refused(cli):
    modules = {
        "web": module("input.http"),
        "tick": module("input.cron"),
        "turn": module("flow.switch") | {"state": "local"},
    }
    bootstrap(modules, ["web.outbox -> turn.inbox", "tick.outbox -> turn.switch"])
    assert "tick.outbox -> turn.switch would steer" in cli.start("bootstrap.yaml", "--instances", "2", status=2).stderr


def test_instances_agree_on_the_columns_of_the_first_event(cli):
    write("in/a", '{"id": "a", "n": 1}\n')
    write("in/b", '{"n": 2, "id": "b"}\n')
    source = module("input.file", "json", path="in/*", follow=True)
    pipeline(source, "meet", module("output.file", "csv", path="out.csv"))
    router = start(cli)
    wait_until(lambda: len(lines("out.csv")) == 3 or "failed" in router.log)
    assert router.stop() == 0
    assert sorted((row["id"], row["n"]) for row in csv.DictReader(lines("out.csv"))) == [("a", "1"), ("b", "2")]


def test_a_reload_starts_the_instances_that_had_nothing_to_do(cli):
    expected = fill_files(4, 1)
    pipeline(module("input.file", path="quiet.log", follow=True))
    router = start(cli)
    wait_until(lambda: len(pids()) == 1)
    pipeline(module("input.file", path="in/*", follow=True))
    router.send_signal(signal.SIGHUP)
    wait_until(lambda: len(lines("out.jsonl")) == 4, 10)
    assert router.stop() == 0
    assert sorted(name for _, name in json_lines("out.jsonl")) == expected
    assert "leave out" not in router.log


def test_a_reload_may_give_a_port_to_another_module_but_not_to_two(cli):
    web, sink = module("input.http", port=free_port()), module("output.null")
    bootstrap({"old": web, "sink": sink})
    router = start(cli)
    bootstrap({"new": web, "sink": sink})
    os.kill(late := pids()[0], signal.SIGSTOP)
    try:
        router.send_signal(signal.SIGHUP)
        wait_until(lambda: re.search("Reloaded|Cannot reload", router.log))
    finally:
        os.kill(late, signal.SIGCONT)
    assert "Cannot reload" not in router.log
    wait_until(lambda: router.log.count("Reloaded") == 2)
    bootstrap({"new": web, "twin": web, "sink": sink}, ["new.outbox -> sink.inbox", "twin.outbox -> sink.inbox"])
    router.send_signal(signal.SIGHUP)
    wait_until(lambda: router.log.count("Address already in use") == 2, 10)
    assert router.stop() == 0


def children_of(router):
    return set(map(int, subprocess.run(["pgrep", "-P", str(router.pid)], capture_output=True).stdout.split()))


def restart_one(router):
    """Return when the new process exists, which is long before it runs."""
    before = children_of(router)
    os.kill(max(before), signal.SIGKILL)
    wait_until(lambda: children_of(router) - before)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_group_is_a_clean_stop_for_an_instance_that_is_starting(cli, number):
    pipeline(module("input.http", port=0))
    router = start(cli, start_new_session=True)
    restart_one(router)
    os.killpg(router.pid, number)
    assert router.wait(30) == 0
    assert "Traceback" not in router.log


def test_an_instance_that_is_starting_keeps_the_folder_and_misses_no_reload(cli):
    write(
        "slow.py",
        """
        import os, time
        from wishbone import ProcessModule

        class Slow(ProcessModule):
            def start(self):
                open(f"starting-{os.getpid()}", "w").close()
                while os.path.exists("hold"):
                    time.sleep(0.005)

            def consume(self, event):
                pass
        """,
    )
    modules = {"web": module("input.http", port=0), "slow": module("./slow.py:Slow"), "sink": module("output.null")}
    router = cli.background(bootstrap(modules, name=unique_name()), "--instances", 2)
    write("hold", "")
    bootstrap(modules, name=(name := unique_name()))
    restart_one(router)
    wait_until(lambda: len(list(Path().glob("starting-*"))) == 3)
    bootstrap(modules | {"sink": module("output.file", path="out.txt")}, name=name)
    router.send_signal(signal.SIGHUP)
    router.wait_for_log("Reloaded")
    os.remove("hold")
    wait_until(lambda: router.log.count("Reloaded") == 2, 10)
    assert router.stop() == 0


def test_an_instance_that_hangs_cannot_hold_up_the_views_or_a_stop(cli):
    pipeline(module("input.http", port=0))
    append("steps.py", "from wishbone.cli.instances import supervisor as s\ns._PATIENCE, s._LAST_PATIENCE = 0, 0.3\n")
    router = start(cli, 2, "--drain-timeout", "0.1", "--graph-address", port := free_port())
    os.kill(frozen := pids()[0], signal.SIGSTOP)
    try:
        # More questions than its channel can hold.
        for _ in range(300):
            urlopen(f"http://127.0.0.1:{port}/metrics", timeout=5).read()
        router.terminate()
        assert router.wait(10) == 1
    finally:
        with suppress(ProcessLookupError):
            os.kill(frozen, signal.SIGCONT)
    assert f"(pid {frozen}) does not answer" in router.log


def test_a_job_fails_for_the_failed_events_of_an_instance_that_died(cli):
    write("in/a.log", "bad\nlast\n")
    pipeline(module("input.file", path="in/*"), "fail_and_die")
    said = cli.start("bootstrap.yaml", "--instances", "2", "--state-dir", "state", status=1).stderr
    assert "`wishbone failed list` shows" in said


@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_torn_file_is_not_appended_to_until_it_is_cut(monkeypatch, is_renamed):
    os.mkdir("state")
    (instance := Siblings(1, 2, "state")).start_afresh()
    sink = module("output.file", "json", path="out.jsonl")
    monkeypatch.setattr("wishbone.module.output.file.SYNC_INTERVAL", 60)
    with router_of({"sink": sink}, state_dir="state", instance=instance) as router:
        keep_scrap = router.store.keep_scrap
        router.store.keep_scrap = Mock(side_effect=[OSError(errno.ENOSPC, "full"), keep_scrap(b"")])
        router.send("sink.inbox", "first")
        wait_until(lambda: lines("out.jsonl"))
        append("out.jsonl", '"to')
        instance.mark_writing(os.stat("out.jsonl").st_ino, True)
        if is_renamed:
            os.rename("out.jsonl", "rotated")
        router.send("sink.inbox", "second")
        wait_until(lambda: "second" in "".join(lines("out.jsonl") + lines("rotated")))
    assert json_lines("rotated") + json_lines("out.jsonl") == ["first", "second"]


def test_a_record_that_was_torn_just_before_a_stop_is_cut_by_the_next_run(cli):
    pipeline(module("input.http", port=0))
    router = start(cli)
    write("out.jsonl", '"to')
    Siblings(1, 2, "state").mark_writing(os.stat("out.jsonl").st_ino, True)
    restart_one(router)
    assert router.stop() == 0
    router = start(cli, 1)
    post(router.port, "whole")
    assert router.stop() == 0
    assert [name for _, name in json_lines("out.jsonl")] == ["whole"]


@pytest.mark.parametrize(
    ("kind", "address", "only_six"), [("http", "::", 1), ("http", "", None), ("tcp", "::", 0), ("tcp", "", 0)]
)
def test_which_listeners_take_both_versions_of_ip(monkeypatch, kind, address, only_six):
    seen = []

    def bind(listener, _):
        is_six = listener.family == socket.AF_INET6
        seen.append(listener.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY) if is_six else None)
        raise OSError(errno.EPERM, "a test opens no public port")

    monkeypatch.setattr(get_original("socket", "socket"), "bind", bind)
    with pytest.raises(WishboneError):
        router_of({"source": module(f"input.{kind}", address=address, port=0), "sink": "output.null"}).start()
    assert seen == [only_six]


def test_a_pipe_gets_one_header(cli):
    write("in/a", '{"id": "a"}\n')
    write("in/b", '{"id": "b"}\n')
    os.mkfifo("pipe")
    pipeline(module("input.file", "json", path="in/*", follow=True), "meet", module("output.file", "csv", path="pipe"))
    with open("pipe", "r+b", buffering=0) as pipe:
        router = start(cli)
        rows = [pipe.readline().strip() for _ in range(3)]
        assert router.stop() == 0
    assert sorted(rows) == [b"a", b"b", b"id"]
