import gzip
import os
from pathlib import Path

import msgpack
import pytest

from support import Sink, bootstrap, lines, module, router_of, wait_until, write
from wishbone import WishboneError


def read(path, protocol=None, **arguments):
    router = router_of({"read": module("input.file", protocol, path=path, **arguments), "sink": Sink})
    return router.run(), router.modules["sink"]


def test_a_glob_is_read_in_order_with_gzip_and_paths():
    write("logs/b.log", "three")
    Path("logs/a.log.gz").write_bytes(gzip.compress(b"one\n") + gzip.compress(b"two\n"))
    write("logs/folder/c.log", "four\n")
    report, sink = read("logs/**")
    assert report.ok
    assert [(event.data, event.tmp["read"]["path"]) for event in sink.events] == [
        ("one", "logs/a.log.gz"), ("two", "logs/a.log.gz"), ("three", "logs/b.log"), ("four", "logs/folder/c.log")
    ]  # fmt: skip


def test_a_name_that_looks_like_a_glob():
    assert read(write("a[1].log", "x\n"))[1].data == ["x"]


def test_destination_and_msgpack():
    Path("in").write_bytes(msgpack.packb({"a": 1}))
    [event] = read("in", "msgpack", destination="tmp.raw")[1].events
    assert (event.data, event.tmp["raw"]) == (None, {"a": 1})


@pytest.mark.parametrize(("path", "message"), [("absent.log", "No such file"), (".", "is a folder")])
def test_a_path_that_cannot_be_read_stops_the_start(path, message):
    with pytest.raises(WishboneError, match=message):
        read(path)


def test_a_bad_line_fails_alone_with_its_file_and_line(cli):
    write("in.jsonl", "1\n" * 200_000 + "\n{oops\n2\n")
    modules = {"read": module("input.file", "json", path="in.jsonl"), "ok": module("output.file", path="ok")}
    modules["bad"] = module("output.file", path="bad", payload="{{ data }} @ {{ errors.read[2] }}")
    bootstrap(modules, ["read.outbox -> ok.inbox", "read._failed -> bad.inbox"])
    assert "in.jsonl:200002: not one whole JSON value" in cli.start(status=1).stderr
    assert len(lines("ok")) == 200_001
    assert lines("bad")[0].startswith("{oops @ in.jsonl:200002:")


def test_a_damaged_gzip_file_fails_and_the_next_is_read():
    Path("a.gz").write_bytes(gzip.compress(b"one\n")[:-6])
    write("b.txt", "two\n")
    report, sink = read("[ab].*")
    assert (sink.data, report.books.failed) == (["one", "two"], 1)


def test_a_file_that_is_its_own_output_ends(cli):
    write("log", "line\n" * 100_000)
    bootstrap({"read": module("input.file", path="log"), "write": module("output.file", path="log")})
    cli.start()
    assert set(lines("log")) == {"line"}


def test_a_named_pipe_does_not_stop_other_routes():
    os.mkfifo("pipe")
    with router_of({"read": module("input.file", path="pipe"), "sink": Sink}) as router:
        router.send("sink.inbox", "other")
        wait_until(lambda: router.modules["sink"].data == ["other"])
        Path("pipe").write_text("piped\n")
        wait_until(lambda: router.modules["sink"].data == ["other", "piped"])
