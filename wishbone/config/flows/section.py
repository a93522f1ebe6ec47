"""One section of a recipe, and the variables in its texts."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from wishbone.config.draft import Mistake, as_template_text, literal
from wishbone.config.problems import Place

T = TypeVar("T")

_VARIABLES = {
    "input": "data",
    "date": "strftime(epoch(), 'DD/MM/YYYY', 'local')",
    "time": "strftime(epoch(), 'HH:mm:ss', 'local')",
    "event_type": "file.event | default('{event_type}')",
    "file_source": "file.previous_path | default(file.path) | default('{file_source}')",
    "file_destination": "file.path | default('{file_destination}')",
    "is_directory": "file.is_directory | default('{is_directory}')",
}
_VARIABLE = re.compile(rf"\{{({'|'.join(_VARIABLES)})\}}")
_REFERENCE = re.compile(r"%%|%\(([^)]+)\)s")
_MAX_REFERENCES = 10


class Section:
    def __init__(self, name: str, keys: dict[str, str | None], place: Place) -> None:
        self.name = name
        self.keys = keys
        self.place = place

    def has(self, *spellings: str) -> bool:
        """A flag counts by being there, whatever its value."""
        return any(key in self.keys for key in spellings)

    def get(self, *spellings: str, default: str = "") -> str:
        key = next((key for key in spellings if self.keys.get(key)), None)
        return self._expanded(key, 0) if key else default

    def need(self, key: str) -> str:
        if not self.get(key):
            raise Mistake(f"a {self.get('type')} action needs the key {key}", key)
        return self.get(key)

    def number(self, key: str, default: int | None = None) -> int:
        return self.read(key, int, "a whole number") if default is None or self.get(key) else default

    def moment(self, key: str, *formats: str) -> datetime:
        def parse(text: str) -> datetime:
            return datetime.strptime(text, formats[min(text.count(":"), len(formats)) - 1])

        example = f"{datetime(2035, 12, 31, 18, 30):{formats[0]}}"
        return self.read(key, parse, f"like {example}")

    def read(self, key: str, parse: Callable[[str], T], expected: str) -> T:
        text = self.need(key)
        try:
            return parse(text)
        except (ValueError, OverflowError, re.error):
            raise Mistake(f"{key} must be {expected}, not {text!r}", key) from None

    def regex(self, *spellings: str) -> str:
        key = next((key for key in spellings if self.get(key)), spellings[0])
        return literal(self.read(key, re.compile, "a regular expression").pattern)

    def _expanded(self, key: str, depth: int) -> str:
        def expand(reference: re.Match[str]) -> str:
            if reference[0] == "%%":
                return "%"
            if reference[1].lower() not in self.keys or depth == _MAX_REFERENCES:
                raise Mistake(f"{reference[0]} names no other key", key)
            return self._expanded(reference[1].lower(), depth + 1)

        return _REFERENCE.sub(expand, self.keys[key] or "")


def with_variables(text: str) -> str:
    """Turn `{input}` and its kin into a template, in one pass. Other braces stay as they are."""
    parts = _VARIABLE.split(text)
    if len(parts) == 1:
        return literal(text)
    return "".join(
        f"{{{{ {_VARIABLES[part]} }}}}" if at % 2 else as_template_text(part) for at, part in enumerate(parts)
    )
