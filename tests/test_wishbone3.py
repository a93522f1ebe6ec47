"""The add-ons, functions and commands that files and habits of Wishbone 3 rely on."""

import json
import os
import re
import socket
from pathlib import Path

import pytest

from endpoint import basic, post
from support import bootstrap, json_lines, lines, module, wait_until, write
from wishbone import Event
from wishbone.testing import Harness

# From `openssl passwd -apr1 -salt abcdefgh 'pa:ss'`.
HASH = "$apr1$abcdefgh$jENn7gMAVPUBTYVKBjwHl0"


def serve(cli, protocol=None, more={}, routes=[], **arguments):
    modules = {"in": module("wishbone_contrib.module.input.httpserver", protocol, port=0, **arguments)}
    modules |= {"out": module("output.file", "json", path="out", selection=None), **more}
    return cli.background(bootstrap(modules, ["in.outbox -> out.inbox", "in.admin -> out.inbox", *routes]))


def test_httpserver_events_and_answers(cli):
    router = serve(cli)
    answer = post(
        router.port,
        b"{{ env('HOME') }}\n",
        "/admin?a=1&a=2&token=s3cret",
        {"User-Agent": "t", "Authorization": "Token s3cret"},
    )
    assert post(router.port, method="GET").status == 200
    assert [post(router.port, b"x", path).status for path in ("/inbox", "/_logs", "/nope")] == [400, 400, 404]
    assert post(router.port, b"\xff").status == 406
    router.stop()
    first, second = json_lines("out")
    assert (answer.text, first["data"], second["data"]) == (f"200 OK. {first['uuid']}", "{{ env('HOME') }}", "")
    assert first["tmp"]["in"]["params"] == {"a": "2"}
    assert (
        first["tmp"]["in"]["env"].items()
        >= {"path_info": "/admin", "request_method": "POST", "remote_addr": "127.0.0.1", "http_user_agent": "t"}.items()
    )
    assert "s3cret" not in json.dumps(first)


def test_httpserver_lets_the_first_matching_resource_decide(cli):
    resource = {"adm": {"users": ["al"], "tokens": ["t0ken"], "response": "{{ data }}"}, "a": {"users": ["bo"]}}
    router = serve(cli, resource=resource, htpasswd={"al": HASH, "bo": HASH})
    tries = [
        basic("al:pa:ss"),
        {"Authorization": "Token t0ken"},
        basic("al:no"),
        basic("bo:pa:ss"),
        {},
        {"Authorization": "Token no"},
        {"Authorization": "Digest x"},
    ]
    assert [post(router.port, b"x", "/admin", headers).status for headers in tries] == [
        200,
        200,
        401,
        403,
        403,
        403,
        400,
    ]
    assert (post(router.port, b"x", "/admin", tries[0]).text, post(router.port, b"x").text) == ("x", "")


def test_httpserver_unescapes_a_form_once(cli):
    router = serve(cli, "json", resource={".*": {"urldecoded_field": "payload"}})
    post(
        router.port,
        b"a=1&payload=%22%26+%2B+%2525+%C3%A9%22",
        headers={"Content-Type": "application/x-www-form-urlencoded"},
    )
    router.stop()
    assert json_lines("out")[0]["data"] == "& + %25 é"


def test_httpserver_takes_resources_and_passwords_from_files(cli):
    write("resource.yaml", "'.*': {users: [al], tokens: [], response: from a file, urldecoded_field: null}")
    write("passwords", f"al:{HASH}\n")
    watchers = {
        name: module("input.inotify", paths={path: []})
        for name, path in (("resources", "resource.yaml"), ("users", "passwords"))
    }
    router = serve(cli, more=watchers, routes=["resources.outbox -> in._resource", "users.outbox -> in._htpasswd"])
    assert post(router.port, b"x").status in (403, 503)
    wait_until(lambda: post(router.port, b"x", headers=basic("al:pa:ss")).text == "from a file")
    os.remove("passwords")
    wait_until(lambda: post(router.port, b"x", headers=basic("al:pa:ss")).status == 401)


def test_native_events_over_http(cli):
    router, native = serve(cli, "json", native_events=True), Event("x").to_native() | {"timestamp": 1.0, "extra": 2}
    assert [post(router.port, json.dumps(one)).status for one in (native, native | {"timestamp": 1}, "x")] == [
        200,
        400,
        400,
    ]
    router.stop()
    [arrived] = json_lines("out")
    assert (arrived["uuid"], arrived["extra"], arrived["ttl"], arrived["timestamp"] > 1) == (
        native["uuid"],
        2,
        253,
        True,
    )


def test_the_http_add_on_has_values_for_each_event(endpoint):
    arguments = {
        "url": endpoint.url + "/{{ data.n }}",
        "additional_headers": {"X-N": "{{ data.n }}"},
        "timeout": "{{ data.n }}",
        "username": "{{ data.n }}",
        "password": "p",
    }
    with Harness("wishbone_contrib.module.output.http", arguments) as http:
        http.send({"n": 5})
        assert http.events("_success")[0].tmp["module"]["status_code"] == 200
    [request] = endpoint.requests
    assert (request.method, request.path, request.body) == ("PUT", "/5", b'{"n":5}')
    assert [request.headers[name] for name in ("X-N", "Content-Type", "Accept", "Authorization")] == [
        "5",
        "application/json",
        "text/plain",
        "Basic NTpw",
    ]


@pytest.mark.parametrize(("overwrite", "expected"), [(False, b'old<a><\xff><{"b":1}>'), (True, b'<{"b":1}>')])
def test_the_file_add_on_writes_any_value_inside_its_directory(overwrite, expected):
    write("dir/f", "old")
    arguments = {
        "directory": "dir",
        "filename": "{{ data[0] }}",
        "selection": "data[1]",
        "prefix": "<",
        "suffix": ">",
        "overwrite": overwrite,
    }
    with Harness("wishbone_contrib.module.output.file", arguments) as output:
        output.send(["f", "a"], ["f", b"\xff"], ["f", {"b": 1}], ["../escaped", "x"])
        wait_until(lambda: output.events("_failed"))
    assert (Path("dir/f").read_bytes(), os.listdir("dir"), os.path.exists("escaped")) == (expected, ["f"], False)


def test_a_file_in_the_style_of_wishbone_3(cli):
    write("words", "only\n")
    config = write(
        "old.yaml",
        """
        ---
        protocols:
          raw: {protocol: wishbone.protocol.decode.dummy, arguments: {ignored: 1}}
          bytes: {protocol: wishbone.protocol.encode.binary}
        template_functions:
          word: {function: wishbone.function.template.random_word, arguments: {filename: words}}
          pick: {function: wishbone.function.template.choice, arguments: {values: [c]}}
          number: {function: wishbone.function.template.random_integer, arguments: {minimum: 3, maximum: 3}}
          starts: {function: wishbone.function.template.regex}
          coin: {function: wishbone.function.template.random_bool}
          id: {function: wishbone.function.template.random_uuid}
          pid: {function: wishbone.function.template.pid}
        module_functions:
          stamp: {function: wishbone.function.module.set, arguments: {data: "{{ data }} {{ version()[0] }}"}}
          lower: {function: wishbone.function.module.lowercase}
        modules:
          input:
            module: wishbone.module.input.generator
            description: Makes one event
            protocol: raw
            event: false
            arguments:
              count: 1
              payload: "{{ word() }} {{ pick() }} {{ number() }} {{ starts('a', 'ab') }}
                {{ coin() is boolean }} {{ id() | length }} {{ pid() > 0 }}"
          screen:
            module: wishbone.module.output.stdout
            protocol: bytes
            functions: {inbox: [stamp, lower]}
            arguments: {selection: data, colorize: no}
          nowhere: {module: wishbone.module.output.null, arguments: {anything: 1}}
        routingtable:
          - input.outbox ->screen.inbox
          - screen._success -> nowhere.inbox
        """,
    )
    assert cli.start(config).stdout == "only c 3 true true 36 true 4\n"


def test_throughput(capfd):
    with Harness("output.throughput") as output:
        output.send(1, 2, 3)
        output.advance(1)
        # Reading the capture while a thread writes to it can lose the line.
        wait_until(lambda: os.fstat(1).st_size)
        assert capfd.readouterr().out == "Events per second passing through: 3\n"


@pytest.mark.parametrize(
    ("option", "message"),
    [("--log_level", "--loglevel"), ("--queue_size", "--queue-size"), ("--nofork", "the foreground is the default")],
)
def test_a_flag_from_old_examples_is_refused_with_the_right_one(cli, option, message):
    assert message in cli.run("start", option, status=2).stderr


def test_fork_logs_to_syslog_and_stop_waits_for_the_drain(cli):
    bootstrap({"in": module("input.generator", interval=0), "out": module("output.file", path="out")})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind("log")
        syslog.settimeout(30)
        started = cli.start("bootstrap.yaml", "--fork", "--syslog", "./log", "--identification", "edge")
        try:
            [pid] = lines("wishbone.pid")
            assert f"with pid {pid}" in started.stderr
            assert f"running process {pid}" in cli.start("bootstrap.yaml", "--fork", status=1).stderr
            wait_until(lambda: os.path.exists("out"))
        finally:
            cli.run("stop")
        records = [syslog.recv(1000).decode()]
        while "Events:" not in records[-1]:
            records.append(syslog.recv(1000).decode())
    assert not os.path.exists("wishbone.pid")
    assert any(
        re.fullmatch(rf"<30>.{{15}} edge\[{pid}\]: module\(_router\): Instance started.*", record) for record in records
    )
    assert f"delivered {len(lines('out')):,}, " in records[-1]


def test_fork_and_stop_fail_with_a_status(cli):
    assert "unknown module" in cli.start(bootstrap({"a": module("nope")}), "--fork", status=2).stderr
    assert "cannot start" in cli.start(bootstrap({"a": module("input.file", path="absent")}), "--fork", status=1).stderr
    assert "no pid file" in cli.run("stop", status=1).stderr
    assert "no router was running" in cli.run("stop", "--pid", write("stale", f"{os.getpid()}\n"), status=1).stderr


def test_fork_and_stop_leave_a_file_that_is_no_pid_file(cli):
    config = bootstrap({"in": module("input.generator", count=1)})
    os.mkdir("folder")
    for path in write("notes.yaml", "port: 99999999\n"), "folder":
        assert "not a pid file" in cli.run("stop", "--pid", path, status=1).stderr
        assert "not a pid file" in cli.start(config, "--fork", "--pid", path, status=1).stderr
    assert lines("notes.yaml") == ["port: 99999999"]


def test_profile_names_the_costly_module_first(cli):
    write("work.py", "def work(data):\n    sum(range(2_000_000))")
    bootstrap({"in": module("input.stdin"), "work": module("./work.py:work")})
    table = cli.start("bootstrap.yaml", "--profile", stdin="x\n" * 10).stderr.partition("ns each\n")[2]
    assert re.match(r"work +[\d.]+ +[\d.]+% +10 ", table)
