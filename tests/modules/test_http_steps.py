"""process.http, input.poll and parallel streams."""

import threading
from urllib.parse import parse_qs, urlsplit

import pytest

from support import Sink, bootstrap, module, router_of
from wishbone.testing import Harness, ManualClock


def test_a_request_enriches_its_event(endpoint):
    endpoint.answer_in_turn(503, (200, {"team": "ops"}, {}), (404, "", {}), 403)
    arguments = {"url": endpoint.url + "/{{ data.host }}", "destination": "data.owner", "accept_status": [404]}
    with Harness("process.http", arguments) as step:
        step.send({"host": "a/b"}, {"host": "c"}, {"host": "d"}, {})
        step.advance(1)
        assert step.data() == [{"host": "a/b", "owner": {"team": "ops"}}, {"host": "c", "owner": ""}]
        assert step.data("_failed") == [{"host": "d"}, {}]
    assert (endpoint.requests[0].method, endpoint.requests[0].path, endpoint.requests[0].body) == ("GET", "/a%2Fb", b"")


def test_a_request_with_a_body(endpoint):
    with Harness("process.http", {"url": endpoint.url, "method": "POST", "body": {"q": "{{ data }}"}}) as step:
        step.send('"')
    assert (endpoint.bodies, endpoint.requests[0].headers["Content-Type"]) == (['{"q":"\\""}'], "application/json")


def serve_orders(endpoint, orders):
    """Newest first, two a page."""

    def answer(request):
        query = {name: int(values[0]) for name, values in parse_qs(urlsplit(request.path).query).items()}
        page, found = query.get("page", 0), [{"id": n} for n in reversed(orders) if n > query["after"]]
        following = f"/orders?after={query['after']}&page={page + 1}" if len(found) > 2 * page + 2 else None
        link = {"Link": f'</first>; rel="first", <{following}>; rel="next"'} if following else {}
        return 200, {"orders": found[2 * page :][:2], "next": following}, link

    endpoint.answer = answer


@pytest.mark.parametrize("paging", [{}, {"next_page": "{{ reply.next }}"}])
def test_polling_follows_pages_and_keeps_its_cursor_across_a_restart(endpoint, paging):
    orders = []
    serve_orders(endpoint, orders)
    poll = module(
        "input.poll",
        url=endpoint.url + "/orders?after={{ cursor }}",
        interval=60,
        items="orders",
        cursor_field="id",
        start_cursor=0,
        **paging,
    )
    for first, later, expected in ([1, 2, 3], [4], [3, 2, 1, 4]), ([5], [], [5]):
        orders += first
        clock = ManualClock()
        with router_of({"poll": poll, "sink": Sink}, clock=clock, state_dir="state") as router:
            clock.advance(1)
            orders += later
            clock.advance(120)
        assert [order["id"] for order in router.modules["sink"].data] == expected


def test_polls_never_overlap_and_a_passing_fault_is_retried(endpoint):
    endpoint.answer_in_turn((429, "", {"Retry-After": "150"}), (200, [1, 2], {}), (200, {"token": "a b"}, {}), 404)
    with Harness(
        "input.poll", {"url": endpoint.url + "/?c={{ cursor }}", "interval": 60, "next_cursor": "{{ reply.token }}"}
    ) as poll:
        poll.advance(179)
        assert (len(endpoint.requests), poll.data()) == (2, [1, 2])
        poll.advance(61)
        assert endpoint.requests[-1].path == "/?c=a%20b"
        assert "answered 404" in poll.events("_failed")[0].errors["module"][2]


@pytest.mark.parametrize(
    ("link", "message"), [("http://127.0.0.1:1/", "must not get our credentials"), ("/", "in a circle")]
)
def test_a_next_page_elsewhere_or_seen_before_fails(endpoint, link, message):
    endpoint.answer = lambda _: (200, "a,b\n1,2\n", {"Link": f"<{link}>; rel=next"})
    with Harness("input.poll", {"url": endpoint.url + "/"}, protocol="csv") as poll:
        assert poll.data() == [{"a": "1", "b": "2"}]
        assert message in poll.events("_failed")[0].errors["module"][2]


def test_parallel_streams_are_under_way_at_once(cli, endpoint):
    together = threading.Barrier(4, timeout=20)
    endpoint.answer = lambda request: (together.wait() * 0) or (400 if request.body == b"3" else 200)
    bootstrap({"in": module("input.stdin"), "out": module("output.http", url=endpoint.url, parallel_streams=4)})
    assert (
        "delivered 11, dropped 0, failed 1, waiting 0"
        in cli.start(stdin="".join(f"{n}\n" for n in range(12)), status=1).stderr
    )
    assert len({request.client_port for request in endpoint.requests}) == 4
