"""Compiles a Jinja template into a plain function of the event fields that it names.

`Template.render` builds a context for each call, which costs microseconds. Here Jinja's
own code generator compiles the template as the body of a macro, and we call the bare
function. A template that is one expression yields that expression's value, from a loop
over whole columns, which saves even the call.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from jinja2 import (
    ChainableUndefined,
    FileSystemLoader,
    StrictUndefined,
    Undefined,
    meta,
    nodes,
    pass_context,
    select_autoescape,
)
from jinja2.compiler import CodeGenerator, Frame, MacroRef
from jinja2.filters import do_indent, sync_do_map
from jinja2.idtracking import VAR_LOAD_PARAMETER
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from wishbone.actor.envelope import NATIVE_FIELDS
from wishbone.actor.errors import WishboneError, unknown
from wishbone.actor.filters import FILTERS
from wishbone.actor.values import ATOMS, MISSING

_MACRO = "render_"
_INCLUDING = nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends, nodes.Block
_PLAIN = ATOMS | {dict, list}
_FORMAT_METHODS = ("format", "format_map")


class Compiled(NamedTuple):
    # Takes a column for each field, or if there are none one column to count by.
    each: Callable[..., Iterator[Any]]
    fields: tuple[str, ...]


class Absent(ChainableUndefined, StrictUndefined):
    """A missing field: an error wherever it is used, except in `is defined` and `default`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


@lru_cache(maxsize=4096)
def absent(name: str) -> Absent:
    return Absent(f"the field {name!r} is absent")


class _Generator(CodeGenerator):
    _read_ahead: Mapping[tuple[str, str], str] = {}

    def macro_def(self, macro_ref: MacroRef, frame: Frame) -> None:
        if getattr(macro_ref.node, "name", None) == _MACRO:
            self.write("macro")
        else:
            super().macro_def(macro_ref, frame)

    def visit_ExprStmt(self, node: nodes.ExprStmt, frame: Frame) -> None:
        names = [name for name, (kind, _) in frame.symbols.loads.items() if kind == VAR_LOAD_PARAMETER]
        columns = names[0] if len(names) == 1 else f"zip({', '.join(names)})"
        self.writeline(f"for {', '.join(names)} in {columns}:", node)
        self.indent()
        # A rule tends to test one field several times; such a field is read once.
        reads = Counter(
            (one.node.name, one.attr) for one in node.find_all(nodes.Getattr) if isinstance(one.node, nodes.Name)
        )
        self._read_ahead = {read: self.temporary_identifier() for read, times in reads.items() if times > 1}
        for (name, key), value in self._read_ahead.items():
            owner = frame.symbols.ref(name)
            self.writeline(f"{value} = {owner}.get({key!r}) if type({owner}) is dict else None")
        self.writeline("yield ")
        self.visit(node.node, frame)
        self.outdent()

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        self._look_up(node.node, node.attr, frame)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if isinstance(node.arg, nodes.Const) and isinstance(node.arg.value, str):
            self._look_up(node.node, node.arg.value, frame)
        else:
            super().visit_Getitem(node, frame)

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        if not isinstance(node.node, nodes.Getattr) or forward_caller:
            super().visit_Call(node, frame, forward_caller=forward_caller)
            return
        self.write("environment.call_method(context, ")
        self.visit(node.node.node, frame)
        self.write(f", {node.node.attr!r}")
        self.signature(node, frame)
        self.write(")")

    def _look_up(self, owner: nodes.Expr, key: str, frame: Frame) -> None:
        """Read a key of a plain dict directly; that needs no sandbox."""
        if isinstance(owner, nodes.Name) and (value := self._read_ahead.get((owner.name, key))):
            holder = frame.symbols.ref(owner.name)
            self.write(f"({value} if {value} is not None")
        else:
            holder = self.temporary_identifier()
            self.write(f"({holder}[{key!r}] if type({holder} := ")
            self.visit(owner, frame)
            self.write(f") is dict and {key!r} in {holder}")
        self.write(f" else environment.look_up({holder}, {key!r}))")


class Sandbox(ImmutableSandboxedEnvironment):
    code_generator_class = _Generator

    def __init__(self, functions: Mapping[str, Callable[..., Any]], folder: str) -> None:
        super().__init__(
            undefined=Absent,
            trim_blocks=True,
            optimized=False,
            loader=FileSystemLoader([folder, "/"], encoding="utf-8-sig"),
            autoescape=select_autoescape(default_for_string=False),
        )
        self.globals.update(functions)
        # The wrappers only ask whether we render asynchronously.
        self.filters |= {
            name: one.__wrapped__ for name, one in self.filters.items() if hasattr(one, "jinja_async_variant")
        }
        self.filters.update(FILTERS, as_data=_as_data, as_field=_as_field, map=_map)
        # Jinja's own appends to a list that it is given.
        self.filters["indent"] = lambda text, *args, **kwargs: do_indent(str(text), *args, **kwargs)

    def look_up(self, owner: Any, key: str) -> Any:
        """Read a field. Unlike in plain Jinja, `data.items` never means the dict's method."""
        if type(owner) is dict:
            if key in owner:
                return owner[key]
        elif type(owner) is Absent:
            return owner
        elif owner is not MISSING:
            value = self.getitem(owner, key)
            if isinstance(value, Undefined) or not callable(value):
                return value
        return absent(key)

    def call_method(self, context: Context, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if type(owner) is str and name[0] != "_" and name not in _FORMAT_METHODS:
            return getattr(owner, name)(*args, **kwargs)
        if type(owner) is dict and name == "get":
            return owner.get(*args, **kwargs)
        return self.call(context, self.getattr(owner, name), *args, **kwargs)

    def compile_function(self, source: str, as_text: bool, escape: Callable[[Any], str] | None) -> Compiled:
        tree = self.parse(source)
        fields = self._prepare(tree)
        if any(map(tree.find, _INCLUDING)):
            if escape:
                raise WishboneError("this argument cannot include other files")
            return self._compile_including(tree, fields)
        if escape:
            self._escape_outputs(tree, escape)
        match tree.body:
            case [nodes.Output(nodes=[expression])] if not as_text and not isinstance(expression, nodes.TemplateData):
                return Compiled(self._function([nodes.ExprStmt(_finished(expression))], fields), fields)
        return Compiled(partial(map, self._function(tree.body, fields)), fields)

    def compile_file(self, path: str) -> Compiled | None:
        """Return None if the file draws on others."""
        assert self.loader and callable(self.autoescape)
        tree = self.parse(self.loader.get_source(self, path)[0])
        if any(map(tree.find, _INCLUDING)):
            return None
        fields = self._prepare(tree)
        escaping = nodes.ScopedEvalContextModifier([nodes.Keyword("autoescape", nodes.Const(True))], tree.body)
        body: list[nodes.Node] = [nodes.Scope([escaping])] if self.autoescape(path) else tree.body
        return Compiled(partial(map, self._function(body, fields)), fields)

    def _prepare(self, tree: nodes.Template) -> tuple[str, ...]:
        """Return the fields that it names."""
        fields = tuple(sorted(meta.find_undeclared_variables(tree)))
        self._check(tree, fields)
        for condition in tree.find_all(nodes.CondExpr):
            condition.expr2 = condition.expr2 or nodes.Const("")
        return fields

    def _escape_outputs(self, tree: nodes.Template, escape: Callable[[Any], str]) -> None:
        """Escape each `{{ }}` that names anything but a function, unless it ends in `safe`."""
        name = f"escape_{id(escape)}"
        self.filters[name] = escape
        for output in tree.find_all(nodes.Output):
            for position, child in enumerate(output.nodes):
                names = [child] if isinstance(child, nodes.Name) else child.find_all(nodes.Name)
                is_exempt = isinstance(child, nodes.Filter) and child.name in ("safe", *getattr(escape, "done_by", ()))
                if not is_exempt and any(node.name not in self.globals for node in names):
                    output.nodes[position] = nodes.Filter(child, name, [], [], None, None)

    def _function(self, body: list[nodes.Node], fields: tuple[str, ...]) -> Any:
        macro = nodes.Macro(_MACRO, [nodes.Name(field, "param") for field in fields or ["count_"]], [], body)
        module = nodes.Template([macro]).set_lineno(1).set_environment(self)
        assert isinstance(module, nodes.Template)
        return getattr(self.from_string(module).module, _MACRO)

    def _check(self, tree: nodes.Template, fields: tuple[str, ...]) -> None:
        """Refuse now what Jinja would only notice while rendering."""
        for call in tree.find_all(nodes.Call):
            if isinstance(call.node, nodes.Name) and call.node.name in fields:
                raise WishboneError(unknown("template function", call.node.name, self.globals))
        for kind, node_type, known in ("filter", nodes.Filter, self.filters), ("test", nodes.Test, self.tests):
            for node in tree.find_all(node_type):
                if node.name not in known:
                    raise WishboneError(unknown(kind, node.name, known))

    def _compile_including(self, tree: nodes.Template, fields: tuple[str, ...]) -> Compiled:
        """Other files may name any field, so they get Jinja's ordinary, slower context."""
        for name in meta.find_referenced_templates(tree):
            if name is None:
                raise WishboneError("the name of an included file cannot come from the event")
            self.get_template(name)
        names, template = tuple({**NATIVE_FIELDS, **dict.fromkeys(fields)}), self.from_string(tree)
        return Compiled(partial(map, lambda *values: template.render(dict(zip(names, values, strict=True)))), names)


@pass_context
def _map(context: Context, items: Any, *args: Any, **kwargs: Any) -> Iterable[Any]:
    """As Jinja's, but read one key of plain dicts directly."""
    if (
        not args
        and kwargs.keys() == {"attribute"}
        and type(items) is list
        and str(key := kwargs["attribute"]).isidentifier()
    ):
        look_up = context.environment.getitem
        return [item[key] if type(item) is dict and key in item else look_up(item, key) for item in items]
    return sync_do_map(context, items, *args, **kwargs)


def _finished(expression: nodes.Expr) -> nodes.Expr:
    """Make sure that an expression yields data. Constants, the common outcome of a rule, do."""
    if isinstance(expression, nodes.CondExpr):
        assert expression.expr2
        return nodes.CondExpr(expression.test, _finished(expression.expr1), _finished(expression.expr2))
    if isinstance(expression, nodes.Const | nodes.Compare | nodes.Not):
        return expression
    return nodes.Filter(expression, "as_field" if _is_field(expression) else "as_data", [], [], None, None)


def _is_field(expression: nodes.Node) -> bool:
    """Say whether a mapping or list that an expression gives holds nothing of Jinja's."""
    match expression:
        case nodes.Getattr(node=owner) | nodes.Getitem(node=owner):
            return _is_field(owner)
        case nodes.Filter(name="from_json" | "default" | "d" as name, node=owner, args=others, kwargs=[]) if owner:
            return all(map(_is_field, others)) and (name == "from_json" or _is_field(owner))
    return isinstance(expression, nodes.Name | nodes.Const)


def _as_field(value: Any) -> Any:
    return value if type(value) in _PLAIN else _as_data(value)


def _as_data(value: Any) -> Any:
    """Turn Jinja's lazy and marked values into plain ones, and raise on absent fields."""
    if type(value) in ATOMS:
        return value
    if type(value) is list:
        return list(map(_as_data, value))
    if isinstance(value, str | Undefined):
        return str(value)
    if isinstance(value, dict | Mapping):
        return {key: _as_data(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray):
        return [_as_data(item) for item in value]
    if callable(value):
        name = getattr(value.func if isinstance(value, partial) else value, "__name__", "a function")
        raise WishboneError(f"{name} must be called, with ()")
    return value
