import pytest

from support import write
from wishbone import Event
from wishbone.testing import Harness


def selector(*rules, **arguments):
    rules = [{"queue": rule} if isinstance(rule, str) else rule for rule in rules]
    return Harness("flow.queueselect", {"templates": rules, **arguments}, queues=["a", "b"])


def change(kind, path="rule.yaml"):
    return {"path": path, "inotify_type": kind}


def test_each_named_queue_gets_its_events_in_order():
    with selector("{{ data.to }}", "{{ 'a' if data.n == 3 }}") as select:
        select.send(*({"n": n, "to": to} for n, to in enumerate(["a", "b, a", "a", "b", "a,a", "x", "", "x"])))
        arrived = {queue: [data["n"] for data in select.data(queue)] for queue in ("a", "b", "nomatch", "outbox")}
        assert arrived == {"a": [0, 1, 2, 3, 4], "b": [1, 3], "nomatch": [5, 6, 7], "outbox": []}


@pytest.mark.parametrize("rules", [[], ["x", "y"], ["inbox", "file", "_failed"], ["{{ 'a' if data.absent > 1 }}"]])
def test_nomatch_gets_an_event_exactly_once(rules):
    with selector(*rules) as select:
        select.send({})
        assert select.data("nomatch") == [{}]


def test_another_error_in_a_rule_fails_the_event():
    with selector("{{ 'a' if data > 1 }}", "b") as select:
        select.send("text", 2)
        assert (select.data("_failed"), select.data("a"), select.data("b")) == (["text"], [2], [2])


def test_clones_name_their_original():
    original = Event("x")
    with selector("a,b") as select:
        select.send(original)
        [a], [b] = select.events("a"), select.events("b")
    assert a.tmp["module"] == {"original_event_id": original.uuid, "queue": "a", "payload": {}}
    assert b.clone().tmp["module"]["original_event_id"] == original.uuid
    assert len({original.uuid, a.uuid, b.uuid}) == 3


@pytest.mark.parametrize("is_in_file", [False, True])
def test_payloads_are_rendered_and_picked_per_queue(is_in_file):
    rule = {"queue": "{{ 'a,b,outbox' if epoch() }}", "payload": {"a": {"n": "{{ data }}"}, "b": "fixed"}}
    write("rule.yaml", repr(rule))
    with selector(*[] if is_in_file else [rule]) as select:
        if is_in_file:
            select.send(change("WISHBONE_INIT"), queue="file")
        select.send(7)
        payloads = [select.events(queue)[0].tmp["module"]["payload"] for queue in ("a", "b", "outbox")]
        assert payloads == [{"n": 7}, "fixed", {}]


def test_a_payload_that_names_no_queue_is_given_whole():
    with selector({"queue": "a", "payload": {"team": "ops"}}) as select:
        select.send(1)
        assert select.events("a")[0].tmp["module"]["payload"] == {"team": "ops"}


def test_rule_files_are_loaded_replaced_and_forgotten():
    with selector() as select:
        for number, (text, kind) in enumerate(
            [
                ("", "IN_CREATE"),
                ("queue: a", "IN_CLOSE_WRITE"),
                ("queue: b", "IN_ACCESS"),
                ("queue: b", "IN_CLOSE_WRITE"),
                ("name: x\nqueue: '{{ a'", "IN_CLOSE_WRITE"),
                ("", "IN_DELETE"),
            ]
        ):
            write("rule.yaml", text)
            select.send(change(kind), queue="file")
            select.send(number)
        assert (select.data("a"), select.data("b"), select.data("nomatch")) == ([1, 2], [3, 4], [0, 5])
        [broken] = select.events("_failed")
        assert "rule.yaml:2: bad template" in broken.errors["module"][2]


def test_matches_can_be_logged():
    with selector({"name": "all", "queue": "a"}, log_matching=True) as select:
        select.send(1)
        assert [(log["level"], "'all'" in log["message"]) for log in select.data("_logs")] == [(7, True)]
