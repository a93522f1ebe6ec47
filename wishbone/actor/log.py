"""A module's log, which travels as events on its `_logs` queue."""

import os
from collections import Counter
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from wishbone.actor.batch import Batch
from wishbone.actor.clock import Cancel
from wishbone.actor.event import ORIGIN, Event
from wishbone.actor.receipt import TELEMETRY

if TYPE_CHECKING:
    from wishbone.actor.module import Module

LEVELS = ("emergency", "alert", "critical", "error", "warning", "notice", "informational", "debug")
ERROR, WARNING, NOTICE, INFO, DEBUG = range(3, 8)

# A module logs so many different warnings and errors in one window, each once; the rest it counts.
_WINDOW_SECONDS = 60
_MESSAGES_PER_WINDOW = 20
_LONGEST_MESSAGE = 2000
# A record is one line, and text from an event cannot steer the terminal.
_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


def printable(text: str) -> str:
    return text.translate(_ESCAPES)


def format_record(record: dict[str, Any]) -> str:
    time = datetime.fromtimestamp(record["time"], UTC).isoformat(timespec="milliseconds")
    head = f"{time} {record['identification']}[{record['pid']}] {record['txt_level']} {record['module']}"
    return printable(f"{head}: {record['message']}")


class Log:
    def __init__(self, module: "Module", name: str = "") -> None:
        self._module = module
        self._name = name or module.name
        self._repeats: Counter[tuple[int, str]] = Counter()
        self._unlogged = 0
        self._cancel_window: Cancel | None = None
        self.is_routed = True
        # The event in the module's hands.
        self.event: Event | None = None

    def debug(self, message: str) -> None:
        self._emit(DEBUG, message)

    def info(self, message: str) -> None:
        self._emit(INFO, message)

    def notice(self, message: str) -> None:
        self._emit(NOTICE, message)

    def warning(self, message: str) -> None:
        self._emit_once(WARNING, message)

    def error(self, message: str) -> None:
        self._emit_once(ERROR, message)

    def write(self, level: int, *messages: str) -> None:
        """Log messages every time, whatever their level."""
        self._send([self._record(level, message) for message in messages])

    def close_window(self) -> None:
        """Log the counts of what was held back."""
        if self._cancel_window:
            self._cancel_window()
        repeats, self._repeats, self._cancel_window = self._repeats, Counter(), None
        for (level, message), count in repeats.items():
            if count > 1:
                self._emit(level, message, f" ({count:,} times in all)")
        if self._unlogged:
            self._emit(ERROR, f"{self._unlogged:,} more errors and warnings were not logged.")
            self._unlogged = 0

    def _emit_once(self, level: int, message: str) -> None:
        key = level, message[: 2 * _LONGEST_MESSAGE]
        if key not in self._repeats:
            if len(self._repeats) >= _MESSAGES_PER_WINDOW:
                self._unlogged += 1
                return
            if not self._repeats:
                self._cancel_window = self._module.stage.clock.call_later(_WINDOW_SECONDS, self.close_window)
            self._emit(*key)
        self._repeats[key] += 1

    def _emit(self, level: int, message: str, ending: str = "") -> None:
        self._send([self._record(level, message, ending)])

    def _record(self, level: int, message: str, ending: str = "") -> dict[str, Any]:
        module = self._module
        return {
            "time": module.stage.clock.time(),
            "identification": module.stage.identification,
            "event_id": self.event and self.event.uuid,
            "level": level,
            "txt_level": LEVELS[level],
            "pid": os.getpid(),
            "module": self._name,
            "message": module.stage.secrets.hide(message)[:_LONGEST_MESSAGE] + ending,
        }

    def _send(self, records: list[dict[str, Any]]) -> None:
        module = self._module
        # A log about a log event would feed on itself, so it takes no queue.
        if self.is_routed and ORIGIN.get().receipt.counted:
            module.logs_port.send_batch(Batch.of(records, TELEMETRY))
        else:
            for record in records:
                module.stage.log_directly(record)
