"""Rewrites the Python expressions in Octopus's JSONPath filters for python-jsonpath."""

import re

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_FIELD = rf"@(?:\.\w+|\[(?:-?\d+|{_STRING})\])*"
_TOKEN = re.compile(
    rf"(?P<member>(?P<item>{_FIELD}|{_STRING})\s+(?P<negated>not\s+)?in\s*(?:[(\[](?P<items>(?:{_STRING}|[^()\[\]\"'])*)[)\]]|(?P<within>{_FIELD})))"
    rf"|(?P<string>{_STRING})|(?P<field>{_FIELD})|\bis\s+not\b|\bis\b|\blen(?=\s*\()|[()]"
)
_OPERAND = rf"(?:len\s*\(\s*{_FIELD}\s*\)|{_FIELD}|{_STRING}|[-+\w.]+)"
# Python's `not` takes a whole comparison; the library's takes one operand.
_NEGATION = re.compile(rf"{_STRING}|(?<![\w.])not\s+({_OPERAND}\s*(?:[<>=!]=|[<>])\s*{_OPERAND})")
_WORDS = {"is": "==", "is not": "!=", "len": "length"}


def rewritten(path: str) -> str:
    """In Octopus a test that names an absent field is false as a whole, so each test first asks for its fields."""
    start = path.find("?(")
    if start < 0:
        return path
    fields, depth, end = [], 0, None
    for token in _TOKEN.finditer(path, start):
        depth += (token[0] == "(") - (token[0] == ")")
        fields += [field for field in (token["field"], token["item"], token["within"]) if field and field[0] == "@"]
        if not depth:
            end = token.end()
            break
    if end is None:
        return path
    test = _TOKEN.sub(_replacement, path[start + 1 : end])
    test = _NEGATION.sub(lambda found: f"!({found[1]})" if found[1] else found[0], test)
    asks = "".join(f"{field} && " for field in dict.fromkeys(fields) if field != "@")
    return f"{path[:start]}?({asks}{test}){rewritten(path[end:])}"


def _replacement(token: re.Match[str]) -> str:
    if token["member"]:
        container = token["within"] or f"[{token['items'].strip().removesuffix(',')}]"
        return f"{'!' if token['negated'] else ''}({token['item']} in {container})"
    return _WORDS.get(" ".join(token[0].split()), token[0])
