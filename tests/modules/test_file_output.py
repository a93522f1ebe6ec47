import os
import subprocess
from pathlib import Path

import msgpack
import pytest

from support import bootstrap, json_lines, lines, module, wait_until, write
from wishbone import Event
from wishbone.testing import Harness


def writer(path="out", protocol=None, **arguments):
    return Harness("output.file", {"path": path, **arguments}, protocol=protocol)


def test_appends_any_value_and_creates_folders():
    for payloads in ["é", b"raw"], [{"a": None}, 5]:
        with writer("new/folder/out") as output:
            output.send(*payloads)
    assert lines("new/folder/out") == ["é", "raw", '{"a":null}', "5"]


def test_a_last_line_without_its_end_is_kept_apart():
    write("out", "mine")
    with writer() as output:
        output.send("ours")
    assert lines("out") == ["mine", "ours"]


def test_an_event_is_delivered_once_it_is_synced():
    with writer() as output:
        output.send("a")
        assert (lines("out"), output.router.books.waiting) == (["a"], 1)
        output.advance(0.1)
        wait_until(lambda: output.router.books.waiting == 0)


def test_a_value_that_cannot_be_encoded_fails_alone():
    with writer(protocol="json") as output:
        output.send(1, {"a": float("nan")}, object(), "\ud800", None)
        assert len(output.events("_failed")) == 3
    assert json_lines("out") == [1, None]


@pytest.mark.parametrize("value", [".nan", "'{{ \"inf\" | float }}'"])
def test_nan_is_noticed_in_what_was_read_as_json(cli, value):
    modify = module("process.modify", expressions=[{"set": ["VALUE", "data.n"]}])
    path = Path(
        bootstrap(
            {"in": module("input.stdin", "json"), "set": modify, "out": module("output.file", "json", path="out")}
        )
    )
    path.write_text(path.read_text().replace('"VALUE"', value))
    assert "NaN" in cli.start(stdin="{}\n", status=1).stderr
    assert lines("out") == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [({"selection": "data.a"}, 1), ({"selection": "data.{{ data.pick }}"}, 1), ({"payload": ["{{ data.a }}"]}, [1])],
)
def test_selection_and_payload(arguments, expected):
    with writer(protocol="json", **arguments) as output:
        output.send({"a": 1, "pick": "a"}, {"pick": "a"})
        assert output.data("_failed") == [{"pick": "a"}]
    assert json_lines("out") == [expected]


def test_native_events_and_bulks():
    event = Event(1)
    with writer("native", "json", native_events=True) as native, writer("bulk", "msgpack") as bulk:
        native.send(event)
        bulk.send(Event.bulk_of([Event({"a": 1}), Event("b")]), "c")
    assert Event.from_native(json_lines("native")[0]).uuid == event.uuid
    assert Path("bulk").read_bytes() == b"".join(map(msgpack.packb, [{"a": 1}, "b", "c"]))


def test_a_templated_path_may_name_many_files():
    with writer("out/{{ data % 300 }}/n.txt") as output:
        output.send(*range(600))
        # A harness gives a stop only half a second, and so many syncs may take longer.
        wait_until(lambda: lines("out/299/n.txt"))
    assert [lines(f"out/{n}/n.txt") for n in range(300)] == [[str(n), str(n + 300)] for n in range(300)]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("out/{{ data }}", "../x"),
        ("out/{{ data }}", "a/../../x"),
        ("out/{{ data }}/x", ".."),
        ("out/app-{{ data }}", "/../other"),
        ("out/.{{ data }}", "./x"),
        ("out/{{ data }}", "link/x"),
        ("out/{{ data }}", "a\0b"),
        ("out/{{ data }}", "x" * 300),
        ("out/{{ data }}", ""),
        ("{{ data }}", "ELSEWHERE/x"),
    ],
)
def test_an_event_cannot_lead_the_path_out_of_its_fixed_part(path, name, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    os.mkdir("out")
    os.symlink(elsewhere, "out/link")
    with writer(path) as output:
        output.send(name.replace("ELSEWHERE", str(elsewhere)))
        assert len(output.events("_failed")) == 1
    assert (os.listdir("out"), os.listdir(elsewhere), os.path.exists("x")) == (["link"], [], False)


@pytest.mark.parametrize(("keep", "oldest"), [(None, 0), (2, 93)])
def test_rolls_by_size_between_records(keep, oldest):
    with writer(max_size=12, keep=keep) as output:
        output.send(*(f"{n:03}" for n in range(100)))
    names = [f"out.{number}" for number in range(len(os.listdir()) - 1, 0, -1)] + ["out"]
    assert [line for name in names for line in lines(name)] == [f"{n:03}" for n in range(oldest, 100)]
    assert max(map(os.path.getsize, names)) == 12


def test_a_file_that_is_renamed_away_is_made_anew():
    with writer() as output:
        output.send("before")
        output.advance(0.1)
        wait_until(lambda: not output.router.books.waiting)
        os.rename("out", "rotated")
        output.send("after")
    assert (lines("rotated"), lines("out")) == (["before"], ["after"])


@pytest.mark.parametrize(
    ("protocol", "torn", "whole"), [("json", b'{"tor', b'"a"\n"b"\n'), ("msgpack", b"\xa5to", b"\xa1a\xa1b")]
)
def test_a_record_torn_by_a_crash_is_cut_off(cli, protocol, torn, whole):
    bootstrap({"in": module("input.stdin"), "out": module("output.file", protocol, path="out")})
    router = cli.background("bootstrap.yaml", "--state-dir", "state", stdin=subprocess.PIPE, bufsize=0)
    router.stdin.write(b"a\n")
    wait_until(lambda: os.path.exists("out") and os.path.getsize("out"))
    router.crash()
    with open("out", "ab") as file:
        file.write(torn)
    assert "Cut a torn record" in cli.start("bootstrap.yaml", "--state-dir", "state", stdin="b\n").stderr
    assert Path("out").read_bytes() == whole
    assert [path.read_bytes() for path in Path("state").glob("scrap-*")] == [torn]
