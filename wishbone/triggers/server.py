"""The triggers as a pipeline: a watcher for each, and for each workflow one module that runs it."""

import fcntl
import os
import re
import sys
from collections import defaultdict, deque
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import gevent
from gevent import subprocess

from wishbone.actor.clock import FILE_TIME_LAG
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import Retry, WishboneError, describe
from wishbone.actor.event import Event
from wishbone.actor.module import Module
from wishbone.actor.ports import Inputs
from wishbone.actor.template import verbatim
from wishbone.actor.threads import in_thread
from wishbone.config.blueprint import Blueprint
from wishbone.state.triggers import Trigger, TriggerStore
from wishbone.triggers.backups import Backups
from wishbone.triggers.workflows import workflows_in

_LINES_OF_SUMMARY = 5


def blueprint_of(store: TriggerStore, workflows: str, watching: dict[str, Any]) -> Blueprint:
    """`watching` has more arguments for each `input.watch`."""
    blueprint = Blueprint()
    by_workflow: dict[str, dict[str, Trigger]] = defaultdict(dict)
    for trigger in store.read().triggers:
        name = _name(trigger.source, trigger)
        by_workflow[trigger.workflow][name] = trigger
        arguments = {"path": verbatim(trigger.location), "events": ["created", "modified", "moved"], "existing": True}
        blueprint.add(name, "input.watch", arguments | watching)
    for workflow, triggers in by_workflow.items():
        runner = _name(workflow, workflow)
        blueprint.add(runner, Runner, {"job": Job(store, workflows, workflow, triggers)})
        for name in triggers:
            blueprint.route(f"{name}.outbox -> {runner}.{name}")
    blueprint.add("loads", "input.watch", {"path": verbatim(store.set_path), "settle": 0})
    blueprint.add("reload", "output.reload")
    blueprint.route("loads.outbox -> reload.inbox")
    return blueprint


def _name(label: str, identity: object) -> str:
    """A watcher's name stays as long as its trigger does, and with it what it has seen."""
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', label)}-{blake2b(repr(identity).encode(), digest_size=4).hexdigest()}"


class Job:
    def __init__(self, store: TriggerStore, workflows: str, workflow: str, triggers: dict[str, Trigger]) -> None:
        self.store, self.workflows, self.workflow, self.triggers = store, workflows, workflow, triggers

    def path(self) -> str:
        if not (path := workflows_in(self.workflows).get(self.workflow)):
            raise WishboneError(f"the workflow {self.workflow!r} is no longer in {self.workflows}")
        return path

    def matching(self, path: str, like: Trigger) -> list[Trigger]:
        """Return the triggers that would start the same run for a file. The first, which is the oldest, does."""
        try:
            changed = os.stat(path).st_ctime
        except FileNotFoundError:
            return []
        found = (
            one
            for one in self.triggers.values()
            if (one.location, one.replace_source and one.source) == (like.location, like.replace_source and like.source)
            and re.fullmatch(one.pattern, os.path.basename(path))
            and changed >= one.since - FILE_TIME_LAG
        )
        return sorted(found, key=lambda one: one.since)


class Runner(Module):
    """Runs one workflow in a process of its own, for one file at a time."""

    watchers = Inputs("The changes that each trigger's watcher reports.")

    delivers = True

    def __init__(self, actor_config: ActorConfig, job: Any) -> None:
        super().__init__(actor_config)
        self._job: Job = job
        self._state_dir = os.path.join(job.store.folder.path, "workflows", self.name)

    def start(self) -> None:
        os.makedirs(self._state_dir, 0o700, exist_ok=True)
        for trigger in self._job.triggers.values():
            with suppress(WishboneError, OSError):
                Backups(self._job.store, trigger, self._job.path()).begin()

    def handler_of(self, port: Any) -> Any:
        return lambda event: self._on_change(self._job.triggers.get(port.name), event)

    def _on_change(self, trigger: Trigger | None, event: Event) -> None:
        path = event.get("data.path")
        alike = self._job.matching(path, like=trigger) if trigger else []
        if not trigger or trigger not in alike[:1]:
            self.drop(event, "same run" if trigger in alike else "no trigger")
            return
        # A run that outlived a crashed server still has this lock.
        with open(os.path.join(self._state_dir, "running"), "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Retry(f"an earlier run of {trigger.workflow!r} is still going") from None
            started, backup = self.clock.time(), None
            try:
                for one in alike:
                    backup = in_thread(Backups(self._job.store, one, self._job.path()).on_new_version, path) or backup
                status, summary = self._run(trigger, path, lock.fileno())
            except (WishboneError, OSError) as error:
                status, summary = 2, describe(error)
        outcome = {"ok": not status, "status": status, "summary": summary, "backup": backup, "started": started}
        self._job.store.record_run(workflow=trigger.workflow, source=trigger.source, file=path, **outcome)
        (self.log.error if status else self.log.info)(
            f"{trigger.workflow} {'failed' if status else 'ran'} for {path}: {summary}"
        )

    def _run(self, trigger: Trigger, path: str, lock: int) -> tuple[int, str]:
        command = [sys.executable, "-P", "-m", "wishbone", "start", "--loglevel", "4"]
        command += ["--config", self._job.path(), "--state-dir", self._state_dir]
        if trigger.replace_source:
            command += ["--source", trigger.source, path]
        # In its own session, so that Ctrl-C lets it finish within the drain.
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, pass_fds=[lock], start_new_session=True
        )
        assert process.stderr
        try:
            last_lines = deque(process.stderr, _LINES_OF_SUMMARY)
            return process.wait(), b"".join(last_lines).decode(errors="replace").strip()
        except gevent.GreenletExit:
            # It saves how far it came, and goes on from there when the event comes again.
            process.terminate()
            raise
        finally:
            process.stderr.close()
