import gzip
import hmac
import json
import os
import resource
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from endpoint import basic, make_certificate, post
from support import bootstrap, json_lines, module, wait_until


@pytest.fixture
def listen(cli):
    def listen(protocol="json", *options, path="out", **arguments):
        modules = {"in": module("input.http", protocol, port=0, **arguments)}
        modules["out"] = module("output.file", "json", path=path, selection=None)
        bootstrap(modules, ["in.outbox -> out.inbox", "in.other -> out.inbox"])
        return cli.background("bootstrap.yaml", "--state-dir", "state", *options)

    return listen


def events(router):
    assert router.stop() == 0
    assert "Traceback" not in router.log
    return json_lines("out")


def data(router):
    return [event["data"] for event in events(router)]


def connect(router):
    return socket.create_connection(("127.0.0.1", router.port), 30)


def exchange(router, request):
    with connect(router) as client:
        client.sendall(request)
        return client.makefile("rb").read()


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        (b'{\n "a": 1\n}', {}, [{"a": 1}]),
        (b"[1, [2]]", {}, [1, [2]]),
        (b"[]", {}, []),
        (b"", {}, []),
        (b'{"a":1}\r\n\n[2]\n', {}, [{"a": 1}, [2]]),
        (b"[1]\n", {"Content-Type": "application/x-ndjson"}, [[1]]),
        (gzip.compress(b"1\n", mtime=0) + gzip.compress(b"2\n", mtime=0), {"Content-Encoding": "gzip"}, [1, 2]),
        (iter([b'"chun', b'ked"']), {}, ["chunked"]),
        (b'"{{ 1 }}"', {"Connection": "Upgrade", "Upgrade": "h2c"}, ["{{ 1 }}"]),
    ],
)
def test_one_or_many_events_a_request(listen, body, headers, expected):
    router = listen()
    response = post(router.port, body, headers=headers)
    assert (response.status, json.loads(response.text)) == (200, {"accepted": len(expected)})
    assert data(router) == expected


def test_without_a_protocol_a_body_is_one_text(listen):
    router = listen(None, methods=["get", "post"])
    assert [post(router.port, b"two\nlines").status, post(router.port, method="GET").status] == [200, 200]
    assert data(router) == ["two\nlines", ""]


def test_the_request_is_on_the_event_without_its_secrets(listen):
    router = listen()
    headers = {"X-Trace": "t", "Authorization": "Bearer s3cret", "Cookie": "a=s3cret", "X-Api-Key": "s3cret"}
    post(router.port, b"1", "/other?a=1&b=%26+x&a=2&access_token=s3cret", headers, "PUT")
    [event] = events(router)
    note = event["tmp"]["in"]
    assert note.pop("headers")["x-trace"] == "t"
    assert note == {"method": "PUT", "path": "/other", "peer": "127.0.0.1", "query": {"a": "2", "b": "& x"}}
    assert b"s3cret" not in Path("out").read_bytes() + Path("state/state.db").read_bytes()


def test_wrong_requests_make_no_events_and_are_counted(listen):
    router = listen(max_bytes="10 kB")
    port, zipped = router.port, {"Content-Encoding": "gzip"}
    statuses = [
        *(post(port, b"1", path).status for path in ("/nope", "/_failed", "/_logs", "/other/more")),
        post(port, method="GET").status,
        post(port, b"[" * 300 + b"]" * 300).status,
        post(port, b"1", headers=zipped).status,
        post(port, b"1", headers={"Content-Encoding": "br"}).status,
        post(port, b"1" * 2_000_000).status,
        post(port, iter([b"1\n" * 3000] * 2)).status,
        post(port, gzip.compress(b" " * 5_000_000), headers=zipped).status,
        post(port, b"1", headers={"X-Long": "x" * 70_000}).status,
    ]
    assert statuses == [404, 404, 404, 404, 405, 400, 400, 415, 413, 413, 413, 431]
    assert "line 2: not one whole JSON value" in post(port, b"1\n{\n3").text
    assert data(router) == []
    assert "requests refused 13 (4 with 404 at in, " in router.log


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"\x00\xff garbage\r\n\r\n",
        b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
        b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"POST / HTTP/1.1\r\nN\xe4me: x\r\n\r\n",
    ],
)
def test_what_is_not_http_gets_400(listen, request_bytes):
    router = listen()
    assert exchange(router, request_bytes).startswith(b"HTTP/1.1 400 ")
    assert data(router) == []


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(listen):
    head = b"POST / HTTP/1.1\r\nContent-Length: 999999999\r\nExpect: 100-continue\r\n\r\n"
    assert exchange(listen(), head).startswith(b"HTTP/1.1 413 ")


def test_too_many_events_in_a_request(listen):
    assert post(listen().port, b"1\n" * 100_001).status == 413


def test_continue_and_pipelined_requests(listen):
    router = listen()
    with connect(router) as client:
        client.sendall(b"POST / HTTP/1.1\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n")
        assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(b"1" + b"POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\n2" + b"POST /nope HTTP/1.1\r\n\r\n")
        answers = client.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [answer[:3] for answer in answers] == [b"200", b"200", b"404"]
    assert data(router) == [1, 2]


@pytest.mark.parametrize("start", [b"POST / HTTP/1.1\r\nHo", b"POST / HTTP/1.1\r\nContent-Length: 5\r\n\r\n1"])
def test_a_slow_request_gets_408_and_holds_up_nobody(listen, start):
    router = listen(timeout=1)
    with connect(router) as slow:
        slow.sendall(start)
        assert post(router.port, b"2").status == 200
        assert slow.recv(100).startswith(b"HTTP/1.1 408 ")
    assert data(router) == [2]


def test_idle_connections_make_room_for_a_sender_and_do_not_delay_the_stop(listen):
    resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    router = listen(timeout="1h")
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(router)) for _ in range(1005)]
        assert post(router.port, b"1").status == 200
        assert idle[0].recv(1) == b""
        assert data(router) == [1]


def signature(secret, body):
    return {"X-Hub-Signature-256": "sha256=" + hmac.new(secret, body, "sha256").hexdigest()}


@pytest.mark.parametrize(
    ("auth", "right", "wrong"),
    [
        ({"token": "s3cret"}, {"Authorization": "Bearer s3cret"}, {"Authorization": "Bearer s3creté"}),
        ({"token": "s3cret"}, {"Authorization": "token s3cret"}, {"Authorization": "Basic s3cret"}),
        ({"username": "me", "password": "s3cret:é"}, basic("me:s3cret:é"), basic("you:s3cret:é")),
        ({"hmac_secret": "s3cret"}, signature(b"s3cret", b" 1 "), signature(b"s3cret", b"1")),
    ],
)
def test_each_path_has_its_own_authentication(listen, auth, right, wrong):
    router = listen(auth={"/": auth, "/other": {}})
    for path in "/", "/outbox", "/%6futbox/":
        assert [post(router.port, b" 1 ", path, headers).status for headers in ({}, wrong)] == [401, 401]
    assert [post(router.port, b" 1 ", "/", right).status, post(router.port, b"2", "/other").status] == [200, 200]
    assert data(router) == [1, 2]
    assert next(iter(right.values())) not in Path("out").read_text() + router.log


def test_a_signature_is_over_the_raw_body(listen):
    router, body = listen(auth={"*": {"hmac_secret": "key!"}}), gzip.compress(b"1")
    assert post(router.port, body, headers=signature(b"key!", body) | {"Content-Encoding": "gzip"}).status == 200


@pytest.mark.parametrize(
    ("auth", "message"),
    [
        ({"/": {"token": "t"}, "/hoks": {"token": "t"}}, "did you mean '/hooks'"),
        ({"/": {"token": "t"}}, "auth says nothing of /hooks"),
        ({"*": {"token": ""}}, "cannot be empty"),
        ({"*": {"token": None}}, "expected text, got null"),
        ({"*": None}, "write {}"),
        ({"*": {"username": "me"}}, "go together"),
    ],
)
def test_a_slip_does_not_leave_a_path_open(cli, auth, message):
    modules = {"in": module("input.http", auth=auth), "out": module("output.null")}
    config = bootstrap(modules, ["in.outbox -> out.inbox", "in.hooks -> out.inbox"])
    assert message in cli.run("check", "--config", config, status=2).stderr


def test_tls(listen):
    _, trusting = make_certificate()
    router = listen(ssl_cert="server.pem")
    with connect(router), pytest.raises(OSError):
        post(router.port, b"1")
    assert post(router.port, b"2", tls=trusting).status == 200
    assert post(router.port, b"{", tls=trusting).status == 400
    assert data(router) == [2]


def test_an_answer_of_200_outlives_a_crash_while_the_output_is_dead(listen):
    Path("blocker").touch()
    router = listen(path="blocker/out")
    assert [post(router.port, str(number)).status for number in range(50)] == [200] * 50
    router.crash()
    router = listen()
    assert post(router.port, "50").status == 200
    assert data(router) == list(range(51))
    assert "Resuming with 50 stored events for out.inbox" in router.log
    assert data(listen()) == list(range(51))


def test_a_full_journal_answers_503_until_it_has_drained(listen):
    Path("blocker").touch()
    router = listen("json", "--journal-quota", "10kB", path="blocker/out")
    body = json.dumps("x" * 4000)
    answers = [post(router.port, body) for _ in range(4)]
    assert [answer.status for answer in answers] == [200, 200, 200, 503]
    assert int(answers[-1].headers["Retry-After"]) > 0
    os.remove("blocker")
    wait_until(lambda: len(json_lines("blocker/out")) == 3)
    wait_until(lambda: post(router.port, body).status == 200)
    assert router.stop() == 0
    assert len(json_lines("blocker/out")) == 4
    assert "with 503 at in" in router.log


def test_a_port_in_use_stops_the_start(cli, listen):
    config = bootstrap({"in": module("input.http", port=listen().port)}, path="second.yaml")
    assert "Address already in use" in cli.start(config, status=1).stderr


def test_a_route_cannot_drop_what_was_confirmed(cli):
    config = bootstrap(
        {"in": module("input.http"), "out": module("output.null")},
        [{"route": "in.outbox -> out.inbox", "overflow": "drop"}],
    )
    assert "cannot drop events that were confirmed" in cli.run("check", "--config", config, status=2).stderr


def test_a_certificate_that_is_not_there_is_named(cli):
    assert (
        "ssl_cert absent.pem"
        in cli.start(bootstrap({"in": module("input.http", ssl_cert="absent.pem")}), status=1).stderr
    )
