"""watch, inotify and read."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import gevent
import pytest

from support import STALLED, Sink, append, module, router_of, wait_until, write
from wishbone import ConfigError
from wishbone.testing import Harness

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="inotify exists only on Linux")


@contextmanager
def watching(name, show, **arguments):
    """Give a function that waits for just these reports. A later report shows that none came in between."""
    with router_of({"in": module(name, **arguments), "sink": Sink}, state_dir="state") as router:
        sink = router.modules["sink"]

        def expect(*expected):
            wait_until(lambda: len(sink.events) >= len(expected))
            assert sorted(map(show, sink.data)) == sorted(expected)
            sink.events.clear()

        yield expect


def watch(path="in", **arguments):
    def show(data):
        return " ".join(filter(None, (data["event"], data.get("previous_path"), data["path"])))

    return watching("input.watch", show, path=path, **{"settle": 0.05, "interval": 0.01} | arguments)


@pytest.mark.parametrize("poll", [False, True])
def test_created_modified_moved_and_deleted(poll):
    write("in/old.csv", "x")
    with watch(recursive=True, patterns="*.csv", exclude="skip", poll=poll) as expect:
        for name in "a.csv", "a.txt", "deep/er/b.csv", "skip/c.csv":
            write(f"in/{name}", "x")
        expect("created in/a.csv", "created in/deep/er/b.csv")
        append("in/deep/er/b.csv", "y")
        expect("modified in/deep/er/b.csv")
        os.rename("in/a.csv", "in/deep/d.csv")
        expect("moved in/a.csv in/deep/d.csv")
        os.rename("in/a.txt", "in/e.csv")
        expect("created in/e.csv")
        os.remove("in/old.csv")
        expect("deleted in/old.csv")


def test_a_file_that_is_copied_in_chunks_is_reported_once_when_complete():
    os.mkdir("in")
    with watching("input.watch", lambda data: (data["path"], data["size"]), path="in", settle=0.5) as expect:
        for _ in range(10):
            append("in/big", "x")
            gevent.sleep(0.06)
        expect(("in/big", 10))
        write("in/next", "")
        expect(("in/next", 0))


@needs_linux
def test_a_file_that_is_still_open_waits_for_its_writer():
    os.mkdir("in")
    with watch(settle=0.2) as expect:
        with open("in/slow", "w") as slow:
            print("half", file=slow, flush=True)
            write("in/quick", "x")
            expect("created in/quick")
        expect("created in/slow")


@pytest.mark.parametrize("path", ["in", "in/a"])
def test_a_place_that_comes_and_goes(path):
    with watch(path) as expect:
        for _ in range(2):
            write("in/a", "x")
            expect("created in/a")
            shutil.rmtree("in")
            expect("deleted in/a")


def test_an_entry_that_cannot_be_examined_counts_as_unchanged_and_hides_no_other():
    write("in/loop", "x")
    with watch() as expect:
        os.symlink("loop", "link")
        os.rename("link", "in/loop")
        write("in/a", "x")
        expect("created in/a")
    with watch() as expect:
        write("in/b", "x")
        expect("created in/b")
        os.remove("in/loop")
        expect("deleted in/loop")


def test_what_changed_while_the_router_was_down_is_reported():
    write("in/a", "x")
    write("in/b", "x")
    with watch(existing=True) as expect:
        expect("created in/a", "created in/b")
    write("in/c", "new")
    os.remove("in/a")
    with watch(existing=True) as expect:
        expect("deleted in/a", "created in/c")


def inotify(names, path="in", **arguments):
    return watching(
        "input.inotify",
        lambda data: f"{data['inotify_type']} {os.path.relpath(data['path'])}",
        paths={path: names},
        **arguments,
    )


@needs_linux
def test_inotify_lists_expands_groups_and_matches_the_glob():
    write("in/old.yaml", "")
    with inotify(["IN_MOVE", "IN_CLOSE_WRITE"], glob_pattern="*.yaml") as expect:
        write("in/new.tmp", "")
        os.rename("in/new.tmp", "in/new.yaml")
        write("in/new.yaml", "")
        expect("WISHBONE_INIT in/old.yaml", "IN_MOVED_TO in/new.yaml", "IN_CLOSE_WRITE in/new.yaml")


@needs_linux
def test_inotify_watches_a_recreated_path_again():
    with inotify(["IN_DELETE_SELF"], write("file", "")) as expect:
        expect("WISHBONE_INIT file")
        os.remove("file")
        expect("IN_DELETE_SELF file")
        write("file", "")
        expect("WISHBONE_INIT file")


def test_inotify_refuses_an_unknown_name():
    with pytest.raises(ConfigError, match="did you mean 'IN_CREATE'"):
        Harness("input.inotify", {"paths": {".": ["IN_CRATE"]}})


READ = module("process.read", "json", folder="in", done="in/done", failed="in/failed")


def test_a_file_is_moved_only_once_every_row_has_settled():
    write("in/done/a.json", "earlier")
    with router_of({"read": READ, "sink": STALLED}) as router:
        router.send("read.inbox", *[{"path": write("in/a.json", "1\n2\n")}] * 2)
        wait_until(lambda: router.books.dropped)
        assert os.path.exists("in/a.json")
        router.modules["sink"].is_open.set()
        wait_until(lambda: not os.path.exists("in/a.json"))
        router.send("read.inbox", {"path": "in/a.json"}, {"path": "in/b.json", "event": "deleted"})
    assert (router.modules["sink"].data, router.books.failed) == ([1, 2], 0)
    assert [Path("in/done", name).read_text() for name in ("a.json", "a.1.json")] == ["earlier", "1\n2\n"]


@pytest.mark.parametrize("content", ["1\n{\n", "1\n0\n"])
def test_a_file_with_a_row_that_fails_anywhere_goes_to_failed(content):
    routes = ["read.outbox -> invert.inbox", "read.finished -> sink.inbox"]
    with router_of({"read": READ, "invert": lambda data: 1 / data, "sink": Sink}, routes) as router:
        router.send("read.inbox", {"path": write("in/a.json", content)})
    assert router.modules["sink"].events[0].tmp["read"] == {"path": "in/failed/a.json", "has_failed": True}
    assert Path("in/failed/a.json").read_text() == content


@pytest.mark.parametrize("path", ["secret", "in/../secret", "in/link", "in/absent"])
def test_an_event_cannot_name_a_file_outside_the_folder(path):
    write("secret", "1")
    os.mkdir("in")
    os.symlink("../secret", "in/link")
    with Harness("process.read", READ["arguments"]) as read:
        read.send({"path": path})
        assert (read.data(), len(read.data("_failed")), os.path.exists("secret")) == ([], 1, True)
