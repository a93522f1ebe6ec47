"""Reads a YAML file into plain data, and remembers the line of every key."""

import re
from typing import Any, ClassVar, NamedTuple

import yaml

from wishbone.actor.paths import Keys
from wishbone.config.problems import ConfigError, Place, Problem

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
# Aliases count each time they are used, since a few of them can stand for billions of values.
MAX_VALUES = 1_000_000

_TAG = "tag:yaml.org,2002:"
_QUOTE_HINT = "put quotes around a template that starts a value"


class Document(NamedTuple):
    value: Any
    root: Place
    # Mistakes that did not stop the reading.
    problems: list[Problem]


class _Loader(yaml.CSafeLoader):
    """Unlike in YAML 1.1, `NO`, `on`, `22:30`, `0755` and dates stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


# What an unquoted value means, by tag.
PLAIN_TYPES = {
    _TAG + kind: re.compile(f"(?:{pattern})$")
    for kind, pattern in {
        "bool": "true|True|TRUE|false|False|FALSE",
        "null": "~|null|Null|NULL|",
        "int": "[-+]?(0|[1-9][0-9]*(_[0-9]+)*)|0x[0-9a-fA-F]{1,999}",
        "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
        "merge": "<<",
    }.items()
}
for _tag, _pattern in PLAIN_TYPES.items():
    _Loader.add_implicit_resolver(_tag, _pattern, None)


def read_document(path: str) -> Document:
    """Read a file, or raise ConfigError."""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError([Problem(Place(keys=(path,)), f"cannot read the file: {error.strerror}")]) from None
    return _Reader(path, content).read()


class _Reader:
    def __init__(self, path: str, content: bytes) -> None:
        self._content = content
        self._root = Place(path, {})
        self._loader = _Loader(content)
        self._problems: list[Problem] = []
        self._values = 0

    def read(self) -> Document:
        if len(self._content) > MAX_BYTES:
            raise ConfigError([self._problem(0, f"the file is larger than the limit of {MAX_BYTES:,} bytes")])
        try:
            self._check_depth()
            node = self._loader.get_single_node()
            value = None if node is None else self._value(node, (), 0)
        except yaml.MarkedYAMLError as error:
            raise ConfigError([self._syntax_problem(error)]) from None
        except yaml.reader.ReaderError as error:
            line = self._content.count(b"\n", 0, error.position)
            raise ConfigError([self._problem(line, f"the file is not UTF-8 text: {error.reason}")]) from None
        return Document(value, self._root, self._problems)

    def _check_depth(self) -> None:
        """Check before composing, where deep nesting would overflow the C stack."""
        depth = 0
        for event in yaml.parse(self._content, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._error(event, f"nested deeper than the limit of {MAX_DEPTH} levels")

    def _value(self, node: yaml.Node, keys: Keys, depth: int) -> Any:
        """A merge adds to the depth, though not to the keys."""
        self._root.lines.setdefault(keys, node.start_mark.line + 1)
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise self._error(node, f"with its aliases, the file passes {MAX_DEPTH} levels or {MAX_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode) and node.tag == _TAG + "seq":
            return [self._value(item, (*keys, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode) and node.tag == _TAG + "map":
            return self._mapping(node, keys, depth + 1)
        if not isinstance(node, yaml.ScalarNode):
            raise self._error(node, f"the tag {node.tag} is not allowed")
        try:
            return self._loader.construct_object(node, deep=True)
        except (ValueError, LookupError, AttributeError):
            raise self._error(node, f"this is not a valid {node.tag.removeprefix(_TAG)}") from None

    def _mapping(self, node: yaml.Node, keys: Keys, depth: int) -> dict[Any, Any]:
        mapping: dict[Any, Any] = {}
        merged: list[dict[Any, Any]] = []
        # A mapping's own keys go first, so that their lines win over those of merged ones.
        for key_node, value_node in sorted(node.value, key=lambda pair: pair[0].tag == _TAG + "merge"):
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error(key_node, f"a key must be plain text; {_QUOTE_HINT}")
            if key_node.tag == _TAG + "merge":
                for source in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                    if not isinstance(source, yaml.MappingNode):
                        raise self._error(source, "<< merges only other mappings")
                    merged.append(self._value(source, keys, depth))
                continue
            # `null` is the name of an output, and so a likely name for its module.
            key = key_node.value if key_node.tag == _TAG + "null" else self._value(key_node, keys, depth)
            if key in mapping:
                first = self._root.lines[*keys, key]
                self._problems.append(
                    self._problem(key_node.start_mark.line, f"{key!r} is already set on line {first}")
                )
                continue
            self._root.lines.setdefault((*keys, key), key_node.start_mark.line + 1)
            mapping[key] = self._value(value_node, (*keys, key), depth)
        return {key: value for part in (*reversed(merged), mapping) for key, value in part.items()}

    def _syntax_problem(self, error: yaml.MarkedYAMLError) -> Problem:
        line = error.problem_mark.line if error.problem_mark else 0
        text = b"".join(self._content.splitlines()[line : line + 1])[:500]
        message = " ".join(filter(None, (error.problem, error.context)))
        if b"\t" in text[: len(text) - len(text.lstrip())]:
            message = "indent with spaces, not tabs"
        elif text.startswith(b"```"):
            message = "remove the ``` lines, which belong to Markdown"
        elif "\xa0".encode() in b"".join(self._content.splitlines()[max(line - 1, 0) : line + 1]):
            message += "; this line or the one above holds a no-break space"
        elif re.search(rb"[:\[,-]\s*\{[{%]", text):
            message += f"; {_QUOTE_HINT}"
        elif re.search(rb"[\[{].*\$\{", text):
            message += "; inside [ ] or { }, put quotes around a value that holds ${NAME}"
        return self._problem(line, message)

    def _problem(self, line_index: int, message: str) -> Problem:
        return Problem(Place(self._root.file, {(): line_index + 1}), message)

    def _error(self, culprit: Any, message: str) -> ConfigError:
        return ConfigError([self._problem(culprit.start_mark.line, message)])
