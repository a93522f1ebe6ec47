"""Rewrites Octopus's usual JSONPath filter, `$.events[?(<Python>)]`, as an expression for a template.

Both work from left to right, and an absent field or a type error that is reached ends the test.
"""

import ast
import re
from itertools import pairwise

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_STEP = rf"\.(\w+)|\[(-?\d+|{_STRING})\]"
_TOKEN = re.compile(rf"{_STRING}|(?P<field>@(?:{_STEP})*)|&&|\|\||!(?!=)|\b(?:true|false|null)\b")
_IN_PYTHON = {"&&": " and ", "||": " or ", "!": " not ", "true": "True", "false": "False", "null": "None"}
_ORDERS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


def as_expression(path: str) -> str | None:
    """Return None for any other path, which is for the JSONPath library to take or refuse."""
    if not (found := re.fullmatch(r"""(?:\$?\.?events|\$\[["']events["']\])\[\?(\(.*\))\]""", path.strip(), re.DOTALL)):
        return None
    try:
        return _test(ast.parse(_TOKEN.sub(_as_python, found[1]), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _as_python(token: re.Match[str]) -> str:
    if not token["field"]:
        return _IN_PYTHON.get(token[0], token[0])
    keys = [name or ast.literal_eval(literal) for name, literal in re.findall(_STEP, token[0])]
    field = "".join(f".{key}" if str(key).isidentifier() and key.isascii() else f"[{key!r}]" for key in keys)
    return f" field({'data' + field!r})"


def _test(node: ast.expr) -> str:
    match node:
        case ast.BoolOp(op=operator, values=values):
            tests = (f"({_test(one)})" if isinstance(one, ast.BoolOp) else _test(one) for one in values)
            return (" and " if isinstance(operator, ast.And) else " or ").join(tests)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return f"not ({_test(operand)})"
        case ast.Compare(left=left, ops=operators, comparators=others):
            return " and ".join(map(_comparison, operators, pairwise([left, *others])))
        case ast.Call(func=ast.Name(id="field")):
            return f"{_operand(node)} is defined"
    raise ValueError("not a test")


def _comparison(operator: ast.cmpop, sides: tuple[ast.expr, ast.expr]) -> str:
    """Unlike in Python, `True` is no number."""
    one, other = map(_operand, sides)
    if isinstance(operator, ast.In | ast.NotIn):
        return f"{one} {'not ' * isinstance(operator, ast.NotIn)}in {other}"
    if sign := _ORDERS.get(type(operator)):
        numbers = (
            f"(none if {side} is boolean else {side})" if side.startswith("data") else side for side in (one, other)
        )
        return f" {sign} ".join(numbers)
    test = f"{one} == {other}"
    if {one, other} & {"0", "1", "0.0", "1.0", "True", "False"}:
        test += f" and ({one} is boolean) == ({other} is boolean)"
    return f"not ({test})" if isinstance(operator, ast.NotEq | ast.IsNot) else test


def _operand(node: ast.expr) -> str:
    match node:
        case ast.Call(func=ast.Name(id="field"), args=[ast.Constant(value=str(field))]) if field.startswith("data"):
            return field
        case ast.Call(func=ast.Name(id="len" | "length"), args=[argument]):
            return f"({_operand(argument)} | length)"
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return f"[{', '.join(map(_operand, items))}]"
    if not isinstance(value := ast.literal_eval(node), str | int | float | None):
        raise TypeError("not a plain value")
    return repr(value)
