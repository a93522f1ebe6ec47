"""Resuming, keyed state, and the state folder itself."""

import os
import shutil
import sqlite3
import stat
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import gevent
import pytest

from support import ROOT, STALLED, Sink, append, bootstrap, json_lines, lines, module, router_of, wait_until, write
from wishbone import ProcessModule
from wishbone.state import store
from wishbone.testing import ManualClock, settle

LINES = 100_000
GATE = """
import os, time

def gate(data):
    while data == 70_000 and not os.path.exists("open"):
        open("reached", "w").close()
        time.sleep(0.01)
    return data
"""


def saved_rows(folder="state"):
    if not os.path.exists(f"{folder}/state.db"):
        return []
    with closing(sqlite3.connect(f"{folder}/state.db")) as database:
        has_tables = database.execute("PRAGMA user_version").fetchone()[0]
        return database.execute("SELECT module, key, value FROM saved").fetchall() if has_tables else []


def job(out="out"):
    write("gate.py", GATE)
    modules = {"in": module("input.file", "json", path="in"), "gate": module("./gate.py:gate")}
    return bootstrap(modules | {"out": module("output.file", path=out)})


def run_again(cli, *options):
    write("open", "")
    before = len(lines("out"))
    stderr = cli.start("bootstrap.yaml", "--state-dir", "state", *options).stderr
    return json_lines("out")[before:], stderr


@pytest.fixture
def halfway(cli):
    """A job that has saved a position, and is stuck further on."""
    write("in", "".join(f"{n}\n" for n in range(LINES)))
    router = cli.background(job(), "--state-dir", "state", "--drain-timeout", 0.1)
    wait_until(lambda: os.path.exists("reached") and saved_rows())
    return router


def test_after_a_crash_a_job_resumes_and_once_finished_is_forgotten(cli, halfway):
    halfway.crash()
    again, stderr = run_again(cli)
    assert 0 < again[0] <= 70_000
    assert f"Resuming in at line {again[0] + 1:,}" in stderr
    assert set(json_lines("out")) == set(range(LINES))
    assert len(run_again(cli)[0]) == LINES


def test_after_a_stop_a_job_repeats_nothing(cli, halfway):
    assert halfway.stop() == 1
    run_again(cli)
    assert json_lines("out") == list(range(LINES))


@pytest.mark.parametrize("change", ["option", "file", "pipeline"])
def test_a_job_starts_over_if_asked_or_changed(cli, halfway, change):
    halfway.crash()
    if change == "file":
        append("in", "-1\n")
    if change == "pipeline":
        job("./out")
    again, stderr = run_again(cli, *["--from-start"] * (change == "option"))
    assert again[:LINES] == list(range(LINES))
    assert ("has changed" in stderr) == (change != "option")


def test_what_a_job_left_is_set_aside_when_it_starts_over(cli, halfway):
    halfway.stop()
    job("./out")
    again, stderr = run_again(cli)
    assert again == list(range(LINES))
    assert "that the last run left are now among the failed events" in stderr
    assert cli.failed("list", "1", "--state-dir", "state")[0]["data"] == 70_000


def test_a_second_router_is_refused(cli, halfway):
    result = cli.start("bootstrap.yaml", "--state-dir", "state", "--from-start", status=1)
    assert f"in use by the router with pid {halfway.pid}" in result.stderr
    assert saved_rows()


def test_routers_that_keep_no_positions_can_share_a_file(cli):
    bootstrap({"in": module("input.stdin", "json"), "out": module("output.file", path="out")})
    routers = [cli.background(stdin=subprocess.PIPE) for _ in range(3)]
    for router in routers:
        router.communicate(b"1\nbad\n")
    assert (lines("out"), len(cli.failed("list"))) == (["1"] * 3, 3)


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: bytes(len(old)), lambda old: old[:4096] + b"\xff" * (len(old) - 4096)]
)
def test_a_damaged_store_is_set_aside_and_the_file_read_again(cli, halfway, damage):
    halfway.stop()
    damaged = damage(Path("state/state.db").read_bytes())
    Path("state/state.db").write_bytes(damaged)
    if damaged:
        assert (
            "is damaged"
            in cli.run("failed", "list", "--config", "bootstrap.yaml", "--state-dir", "state", status=1).stderr
        )
    again, stderr = run_again(cli)
    [aside] = Path("state").glob("state.db.damaged-*[0-9]")
    assert f"set aside as {aside.resolve()}" in stderr
    assert (aside.read_bytes(), again) == (damaged, list(range(LINES)))


def test_a_journal_entry_that_cannot_be_read_fails_alone(cli, halfway):
    halfway.stop()
    with closing(sqlite3.connect("state/state.db")) as database, database:
        database.execute("UPDATE journal SET batch = x'c1' WHERE id = (SELECT min(id) FROM journal)")
    write("open", "")
    assert "a stored value cannot be read" in cli.start("bootstrap.yaml", "--state-dir", "state", status=1).stderr
    assert json_lines("out")[-1] == LINES - 1


def test_a_store_from_a_newer_release_is_left_alone(cli, halfway):
    halfway.stop()
    with closing(sqlite3.connect("state/state.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "from a newer Wishbone" in cli.start("bootstrap.yaml", "--state-dir", "state", status=1).stderr
    assert not list(Path("state").glob("*damaged*"))


def test_the_folder_is_made_on_first_need_and_is_private(cli):
    bootstrap({"in": module("input.stdin", "json"), "out": module("output.null")}, name="my job")
    cli.start(stdin="1\n")
    assert not os.path.exists("home")
    stderr = cli.start(stdin="bad\n", status=1).stderr
    [database] = Path("home").glob("**/wishbone/my_job-*/state.db")
    assert f"State is kept in {database.parent.resolve()}" in stderr
    assert [stat.S_IMODE(path.stat().st_mode) for path in (database.parent, database)] == [0o700, 0o600]
    os.rename("bootstrap.yaml", "moved.yaml")
    assert "bad" in cli.run("failed", "list", "--config", "moved.yaml").stdout


def test_a_folder_that_cannot_be_made_is_named(cli):
    write("in", "")
    assert "cannot keep state in" in cli.start(job(), "--state-dir", "in/state", status=1).stderr


def test_at_the_cap_of_unsettled_events_holders_are_made_to_flush():
    class Hoarder(ProcessModule):
        def start(self):
            self.held, self.flushes = self.hold(), 0

        def consume_batch(self, batch):
            self.held.add(batch)

        def flush(self):
            self.flushes += bool(self.held)
            self.held.release()

    read = module("input.file", path=write("in", ("x" * 99 + "\n") * 20_000), max_unsettled=5000)
    router = router_of({"in": read, "hoarder": Hoarder})
    assert router.run().ok
    assert router.modules["hoarder"].flushes == 4


def keyed(entry, sink=Sink, routes=None, **settings):
    return router_of({"keyed": entry, "sink": sink}, routes, state_dir="state", **settings)


def passed(entry, *payloads):
    with keyed(entry) as router:
        router.send("keyed.inbox", *payloads)
    return router.modules["sink"].data


ACKNOWLEDGE = module("flow.acknowledge", ack_id="data")


def test_counts_and_ids_survive_a_restart(capfd):
    count = module("flow.count", conditions={"data": {"occurrence": 3, "window": "1h", "action": "pass"}})
    assert [passed(count, "a", {"b": 1}) for _ in range(3)] == [[], [], ["a", {"b": 1}]]
    assert [passed(ACKNOWLEDGE, *payloads) for payloads in ("ab", "bc")] == [["a", "b"], ["c"]]
    assert "Resuming with 2 remembered key(s)" in capfd.readouterr().err


def test_fresh_remembers_its_keys_and_its_alarms():
    fresh = module("flow.fresh", key="data", repeat_interval=0, timeout_payload="{{ tmp.keyed.key }} silent")
    notices = []
    for first, pause, second in (["a"], 60, ["b"]), ([], 60, ["a"]):
        clock = ManualClock()
        with keyed(fresh, routes=["keyed.timeout -> sink.inbox"], clock=clock) as router:
            router.send("keyed.inbox", *first)
            clock.advance(pause)
            router.send("keyed.inbox", *second)
        notices.append(router.modules["sink"].data)
    assert notices == [["a silent"], ["b silent", "recovery"]]


def test_the_stalest_key_is_the_same_after_a_restart():
    count = module("flow.count", conditions={"data": {"occurrence": 1, "action": "drop"}}, max_keys=2)
    for keys in "aba", "cab":
        with keyed(count) as router:
            router.send("keyed.inbox", *keys)
    assert router.modules["sink"].data == ["c", "b"]


@pytest.mark.parametrize("before", [{}, {"key": "data", "expect": ["retired"]}])
def test_fresh_forgets_keys_that_its_new_settings_do_not_mean(before):
    for arguments in before, {"key": "data"}:
        clock = ManualClock()
        with keyed(module("flow.fresh", **arguments), routes=["keyed.timeout -> sink.inbox"], clock=clock) as router:
            clock.advance(100)
    assert router.modules["sink"].data == []


def as_after_a_crash(router):
    """Return what a new router on a copy of the state lets through."""
    router.store.sync()
    shutil.rmtree("copy", ignore_errors=True)
    shutil.copytree("state", "copy", ignore=shutil.ignore_patterns("bell", "*-shm"))
    with router_of({"keyed": ACKNOWLEDGE, "sink": Sink}, state_dir="copy") as restarted:
        restarted.send("keyed.inbox", "a")
    return restarted.modules["sink"].data


def test_a_mark_never_suppresses_its_own_unsettled_event_and_stays_freed():
    clock = ManualClock()
    with keyed(ACKNOWLEDGE, STALLED, clock=clock) as router:
        router.send("keyed.inbox", "a")
        clock.advance(10)
        assert as_after_a_crash(router) == ["a"]
        router.modules["sink"].is_open.set()
        clock.advance(10)
        assert as_after_a_crash(router) == []
        router.send("keyed.acknowledge", *router.modules["sink"].events)
        settle()
        assert as_after_a_crash(router) == ["a"]


def test_a_finished_job_forgets_its_keyed_state(cli):
    write("in", "a\na\n")
    bootstrap({"in": module("input.file", path="in"), "ack": ACKNOWLEDGE, "out": module("output.file", path="out")})
    cli.start()
    cli.start()
    assert lines("out") == ["a", "a"]


@pytest.mark.parametrize("dump", sorted(ROOT.glob("tests/stores/*.sql")), ids=lambda path: path.name)
def test_a_store_of_each_released_format_opens_whole(cli, dump):
    """See stores/README.md."""
    for name in "bootstrap.yaml", "app.log":
        shutil.copy(dump.with_name(name), name)
    os.mkdir("state")
    with closing(sqlite3.connect("state/state.db")) as database:
        database.executescript(dump.read_text())
    # The stored position knows its file by an inode of another machine, so here it is found as a rotated copy.
    os.rename("app.log", "app.log.1")
    append("app.log.1", '"after"\n"before"\n')
    assert [one["data"] for one in cli.failed("list", "--state-dir", "state")] == ["not json"]
    router = cli.background("bootstrap.yaml", "--state-dir", "state")
    wait_until(lambda: len(lines("folder/out")) >= 3)
    assert router.stop() == 0
    assert json_lines("folder/out") == ["before", {"big": 10**30}, "after"]


def test_a_job_that_ends_during_its_first_save_is_forgotten(monkeypatch):
    class Slow(Sink):
        def stop(self):
            # By now the input has saved its position, and the disk is still at it.
            wait_until(is_connecting.is_set)
            gevent.spawn_later(0, may_connect.set)

    def connect(*arguments, **options):
        is_connecting.set()
        may_connect.wait()
        return real_connect(*arguments, **options)

    is_connecting, may_connect, real_connect = threading.Event(), threading.Event(), store.connect
    monkeypatch.setattr(store, "connect", connect)
    modules = {"read": module("input.file", path=write("in", "line\n")), "sink": Slow}
    assert [router_of(modules, state_dir="state").run().books.delivered for _ in range(2)] == [1, 1]
