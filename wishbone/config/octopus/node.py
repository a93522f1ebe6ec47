"""One node of an Octopus file."""

import os
import re
from typing import Any

from wishbone.actor.arguments import to_seconds
from wishbone.actor.errors import unknown
from wishbone.config.draft import Mistake, literal
from wishbone.config.problems import Place

REQUIRED: Any = object()

_DAY = 86400
_UNITS = {
    "M": 30.5 * _DAY,
    "y": 366 * _DAY,
    "D": 3660 * _DAY,
    "c": 36600 * _DAY,
    "milisecond": 0.001,
    "miliseconds": 0.001,
}
_UNITS |= {
    f"{word}{s}": _UNITS[unit] for word, unit in (("month", "M"), ("year", "y"), ("decade", "D")) for s in ("", "s")
}
_UNITS |= {"century": _UNITS["c"], "centuries": _UNITS["c"]}


class Node:
    """Keys are taken from it one by one, so that those left over are known to be wrong."""

    def __init__(self, name: str, settings: dict[str, Any], place: Place) -> None:
        self.name = name
        self.place = place
        self.plugin = str(settings.get("plugin"))
        self._settings = {str(key).lower(): value for key, value in settings.items()}
        self._asked = {"plugin", "flow"}
        # Whether every source upstream has runs that end.
        self.has_runs = True

    def has(self, key: str) -> bool:
        return key in self._settings

    def take(self, key: str, default: Any = REQUIRED, *, variable: str = "", also: str = "") -> Any:
        """Return a setting as it is written. `variable` is its name in capitals, as in the environment."""
        spellings = [spelling for spelling in (key, also, variable.lower()) if spelling]
        self._asked.update(spellings)
        for spelling in spellings:
            # A key left empty is as good as absent.
            if self._settings.get(spelling) is not None:
                return self._settings[spelling]
        if variable in os.environ:
            return _FromEnvironment(variable)
        if default is REQUIRED:
            raise Mistake(f"{self.plugin} needs the key {key}" + (f" (or {variable})" if variable else ""))
        return default

    def value(self, key: str, default: Any = REQUIRED, **names: str) -> Any:
        """The same, in the form of a module's argument."""
        return _as_argument(self.take(key, default, **names))

    def flag(self, key: str) -> bool:
        return str(self.take(key, False)).lower() in ("true", "yes", "on", "1")

    def duration(self, key: str) -> float | None:
        text = self.take(key, None)
        try:
            seconds = None if text is None else to_seconds(text, _UNITS)
        except ValueError as error:
            raise Mistake(f"{key}: {error}", key) from None
        return int(seconds) if seconds and seconds.is_integer() else seconds

    def prefix(self, default: str = "") -> str:
        return str(self.take("prefix", default or f"hub.{self.plugin.partition('.')[2]}"))

    def schedule(self) -> dict[str, Any]:
        """Return the arguments for our cron. Octopus has the year sixth, and wants both kinds of day to match."""
        if (text := self.take("schedule", None)) is None:
            return {}
        fields = re.sub(r"\bL([0-7])\b", r"\1L", str(text)).split()
        fields = ["0", *fields] if len(fields) == 6 else fields
        day, _, weekday = fields[3:6] if len(fields) == 7 else fields[2:5] if len(fields) == 5 else "***"
        return {"cron": " ".join(fields), "both_days": "*" not in (day, weekday) or None}

    def check_all_taken(self) -> None:
        for key in self._settings.keys() - self._asked:
            raise Mistake(unknown("key", key, self._asked), key)


class _FromEnvironment(str):
    """The name of a variable. A converted file refers to it, and does not hold the secret."""


def _as_argument(value: Any) -> Any:
    if isinstance(value, _FromEnvironment):
        return f"${{{value}}}"
    if isinstance(value, dict):
        return {key: _as_argument(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_argument, value))
    return literal(value) if isinstance(value, str) else value
