"""The system modules that print logs."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.log import format_record
from wishbone.actor.module import Module, ProcessModule
from wishbone.actor.ports import Input, Output
from wishbone.module.output.console import write_console

# ANSI colors by level, from emergency to debug.
_COLORS = ("1;35", "1;35", "1;31", "31", "33", "36", "0", "2")

LogFormat = Literal["text", "json"]
Formatter = Callable[[dict[str, Any]], str]


def formatter(log_format: LogFormat, color: bool) -> Formatter:
    if log_format == "json":
        return json.dumps
    return (lambda log: f"\x1b[{_COLORS[log['level']]}m{format_record(log)}\x1b[0m") if color else format_record


class LevelFilter(Module):
    inbox = Input("Log events.")
    passed = Output("Those at the log level or more urgent.", name="pass")
    nomatch = Output("The others.")

    def __init__(self, actor_config: ActorConfig, loglevel: int) -> None:
        super().__init__(actor_config)
        self._loglevel = loglevel

    def consume_batch(self, batch: Batch) -> None:
        for passes, part in batch.split(batch.compute(self._loglevel.__ge__, batch.require("data.level"))).items():
            (self.passed if passes is True else self.nomatch).send_batch(part)


class Format(ProcessModule):
    def __init__(self, actor_config: ActorConfig, style: Formatter) -> None:
        super().__init__(actor_config)
        self._style = style

    def consume_batch(self, batch: Batch) -> None:
        self.outbox.send_batch(batch.map(self._style))


class Stderr(Module):
    inbox = Input("Lines to print.")

    delivers = True

    def __init__(self, actor_config: ActorConfig, style: Formatter) -> None:
        super().__init__(actor_config)
        self._style = style

    def consume_batch(self, batch: Batch) -> None:
        # With stderr gone, there is nowhere left to say so.
        with suppress(OSError), self.stage.instance.turn_at("stderr"):
            write_console("stderr", "".join(f"{line}\n" for line in batch.payloads).encode(errors="backslashreplace"))

    def write_now(self, record: dict[str, Any]) -> None:
        print(self._style(record), file=sys.stderr)
