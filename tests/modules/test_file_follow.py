import gzip
import os
import shutil
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from support import Sink, append, module, router_of, wait_until, write


class Tail:
    def __init__(self, router):
        self.sink = router.modules["sink"]
        self._reader = router.modules["read"]

    def expect(self, *expected):
        """Wait for just these lines, and see that nothing follows them."""
        wait_until(lambda: len(self.sink.events) >= len(expected))
        self.let_look()
        assert self.sink.data == list(expected)
        self.sink.events.clear()

    def let_look(self):
        """Wait until the input has looked at its files several more times."""
        sleeps, sleep = count(), self._reader.clock.sleep
        done = []
        self._reader.clock.sleep = lambda seconds: (done.append(next(sleeps)), sleep(seconds))
        wait_until(lambda: len(done) >= 4)
        self._reader.clock.sleep = sleep


@contextmanager
def tail(path="logs/a.log", **arguments):
    os.makedirs("logs", exist_ok=True)
    read = module("input.file", path=path, follow=True, interval=0.002, **arguments)
    with router_of({"read": read, "sink": Sink}, state_dir="state") as router:
        yield Tail(router)
    assert not router.books.failed


def compress(path, target):
    Path(target).write_bytes(gzip.compress(Path(path).read_bytes()))


def test_a_line_waits_for_its_end():
    with tail() as log:
        append("logs/a.log", "one\nhel")
        log.expect("one")
        append("logs/a.log", "lo\r\n")
        log.expect("hello")


def test_after_a_clean_stop_nothing_is_repeated_and_no_line_is_split():
    write("logs/a.log", "one\nhel")
    with tail() as log:
        log.expect("one")
    append("logs/a.log", "lo\n")
    with tail() as log:
        log.expect("hello")
    with tail() as log:
        log.expect()


@pytest.mark.parametrize("pattern", ["logs/a.log", "logs/a.log*"])
def test_a_renamed_file_is_drained_and_the_new_one_read_from_its_start(pattern):
    write("logs/a.log", "first\n")
    with tail(pattern) as log:
        log.expect("first")
        os.rename("logs/a.log", "logs/a.log.1")
        log.let_look()
        append("logs/a.log.1", "x\n")
        append("logs/a.log", "y\n")
        log.expect("x", "y")


def test_a_deleted_file_is_drained_and_gives_its_last_line_after_the_grace():
    with open(write("logs/a.log", "same\n"), "a") as writer, tail(grace=0.05) as log:
        log.expect("same")
        os.remove("logs/a.log")
        print("unfinished", end="", file=writer, flush=True)
        log.expect("unfinished")
        write("logs/a.log", "same\n")
        log.expect("same")


@pytest.mark.parametrize("new", [["new"], ["a" * 99] * 2 + ["b" * 99] * 4, ["z" * 99] * 5])
@pytest.mark.parametrize("is_running", [True, False])
def test_a_truncated_file_is_read_from_its_start_whatever_its_size(new, is_running):
    write("logs/a.log", ("a" * 99 + "\n") * 5)
    with tail() as log:
        log.expect(*["a" * 99] * 5)
        if is_running:
            write("logs/a.log", "\n".join(new) + "\n")
            log.expect(*new)
            return
    write("logs/a.log", "\n".join(new) + "\n")
    with tail() as log:
        log.expect(*new)


@pytest.mark.parametrize("names", [("a.csv", "b.csv"), ("part-1.csv", "part-2.csv"), ("out.1", "out.2")])
def test_files_that_start_alike_are_each_read_in_full(names):
    with tail("logs/*") as log:
        for name in names:
            write(f"logs/{name}", "id,name\n")
            log.expect("id,name")


def test_a_new_file_on_the_inode_of_a_deleted_one_is_read_in_full():
    write("logs/a.csv", "id,name\n1,a\n")
    with tail("logs/*") as log:
        log.expect("id,name", "1,a")
    # Renaming and rewriting gives for certain what inode reuse gives by chance.
    os.rename("logs/a.csv", "logs/b.csv")
    write("logs/b.csv", "id,name\n2,b\n3,c\n")
    with tail("logs/*") as log:
        log.expect("id,name", "2,b", "3,c")


@pytest.mark.parametrize("pattern", ["logs/a.log", "logs/*"])
def test_copy_and_truncate_loses_and_repeats_nothing(pattern):
    write("logs/a.log", "one\nhal")
    with tail(pattern) as log:
        log.expect("one")
        append("logs/a.log", "f\nonly in the copy\n")
        shutil.copy("logs/a.log", "logs/a.log.1")
        write("logs/a.log", "new\n")
        log.expect("half", "only in the copy", "new")


def test_a_copy_that_is_seen_while_it_is_made_is_not_read():
    write("logs/a.log", "one\ntwo\n")
    with tail("logs/*") as log:
        log.expect("one", "two")
        for part in "", "on", "e\ntwo\n":
            append("logs/a.log.1", part)
            log.expect()
        write("logs/a.log", "new\n")
        log.expect("new")


def test_a_file_that_only_seemed_a_copy_is_read_in_full():
    write("logs/worker", "started\n")
    with tail("logs/*") as log:
        log.expect("started")
        write("logs/worker.2", "started\n")
        log.let_look()
        append("logs/worker.2", "mine\n")
        log.expect("started", "mine")


@pytest.mark.parametrize("keeps_original", [False, True])
def test_a_compressed_copy_is_not_read_again(keeps_original):
    write("logs/a.log", "one\ntwo\n")
    with tail("logs/*", grace=0) as log:
        log.expect("one", "two")
        os.rename("logs/a.log", "logs/a.log.1")
        compress("logs/a.log.1", "logs/a.log.1.gz")
        if not keeps_original:
            os.remove("logs/a.log.1")
        write("logs/a.log", "three\n")
        log.expect("three")
        os.rename("logs/a.log.1.gz", "logs/a.log.2.gz")
        log.expect()
    with tail("logs/*") as log:
        log.expect()


@pytest.mark.parametrize("pattern", ["logs/a.log", "logs/*"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_rotation_while_the_router_is_down(pattern, is_compressed):
    write("logs/a.log", "one\n")
    with tail(pattern) as log:
        log.expect("one")
    append("logs/a.log", "two\n")
    os.rename("logs/a.log", "logs/a.log.1")
    write("logs/a.log", "three\n")
    if is_compressed:
        compress("logs/a.log.1", "logs/a.log.1.gz")
        os.remove("logs/a.log.1")
    with tail(pattern) as log:
        log.expect("two", "three")


def test_a_file_that_arrives_in_pieces_gives_each_line_once():
    content = "".join(f"line {n}\n" for n in range(50)).encode()
    with tail("logs/*") as log:
        for name, whole in ("logs/plain", content), ("logs/other.gz", gzip.compress(content.upper())):
            for start in range(0, len(whole), len(whole) // 10):
                with open(name, "ab") as file:
                    file.write(whole[start : start + len(whole) // 10])
                log.let_look()
        log.expect(*content.decode().splitlines(), *content.decode().upper().splitlines())


def test_start_at_end_skips_only_what_was_there_at_first():
    write("logs/a.log", "old\nhal")
    with tail("logs/*", start_at="end") as log:
        append("logs/a.log", "f\n")
        write("logs/b.log", "new file\n")
        log.expect("half", "new file")
    append("logs/a.log", "meanwhile\n")
    write("logs/c.log", "made meanwhile\n")
    with tail("logs/*", start_at="end") as log:
        log.expect("meanwhile", "made meanwhile")


def test_exclude_and_the_source_path():
    with tail("logs/**/*.log", exclude=["debug*", "*/old/*"]) as log:
        for name in "debug.log", "old/a.log", "web/a.log":
            write(f"logs/{name}", "x\n")
        wait_until(lambda: log.sink.events)
        assert log.sink.events[0].tmp["read"] == {"path": "logs/web/a.log"}
        log.expect("x")


def test_more_files_than_can_stay_open():
    paths = [write(f"logs/{n}.log", "first\n") for n in range(300)]
    with tail("logs/*.log") as log:
        log.expect(*["first"] * 300)
        for path in paths:
            append(path, "second\n")
            os.rename(path, f"{path}.1")
        log.expect(*["second"] * 300)


@pytest.mark.parametrize("pattern", ["logs/a.log", "logs/a.log*"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_several_rotations_while_the_router_is_down(pattern, is_compressed):
    os.utime(write("logs/a.log.9", "ancient\n" * (pattern == "logs/a.log")), (1, 1))
    write("logs/a.log", "one\n")
    with tail(pattern) as log:
        log.expect("one")
    for number, line in (3, "two"), (2, "three"), (1, "four"):
        append("logs/a.log", f"{line}\n")
        os.rename("logs/a.log", f"logs/a.log.{number}")
        if is_compressed:
            compress(f"logs/a.log.{number}", f"logs/a.log.{number}.gz")
            os.remove(f"logs/a.log.{number}")
        os.utime(next(Path("logs").glob(f"a.log.{number}*")), (time.time() + 10 - number,) * 2)
    os.utime(write("logs/a.log", "five\n"), (time.time() + 10,) * 2)
    with tail(pattern) as log:
        log.expect("two", "three", "four", "five")


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_copy_with_a_date_in_its_name_is_not_read_again(is_compressed):
    old = [f"line {number}" for number in range(200)]
    write("logs/app.log", "\n".join([*old, ""]))
    with tail("logs/*") as log:
        log.expect(*old)
        if is_compressed:
            compress("logs/app.log", "logs/archived-1.log.gz")
            os.remove("logs/app.log")
        else:
            shutil.copy("logs/app.log", "logs/app-20260101.log")
        write("logs/app.log", "new\n")
        log.expect("new")


def test_a_changed_pattern_lets_go_of_old_files_and_starts_new_ones_at_their_end():
    for name in "a.log", "secret.log", "other.txt":
        write(f"logs/{name}", "old\n")
    with tail("logs/*.log", start_at="end") as log:
        log.expect()
    for name in "a.log", "secret.log", "other.txt":
        append(f"logs/{name}", f"{name}\n")
    with tail("logs/*", exclude="secret.log", start_at="end") as log:
        log.expect("a.log")
