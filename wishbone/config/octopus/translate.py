"""Turns the nodes of an Octopus file into modules, and their flows into routes."""

from collections.abc import Iterator
from contextlib import contextmanager

from wishbone.actor.errors import unknown
from wishbone.actor.log import WARNING
from wishbone.config.document import Document
from wishbone.config.draft import Draft, Ends, Mistake
from wishbone.config.octopus.graph import Flow, Graph
from wishbone.config.octopus.node import Node
from wishbone.config.octopus.plugins import LEFT_OUT, PLUGINS, batching
from wishbone.config.problems import Problem

_LISTENER = "source.mqtt"


def translate(document: Document) -> Draft:
    draft = Draft(document.root.file)
    draft.problems += document.problems
    draft.loglevel = WARNING

    @contextmanager
    def translating(name: str) -> Iterator[None]:
        draft.begin(name, document.root.at(name))
        try:
            yield
        except Mistake as mistake:
            draft.problems.append(Problem(document.root.at(name, mistake.key), f"{name}: {mistake}"))

    nodes, flows, ends = {}, {}, {}
    for name, settings in document.value.items():
        with translating(name := str(name)):
            if not isinstance(settings, dict) or not {"plugin", "flow"} <= settings.keys():
                raise Mistake("a node needs the keys plugin and flow")
            nodes[name], flows[name] = Node(name, settings, document.root.at(name)), Flow.parse(settings["flow"])
    graph = Graph(flows)
    for name, message in graph.mistakes(list(map(str, document.value))):
        draft.problems.append(Problem(document.root.at(name, "flow"), f"{name}: {message}"))
    for name in graph.reached_from([name for name in flows if nodes[name].plugin == _LISTENER]):
        nodes[name].has_runs = False
    for name, flow in flows.items():
        with translating(name):
            is_throttled = any(nodes[other].has("throttle") for other in graph.reached_from([name]))
            ends[name] = _add(draft, nodes[name], flow.kind, marks_runs=is_throttled)
    for name, children in graph.children.items():
        with translating(name):
            for child in children:
                if name in ends and child in ends:
                    draft.join(ends[name], ends[child])
    draft.outline = "" if draft.problems else graph.drawing()
    return draft


def _add(draft: Draft, node: Node, kind: str, *, marks_runs: bool) -> Ends:
    if node.plugin in LEFT_OUT:
        raise Mistake(
            f"{node.plugin} is not provided; in a bootstrap file, {LEFT_OUT[node.plugin]} can do that job", "plugin"
        )
    if node.plugin not in PLUGINS:
        raise Mistake(unknown("plugin", node.plugin, PLUGINS), "plugin")
    if not node.plugin.startswith(kind):
        raise Mistake(f"its flow makes it a {kind}, but {node.plugin} is a {node.plugin.partition('.')[0]}", "flow")
    ends = PLUGINS[node.plugin](draft, node)
    if kind == "source" and marks_runs:
        # The events of one run were made at one moment; for a listener, each is a run.
        run = "{{ uuid }}" if node.plugin == _LISTENER else "{{ timestamp }}"
        ends = draft.join(ends, draft.chain(draft.set("run", ("tmp.run", run))))
    if kind == "sink":
        window = node.duration("throttle")
        before = (
            [draft.add("throttle", "flow.throttle", {"window": window, "excess": "drop", "group": "tmp.run"})]
            if window
            else []
        )
        # The database takes a batch whole, in one transaction.
        before += [] if node.plugin == "sink.db.postgresql" else batching(draft, node)
        ends = draft.join(draft.chain(*before), ends) if before else ends
    node.check_all_taken()
    return ends
