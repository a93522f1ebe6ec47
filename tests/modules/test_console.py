"""stdin, generator, stdout and null."""

import ast
import re
import subprocess

from support import bootstrap, module, wait_until
from wishbone.testing import Harness


def echo(cli, stdin, **arguments):
    bootstrap({"in": module("input.stdin"), "out": module("output.stdout", **arguments)})
    return cli.start(stdin=stdin).stdout


def test_stdout_carries_events_alone(cli):
    assert echo(cli, "a\n{{ 1 }}\né", selection="data") == "a\n{{ 1 }}\né\n"


def test_stdout_prints_the_whole_event_by_default(cli):
    event = ast.literal_eval(echo(cli, "a\n"))
    assert (event["data"], event["ttl"], event["tmp"]) == ("a", 253, {"out": {}})


def test_stdout_decorations(cli):
    printed = echo(cli, "a\nb\n", selection="data", prefix="{{ data | upper }} ", counter=True, pid=True)
    assert re.fullmatch(r"A PID-\d+: 1 - a\nB PID-\d+: 2 - b\n", printed)


def test_escapes_are_removed_unless_colorized(cli):
    assert echo(cli, "\x1b[31mred\x1b[0m\n", selection="data") == "red\n"
    assert echo(cli, "a\n", selection="data", colorize="yes", foreground_color="RED") == "\x1b[31;49;22ma\x1b[0m\n"


def test_a_closed_stdout_stops_the_router(cli):
    bootstrap({"in": module("input.generator", interval=0), "out": module("output.stdout")})
    router = cli.background(stdout=subprocess.PIPE)
    router.stdout.close()
    assert router.wait(30) == 1
    assert "stdout was closed" in router.log
    assert len(router.log.splitlines()) < 20


def test_half_a_line_at_a_stop_does_not_pass_for_a_whole_one(cli):
    bootstrap({"in": module("input.stdin"), "out": module("output.stdout", selection="data")})
    router = cli.background(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    router.stdin.write(b"whole\nhal")
    assert router.stdout.readline() == b"whole\n"
    assert router.stop() == 0
    assert router.stdout.read() == b""
    assert "stdin:2: the router stopped before its end" in router.log


def test_generator_emits_at_once_and_after_each_pause():
    with Harness("input.generator", {"payload": {"id": "{{ uuid }}"}, "interval": "1 minute"}) as generator:
        assert len(generator.data()) == 1
        generator.advance(150)
        assert [event.data["id"] == event.uuid for event in generator.events()] == [True] * 3


def test_generator_decodes_what_it_rendered_and_can_end():
    with Harness(
        "input.generator", {"payload": '{"n": {{ 1 + 1 }}}', "interval": 0, "count": 300}, protocol="json"
    ) as generator:
        assert generator.router.wait().finished
        assert generator.data() == [{"n": 2}] * 300


def test_generator_fails_an_event_that_it_cannot_render():
    with Harness("input.generator", {"payload": "{{ env('UNSET_VARIABLE') }}", "count": 1}) as generator:
        [failed] = wait_until(lambda: generator.events("_failed"))
        assert "UNSET_VARIABLE is not set" in failed.errors["module"][2]


def test_null_delivers():
    with Harness("output.null") as null:
        null.send(1, 2)
        assert null.data("_success") == [1, 2]
