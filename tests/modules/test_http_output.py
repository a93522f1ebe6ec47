import json
import threading
from email.utils import formatdate
from pathlib import Path
from time import time

import pytest

from endpoint import Endpoint, make_certificate
from support import bootstrap, module
from wishbone import ConfigError
from wishbone.testing import Harness


def sender(url, protocol=None, retries=None, **arguments):
    return Harness("output.http", {"url": url, **arguments}, protocol=protocol, retries=retries)


def test_posts_on_one_connection_and_puts_the_reply_on_the_event(endpoint):
    endpoint.answer_in_turn((201, {"id": 7}, {}), (200, "thanks", {}))
    with sender(endpoint.url + "/in") as http:
        http.send({"é": None}, "text", b"\xff")
        notes = [event.tmp["module"] for event in http.events("_success")]
    assert notes[:2] == [
        {"status_code": 201, "server_response": {"id": 7}},
        {"status_code": 200, "server_response": "thanks"},
    ]
    assert [(one.method, one.path, one.headers["Content-Type"], one.body) for one in endpoint.requests] == [
        ("POST", "/in", "application/json", '{"é":null}'.encode()),
        ("POST", "/in", "text/plain; charset=utf-8", b"text"),
        ("POST", "/in", "application/octet-stream", b"\xff"),
    ]
    assert len({one.client_port for one in endpoint.requests}) == 1


def test_event_text_stays_text_in_the_url_and_headers(endpoint):
    url = endpoint.url + "/a/{{ data.v }}?q={{ data.v }}&r={{ data.v | urlencode }}"
    with sender(url, method="{{ data.method }}", headers={"X-Value": "{{ data.h }}"}) as http:
        http.send({"v": "../é?&#", "h": 5, "method": "put"})
        bad = [
            {"v": "..", "h": "", "method": "PUT"},
            {"v": 1, "h": "a\r\nX-Evil: 1", "method": "PUT"},
            {"v": 1, "h": "", "method": "GET /x"},
        ]
        http.send(*bad)
        assert http.data("_failed") == bad
    [request] = endpoint.requests
    assert request.path == "/a/..%2F%C3%A9%3F%26%23?q=..%2F%C3%A9%3F%26%23&r=../%C3%A9%3F%26%23"
    assert (request.method, request.headers["X-Value"]) == ("PUT", "5")


def test_a_whole_url_may_come_from_the_event(endpoint):
    with sender("{{ data }}") as http:
        http.send(endpoint.url + "/x?y=1", "file:///etc/hostname")
        assert http.data("_failed") == ["file:///etc/hostname"]
    assert [request.path for request in endpoint.requests] == ["/x?y=1"]


@pytest.mark.parametrize(
    ("login", "arguments", "header"),
    [
        ("", {"token": "t0ken"}, "Bearer t0ken"),
        ("", {"username": "a", "password": "b:"}, "Basic YTpiOg=="),
        ("a:b%3A@", {}, "Basic YTpiOg=="),
    ],
)
def test_credentials(endpoint, login, arguments, header):
    with sender(endpoint.url.replace("//", f"//{login}"), **arguments) as http:
        http.send("x")
    assert endpoint.requests[0].headers["Authorization"] == header


@pytest.mark.parametrize("passing", [503, 500, 408, 429, None])
def test_400_fails_at_once_and_a_passing_fault_is_retried_in_order(endpoint, passing):
    endpoint.answer_in_turn((400, {"error": "no"}, {}), passing, passing)
    with sender(endpoint.url) as http:
        http.send("1", "2", "3")
        [failed] = http.events("_failed")
        assert failed.errors["module"][2] == f'{endpoint.url} answered 400: {{"error":"no"}}'
        assert failed.tmp["module"] == {"status_code": 400, "server_response": {"error": "no"}}
        assert endpoint.bodies == ["1", "2"]
        http.advance(1)
        assert (endpoint.bodies, http.data("_success")) == (["1", "2", "2", "2", "3"], ["2", "3"])


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(endpoint, as_date):
    endpoint.answer_in_turn((429, "", {"Retry-After": formatdate(time() + 120, usegmt=True) if as_date else "120"}))
    with sender(endpoint.url) as http:
        http.send("x")
        http.advance(100)
        assert len(endpoint.requests) == 1
        http.advance(21)
        assert http.data("_success") == ["x"]


def test_a_server_that_does_not_answer_times_out(cli, endpoint):
    release = threading.Event()
    endpoint.answer = lambda request: release.wait(30) and None
    bootstrap(
        {"in": module("input.stdin"), "out": module("output.http", url=endpoint.url, timeout=0.2) | {"retries": 1}}
    )
    stderr = cli.start(stdin="x\n", status=1).stderr
    release.set()
    assert len(endpoint.requests) == 2
    assert f"An event failed: {endpoint.url}" in stderr


def test_redirects_are_followed_only_if_allowed(endpoint):
    endpoint.answer = lambda request: 200 if request.path == "/new" else (307, "", {"Location": "/new"})
    with sender(endpoint.url) as strict, sender(endpoint.url, allow_redirects=True) as lenient:
        strict.send("a")
        lenient.send("b")
        assert (strict.data("_failed"), lenient.data("_success")) == (["a"], ["b"])


@pytest.mark.parametrize(("batch", "bodies"), [("array", ['[0,"a\\nb"]', "[2]"]), ("ndjson", ['0\n"a\\nb"\n', "2\n"])])
def test_batches(endpoint, batch, bodies):
    with sender(endpoint.url, batch=batch, batch_size=2) as http:
        http.send(0, "a\nb", 2)
    assert endpoint.bodies == bodies
    assert (
        endpoint.requests[0].headers["Content-Type"]
        == {"array": "application/json", "ndjson": "application/x-ndjson"}[batch]
    )


def test_a_batch_takes_all_that_is_waiting_and_goes_to_each_url(endpoint):
    endpoint.answer_in_turn(503)
    with sender(endpoint.url + "/{{ data % 2 }}", batch="array") as http:
        for number in range(5):
            http.send(number)
        http.advance(1)
        assert sorted(http.data("_success")) == [0, 1, 2, 3, 4]
    assert [(one.path, one.body) for one in endpoint.requests[1:]] == [("/0", b"[0,2,4]"), ("/1", b"[1,3]")]


def test_a_batch_that_is_too_large_is_halved(endpoint):
    endpoint.answer = lambda request: 413 if len(request.body) > 10 else 200
    with sender(endpoint.url, batch="array") as http:
        http.send(1, 2, "x" * 20, 3)
        assert (http.data("_success"), http.data("_failed")) == ([1, 2, 3], ["x" * 20])


def test_a_bulk_api_that_answers_200_to_a_partial_failure(endpoint):
    rejected = {"index": {"status": 400, "error": {"reason": "bad mapping"}}}
    busy, created = {"index": {"status": 429, "error": {"reason": "busy"}}}, {"index": {"status": 201}}
    endpoint.answer_in_turn((200, {"items": [created, rejected, busy]}, {}), (200, {"items": [created]}, {}))
    arguments = {
        "batch": "ndjson",
        "line_before": {"index": {"_id": "{{ data.id }}"}},
        "reply_items": "items",
        "retry_if": "{{ reply.index.status == 429 }}",
        "fail_if": "{{ reply.index.error.reason }}",
    }
    with sender(endpoint.url, **arguments) as http:
        http.send({"id": 1}, {"id": 2}, {"id": 3})
        http.advance(1)
        [failed] = http.events("_failed")
        assert (failed.data, failed.errors["module"][2]) == ({"id": 2}, "fail_if: bad mapping")
        assert failed.tmp["module"]["server_response"] == rejected
        assert http.data("_success") == [{"id": 1}, {"id": 3}]
    assert endpoint.bodies[1] == '{"index":{"_id":3}}\n{"id":3}\n'


def test_fail_if_without_a_batch(endpoint):
    endpoint.answer_in_turn((200, {"ok": True}, {}), (200, {"ok": False, "error": "no channel"}, {}))
    with sender(endpoint.url, fail_if="{{ not reply.ok and reply.error }}") as http:
        http.send("a", "b")
        assert (http.data("_success"), http.data("_failed")) == (["a"], ["b"])


def test_certificates_are_checked():
    tls, _ = make_certificate()
    with (
        Endpoint(tls) as endpoint,
        sender(endpoint.url, retries=0) as wary,
        sender(endpoint.url, ca_file="ca.pem") as trusting,
    ):
        wary.send("a")
        trusting.send("b")
        assert "certificate verify failed" in wary.events("_failed")[0].errors["module"][2]
        assert endpoint.bodies == ["b"]


@pytest.mark.parametrize("is_listening", [True, False])
def test_secrets_appear_in_no_log_error_or_stored_event(cli, is_listening):
    with Endpoint() as endpoint:
        endpoint.answer = lambda request: (404, f"Cannot POST {request.path} as {request.headers['X-Api-Key']}", {})
        if not is_listening:
            endpoint.__exit__()
        url = endpoint.url.replace("//", "//me:s3cret-1@") + "/services/T0/s3cret-2?key=s3cret-3"
        output = module("output.http", url="${URL}", headers={"X-Api-Key": "s3cret-4"}) | {"retries": 1}
        modules = {"in": module("input.stdin"), "out": output, "failures": module("output.stdout")}
        bootstrap(modules, ["in.outbox -> out.inbox", "out._failed -> failures.inbox"], name="secrets")
        result = cli.start("bootstrap.yaml", "--loglevel", 7, stdin="x\n", status=1, URL=url)
    stored = json.dumps(cli.failed("show")) + Path("home/state/wishbone/secrets/state.db").read_text("latin-1")
    assert all(endpoint.url in text and "s3cret" not in text for text in (result.stdout, result.stderr, stored))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"url": "example.invalid/s3cret"}, "must start with http"),
        ({"url": "http://h", "fail_if": "reply.error"}, "must be one expression"),
    ],
)
def test_arguments_are_checked(arguments, message):
    with pytest.raises(ConfigError, match=message) as raised:
        sender(**arguments)
    assert "s3cret" not in str(raised.value)


def test_secrets_that_a_template_gave_are_hidden_too(endpoint, monkeypatch):
    monkeypatch.setenv("URL", endpoint.url + "/hook?key=s3cret-query")
    endpoint.answer = lambda request: (400, f"{request.path} {request.headers['Authorization']}", {})
    with sender("{{ env('URL') }}", username="me", password="{{ data }}") as http:
        http.send("x")
        assert http.events("_failed")[0].tmp["module"]["server_response"] == "/hook?*** ***"


def test_an_event_that_joins_a_batch_late_gets_its_own_retries(endpoint):
    endpoint.answer = lambda request: 503
    with sender(endpoint.url, retries=1, batch="array") as http:
        http.send(1)
        http.send(2)
        http.advance(5)
        assert (endpoint.bodies, http.data("_failed")) == (["[1]", "[1,2]", "[2]"], [1, 2])
