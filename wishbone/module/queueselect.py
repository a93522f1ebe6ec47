import os
from collections import defaultdict
from collections.abc import Container
from itertools import compress
from typing import Annotated, Any

from msgspec import Struct

from wishbone.actor.arguments import Doc, PerEvent
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.event import Event
from wishbone.actor.identity import UuidSoFar
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Output, Outputs
from wishbone.actor.template import Template
from wishbone.config.convert import Converter
from wishbone.config.document import read_document
from wishbone.config.problems import ConfigError

LOAD = ("IN_CREATE", "IN_CLOSE_WRITE", "IN_MOVED_TO", "WISHBONE_INIT")
FORGET = ("IN_DELETE", "IN_DELETE_SELF", "IN_MOVED_FROM")


class Rule(Struct):
    queue: Annotated[PerEvent[str], Doc("The queues to send to, separated by commas.")]
    name: Annotated[str, Doc("For the log.")] = ""
    payload: Annotated[
        PerEvent[Any], Doc("Stored in `tmp.<module>.payload`. A mapping of queue names gives each queue its own.")
    ] = {}


class _CompiledRule(Struct, eq=False):
    name: str
    queue: Template
    payload: Template


# A rule, a queue that it named, and whether the event goes elsewhere too.
_Way = tuple[_CompiledRule | None, str, bool]


class QueueSelect(Module):
    """Send each event to the queues that its rules name.

    Every rule runs. One that names no routed queue, or that mentions a field which the event
    lacks, does not match. A matched event has `queue`, `payload` and `original_event_id` in
    `tmp.<module>`.

    A rule file holds one rule, in YAML, and runs after the rules in `templates`. An event on
    `file` names one in `data.path`; its `data.inotify_type` says whether to load it
    (`IN_CREATE`, `IN_CLOSE_WRITE`, `IN_MOVED_TO`, `WISHBONE_INIT`) or forget it (`IN_DELETE`,
    `IN_DELETE_SELF`, `IN_MOVED_FROM`). A broken file fails that event and leaves the rule as it was.

    ```yaml
    module: flow.queueselect
    arguments:
      templates:
        - name: errors
          queue: "{{ 'outbox' if data.status >= 500 }}"
    ```
    """

    inbox = Input("Events to sort.")
    file = Input("Events that name a rule file to load or forget.", steers=True)
    outbox = Output("Events for which a rule names it.")
    nomatch = Output("Events that no rule matched.")
    branches = Outputs("Other queues that rules can name.")

    def __init__(
        self,
        actor_config: ActorConfig,
        templates: Annotated[list[Rule], Doc("The rules.")] = [],
        log_matching: Annotated[bool, Doc("Log each match, at level 7.")] = False,
    ) -> None:
        super().__init__(actor_config)
        self._rules = [self._compile(rule, "templates", index) for index, rule in enumerate(templates)]
        self._file_rules: dict[str, _CompiledRule] = {}
        self._logs_matches = log_matching

    def consume_batch(self, batch: Batch) -> None:
        choices = {"outbox": self.outbox, "nomatch": self.nomatch, **self.branches}
        original = UuidSoFar()
        parts: dict[str, list[Batch]] = defaultdict(list)
        for (rule, queue, is_shared), positions in self._match(batch, choices).items():
            part = batch.take(positions)
            if rule:
                part = self._note(part, rule, queue, original)
                if self._logs_matches:
                    self.log.debug(f"The rule {rule.name!r} sent {len(part)} event(s) to {queue}.")
            parts[queue].append(part.clone() if is_shared else part)
        for queue, same_way in parts.items():
            choices[queue].send_batch(batch.interleave(same_way))

    def _match(self, batch: Batch, choices: Container[str]) -> dict[_Way, list[int]]:
        rules = [*self._rules, *self._file_rules.values()]
        columns = [rule.queue.render_batch(batch, if_absent="") for rule in rules]
        if len(rules) > 1:
            have_answers = [column.count("") < len(column) for column in columns]
            rules, columns = list(compress(rules, have_answers)), list(compress(columns, have_answers))
        is_single = len(rules) == 1
        keys = columns[0] if is_single else list(zip(*columns, strict=True)) or [()] * len(batch)
        ways: dict[_Way, list[int]] = {}
        # Events with the same answers go the same way, so the answers are read once for them all.
        for answers, positions in batch.group(keys).items():
            matches = [
                (rule, queue)
                for rule, answer in zip(rules, [answers] if is_single else answers, strict=True)
                if answer != ""
                for queue in dict.fromkeys(map(str.strip, str(answer).split(",")))
                if queue in choices
            ]
            taken: list[_Way] = [(rule, queue, len(matches) > 1) for rule, queue in matches]
            for way in taken or [(None, "nomatch", False)]:
                ways[way] = sorted(ways[way] + positions) if way in ways else positions
        return ways

    def _note(self, batch: Batch, rule: _CompiledRule, queue: str, original: UuidSoFar) -> Batch:
        payload = rule.payload
        if isinstance(payload.source, dict) and payload.source.keys() & {"outbox", *self.branches}:
            payload = self.template(payload.source.get(queue, {}))
        note = {"original_event_id": original, "queue": queue}
        if payload.is_constant:
            return batch.set(f"tmp.{self.name}", note | {"payload": payload.source})
        return batch.set_each(f"tmp.{self.name}", [note | {"payload": one} for one in payload.render_batch(batch)])

    def on_file(self, event: Event) -> None:
        path = os.path.normpath(os.path.join(self.config.folder, event.get("data.path")))
        change = event.get("data.inotify_type")
        if change in FORGET and path in self._file_rules:
            del self._file_rules[path]
            self.log.info(f"Forgot the rule in {path}.")
        elif change in LOAD:
            document = read_document(path)
            # A file that has only just been created is still empty.
            if document.value is None and change == "IN_CREATE":
                return
            converter = Converter(self.stage.templates)
            source = converter.value(document.value, Rule, ())
            if problems := document.problems + document.root.problems(converter.errors):
                raise ConfigError(problems)
            rule = self._compile(source)
            rule.name = rule.name or path
            self._file_rules[path] = rule
            self.log.info(f"Loaded the rule in {path}.")

    def _compile(self, rule: Rule, *keys: str | int) -> _CompiledRule:
        queue = self.template(rule.queue, *keys, "queue")
        return _CompiledRule(rule.name, queue, self.template(rule.payload, *keys, "payload"))
