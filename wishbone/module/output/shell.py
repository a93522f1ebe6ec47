"""Puts event values into shell text as data.

A value never appears in the text. It is passed in an environment variable, and the text gets a
reference to that, quoted as its place needs. The shell does not parse what a variable holds.
"""

import re
from functools import lru_cache
from typing import Any

from wishbone.actor.errors import Undeliverable
from wishbone.protocol.plain import PlainEncoder

# While the text is read, a NUL stands for each value.
_EXPANSIONS = r"\0|\\[^\0]|\$\(\(?|`"
_CODE_TOKEN = re.compile(
    rf"""{_EXPANSIONS}|[()'"\n]|(?<![^\s;&|(`])(?<!\\[ ])\#|\b(?:case|esac)(?![^\s;&|)`<>])|<<<"""
    r"""|<<(?P<dash>-?)[ \t]*(?P<word>(?:'[^'\0]*'|"[^"\0]*"|\\[^\0]|[^\s;&|()<>'"`\0])+)"""
)
# By what the text is inside of: what counts there, and how a variable is referred to.
_QUOTED = {
    "'": (re.compile("[\0']"), "'\"${\0}\"'"),
    '"': (re.compile(f'{_EXPANSIONS}|"'), "${\0}"),
    "<<": (re.compile(_EXPANSIONS), "${\0}"),
}
_UNQUOTED = _CODE_TOKEN, '"${\0}"'
_BEFORE_COMMAND = re.compile(r"(?:\A|[\n;&|()`{!]|\b(?:if|then|elif|else|while|until|do))[ \t]*\Z")
_OWN_DELIMITER = "WISHBONE_END_OF_TEXT"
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
    parts = rendered.split("\0")
    variables = {f"WISHBONE_VALUE_{number}": value for number, value in enumerate(parts[1::2], 1)}
    pieces = _with_references("\0".join(parts[::2])).split("\0")
    return "".join(piece + name for piece, name in zip(pieces, [*variables, ""], strict=True)), variables


@lru_cache(maxsize=256)
def _with_references(text: str, outermost: str = "") -> str:
    """Put around each NUL what makes it a reference, in its place, once a name stands there."""
    script: list[str] = []
    nesting, position = [outermost], 0
    # The operators whose here-documents start on the next line, with their places in `script`.
    announced: list[tuple[int, re.Match[str]]] = []
    while True:
        tokens, reference = _QUOTED.get(nesting[-1], _UNQUOTED)
        if not (found := tokens.search(text, position)):
            return "".join(script) + text[position:]
        token = found[0]
        if token == "#":
            token = re.split("[\n`]" if "`" in nesting else "\n", text[found.start() :], maxsplit=1)[0]
        script += text[position : found.start()], reference if token == "\0" else token
        position = found.start() + len(token)
        if found.lastgroup == "word" and "$((" not in nesting:
            announced.append((len(script) - 1, found))
        elif token == "\n":
            for place, operator in announced:
                script[place], document, position = _here_document(operator, position)
                script.append(document)
            announced.clear()
        elif token not in ("case", "esac") or _BEFORE_COMMAND.search(text, 0, found.start()):
            _follow_nesting(token, nesting)


def _follow_nesting(token: str, nesting: list[str]) -> None:
    """In a `case`, the parenthesis after a pattern closes nothing."""
    closing = {"'": "'", '"': '"', "`": "`", "(": ")", "$(": ")", "$((": ")", "case": "esac"}
    if token == closing.get(nesting[-1]):
        nesting.pop()
    elif token in closing:
        nesting += [token, "("] if token == "$((" else [token]


def _here_document(operator: re.Match[str], start: int) -> tuple[str, str, int]:
    """Return the operator and the document as the shell is to get them, and where the text goes on."""
    text, dash = operator.string, operator["dash"]
    delimiter = re.sub(r"""\\(.)|['"]""", r"\1", operator["word"])
    indent = "\t*" if dash else ""
    last_line = re.compile(rf"^{indent}{re.escape(delimiter)}$|\Z", re.MULTILINE).search(text, start)
    assert last_line
    body, end = text[start : last_line.start()], min(last_line.end() + 1, len(text))
    if delimiter == operator["word"]:
        return operator[0], _with_references(body, "<<") + text[last_line.start() : end], end
    if "\0" not in body:
        return operator[0], text[start:end], end
    # With a quoted delimiter nothing is expanded, so it gives way to a bare one, and the rest is escaped.
    body = re.sub(r"[\\$`]", r"\\\g<0>", body.removesuffix("\n"))
    return f"<<{dash}{_OWN_DELIMITER}", f"{_with_references(body, '<<')}\n{_OWN_DELIMITER}\n", end
