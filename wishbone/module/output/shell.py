"""Puts event values into shell text as data.

A value never appears in the text. It is passed in an environment variable, and the text gets a
reference to that, quoted as its place needs. The shell does not parse what a variable holds.
"""

import re
from typing import Any

from wishbone.actor.errors import Undeliverable
from wishbone.protocol.plain import PlainEncoder

_TOKEN = re.compile(r"""\\.|\$\(|[()'"`]""", re.DOTALL)
_ENCODER = PlainEncoder()


def as_word(value: Any) -> str:
    """Return a value as a command gets it: text as it is, and a structure as JSON."""
    word = (
        _ENCODER.encode(value).decode(errors="surrogateescape")
        if isinstance(value, dict | list | bytes)
        else str(value)
    )
    if "\0" in word:
        raise Undeliverable("a value for a command cannot hold a NUL")
    return word


def marked(value: Any) -> str:
    """Set a value apart in the rendered text, between NULs."""
    return f"\0{as_word(value)}\0"


def script_and_variables(rendered: str) -> tuple[str, dict[str, str]]:
    script, variables, nesting = [], {}, [""]
    for index, part in enumerate(rendered.split("\0")):
        if index % 2:
            variables[name := f"WISHBONE_VALUE_{index // 2 + 1}"] = part
            script.append({"'": "'\"${%s}\"'", '"': "${%s}"}.get(nesting[-1], '"${%s}"') % name)
        else:
            script.append(part)
            _follow_quotes(part, nesting)
    return "".join(script), variables


def _follow_quotes(text: str, nesting: list[str]) -> None:
    position = 0
    while True:
        if nesting[-1] == "'":
            if not (position := text.find("'", position) + 1):
                return
            nesting.pop()
        if not (found := _TOKEN.search(text, position)):
            return
        token, position, inside = found[0], found.end(), nesting[-1]
        if token == inside or (token == ")" and inside in ("$(", "(")):
            nesting.append(token) if token in ("$(", "(") else nesting.pop()
        elif token in ("$(", "`") or (token in ("'", '"', "(") and inside != '"'):
            nesting.append(token)
