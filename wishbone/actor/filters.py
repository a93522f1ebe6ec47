"""Template filters of our own."""

import ast
import hashlib
import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import yaml

from wishbone.actor.values import MISSING


def to_datetime(value: Any) -> datetime:
    """Take epoch seconds, ISO 8601 or a datetime; one without a zone is in UTC."""
    if isinstance(value, int | float):
        return datetime.fromtimestamp(value, UTC)
    moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def from_json(text: Any, otherwise: Any = MISSING) -> Any:
    try:
        return json.loads(text if isinstance(text, bytes) else str(text))
    except ValueError:
        if otherwise is MISSING:
            raise
        return otherwise


class _WithoutAliases(yaml.SafeLoader):
    """A few aliases can stand for billions of values."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise ValueError("YAML from an event cannot use aliases")
        return super().compose_node(parent, index)


def hashed(value: Any, algorithm: str = "sha256") -> str:
    return hashlib.new(algorithm, value if isinstance(value, bytes) else str(value).encode()).hexdigest()


FILTERS: dict[str, Callable[..., Any]] = {
    "datetime": to_datetime,
    "hash": hashed,
    "from_json": from_json,
    "to_json": lambda value: json.dumps(value, allow_nan=False),
    "from_yaml": lambda text: yaml.load(str(text), _WithoutAliases),
    "to_yaml": yaml.safe_dump,
    "from_literal": lambda text: ast.literal_eval(str(text)),
}
