"""Rewrites the Python expressions in Octopus's JSONPath filters for python-jsonpath.

Python works from left to right, and the first absent field or type error that it meets makes the whole
test false. JSONPath has no errors, so each part gets one condition for being true, and one for being false.
"""

import ast
import json
import re
from functools import reduce
from typing import NamedTuple

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_FIELD = rf"@(?:\.\w+|\[(?:-?\d+|{_STRING})\])*"
_TOKEN = re.compile(rf"{_STRING}|(?P<field>{_FIELD})|&&|\|\||!(?!=)|\b(?:true|false|null)\b|[()]")
_IN_PYTHON = {"&&": " and ", "||": " or ", "!": " not ", "true": "True", "false": "False", "null": "None"}
# An order, and its opposite. Between values of different types, neither holds.
_ORDERS = {ast.Lt: ("<", ">="), ast.LtE: ("<=", ">"), ast.Gt: (">", "<="), ast.GtE: (">=", "<")}


class _Test(NamedTuple):
    holds: str
    fails: str

    def negated(self) -> "_Test":
        return _Test(self.fails, self.holds)

    def both(self, other: "_Test") -> "_Test":
        return _Test(f"{self.holds} && {other.holds}", f"({self.fails} || {self.holds} && {other.fails})")

    def either(self, other: "_Test") -> "_Test":
        return self.negated().both(other.negated()).negated()


def rewritten(path: str) -> str:
    """What is not of Octopus's dialect stays as it is, for the library to take or refuse."""
    start = path.find("?(") + 1
    depth = 0
    for token in _TOKEN.finditer(path, start) if start else ():
        depth += (token[0] == "(") - (token[0] == ")")
        if not depth:
            try:
                tree = ast.parse(_TOKEN.sub(_as_python, path[start : token.end()]), mode="eval")
                return f"{path[:start]}({_test(tree.body).holds}){rewritten(path[token.end() :])}"
            except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
                break
    return path


def _as_python(token: re.Match[str]) -> str:
    return f" field({token[0]!r})" if token["field"] else _IN_PYTHON.get(token[0], token[0])


def _test(node: ast.expr) -> _Test:
    match node:
        case ast.BoolOp(op=operator, values=values):
            join = _Test.both if isinstance(operator, ast.And) else _Test.either
            # From the right, no part is repeated more than once.
            return reduce(lambda rest, part: join(part, rest), map(_test, reversed(values)))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _test(operand).negated()
        case ast.Compare(left=left, ops=operators, comparators=others):
            return reduce(_Test.both, map(_comparison, [left, *others], operators, others))
    return _Test(_operand(node), f"!{_operand(node)}")


def _comparison(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> _Test:
    one, other = _operand(left), _operand(right)
    if order := _ORDERS.get(type(operator)):
        return _Test(*(f"{one} {sign} {other}" for sign in order))
    sides = [side for side, node in ((one, left), (other, right)) if isinstance(node, ast.Call)]
    exist = "".join(f"{side} && " if side.startswith("@") else f"{side} >= 0 && " for side in sides)
    if isinstance(operator, ast.In | ast.NotIn):
        test = _Test(f"{one} in {other}", f"{exist}!({one} in {other})")
    else:
        # To the library, two absent fields are equal.
        test = _Test(f"{exist * (len(sides) - 1)}{one} == {other}", f"{exist}{one} != {other}")
    return test.negated() if isinstance(operator, ast.NotIn | ast.NotEq | ast.IsNot) else test


def _operand(node: ast.expr) -> str:
    match node:
        case ast.Call(func=ast.Name(id="field"), args=[ast.Constant(value=str(field))]):
            return field
        case ast.Call(func=ast.Name(id="len" | "length"), args=[argument]):
            return f"length({_operand(argument)})"
    return json.dumps(ast.literal_eval(node), ensure_ascii=False)
