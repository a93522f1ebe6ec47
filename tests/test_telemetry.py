import os
import re

from support import STALLED, Sink, bootstrap, json_lines, module, router_of
from wishbone import Event, OutputModule, ProcessModule
from wishbone.testing import Harness, ManualClock


class Talker(ProcessModule):
    def consume(self, event):
        getattr(self.log, event.data[0])(event.data[1])


def test_logs_are_filtered_and_printed_on_one_line_each(capfd):
    with router_of({"talker": Talker}, loglevel=4, identification="edge", clock=ManualClock(0)) as router:
        router.send("talker.inbox", ["info", "hidden"], ["warning", "two\nlines\x1b[0m"])
    printed = capfd.readouterr()
    assert printed.out == ""
    assert printed.err == f"1970-01-01T00:00:00.000+00:00 edge[{os.getpid()}] warning talker: two\\nlines\\x1b[0m\n"


def test_a_log_event():
    event = Event(["debug", "hello"])
    with Harness(Talker) as talker:
        talker.send(event)
        assert talker.data("_logs") == [
            {
                "time": talker.clock.time(), "identification": "wishbone", "event_id": event.uuid, "level": 7,
                "txt_level": "debug", "pid": os.getpid(), "module": "module", "message": "hello",
            }
        ]  # fmt: skip


def test_repeated_errors_are_logged_once_with_a_count():
    with Harness(Talker) as talker:
        talker.send(*[["error", "again"]] * 500, *(["error", f"other {n}"] for n in range(100)))
        talker.advance(60)
        messages = [log["message"] for log in talker.data("_logs")]
    assert len(messages) == 22
    assert messages[-2:] == ["again (500 times in all)", "81 more errors and warnings were not logged."]


def test_the_files_route_for_logs_wins_and_gets_the_last_ones(cli):
    modules = {"in": module("input.stdin", "json"), "logs": module("output.file", "json", path="logs")}
    bootstrap(modules, ["_logs.outbox -> logs.inbox"])
    assert "stdin:1" not in cli.start(stdin="bad\n", status=1).stderr
    assert [log["module"] for log in json_lines("logs") if "stdin:1" in log["message"]] == ["in"]


def test_a_failing_log_output_does_not_feed_on_itself(capfd):
    class Broken(OutputModule):
        def consume(self, event):
            raise ValueError(event.uuid)

    with router_of({"talker": Talker, "broken": Broken}, ["_logs.outbox -> broken.inbox"]) as router:
        router.send("talker.inbox", ["info", "once"])
    # One error for that log, and one for the log of the stop.
    assert len(capfd.readouterr().err.splitlines()) == 2


def test_stalled_logs_are_dropped_and_never_delay_the_exit():
    router = router_of(
        {"talker": Talker, "logs": STALLED}, [{"route": "talker._logs -> logs.inbox", "size": 5}], clock=ManualClock()
    )
    router.start()
    router.send("talker.inbox", *[["info", "x"]] * 100)
    assert router.stop().ok
    assert router.modules["talker"].logs_port.queues[0].dropped_total > 80


def test_metrics_come_at_the_start_and_at_intervals():
    clock = ManualClock()
    modules = {"funnel": "flow.funnel", "sink": Sink}
    with router_of(modules, ["_metrics.outbox -> sink.inbox"], clock=clock, frequency=10) as router:
        router.send("funnel.in", *range(20))
        clock.advance(20)
    series = {}
    for metric in router.modules["sink"].data:
        series.setdefault(metric["name"], []).append(metric["value"])
        assert metric.keys() == {"time", "type", "source", "name", "value", "unit", "tags"}
    assert series["module.funnel.queue.outbox.dropped_total"] == [0, 20, 20]
    assert series["module.funnel.queue.outbox.dropped_rate"] == [0, 2, 0]
    assert series["module.funnel.queue.in.out_total"] == [20, 20]
    assert len([name for name in series if re.match(r"module\.funnel\.queue\._failed\.", name)]) == 7
    assert router.books.delivered == 0
