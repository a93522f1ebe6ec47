"""Values from the configuration that may hold templates."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2 import TemplateNotFound, TemplateSyntaxError, UndefinedError

from wishbone.actor.batch import Batch, Column
from wishbone.actor.envelope import NATIVE_FIELDS
from wishbone.actor.errors import ArgumentError, WishboneError
from wishbone.actor.event import Event
from wishbone.actor.values import MISSING, copy_value

if TYPE_CHECKING:
    from wishbone.actor.compiler import Compiled, Sandbox

Each = Callable[..., Iterator[Any]]

Escape = Callable[[Any], str]

_FAIL = object()


def is_template(value: object) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def is_one_value(text: str) -> bool:
    """Say whether a text is a single `{{ }}`, with nothing around it."""
    return text.count("{{") == 1 and text.startswith("{{") and text.endswith("}}")


def verbatim(text: str) -> str:
    """Return a value that renders as this text."""
    return f"{{{{ {text!r} }}}}" if is_template(text) else text


def holds_template(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(holds_template, value.values()))
    if isinstance(value, list):
        return any(map(holds_template, value))
    return is_template(value)


class Template:
    """A compiled value: text, or a structure whose texts are rendered in place."""

    def __init__(self, source: Any, each: Each | None = None, fields: tuple[str, ...] = ()) -> None:
        self.source = source
        self.fields = fields
        self.is_constant = each is None
        self.each = each or partial(map, lambda _: source)

    def render(self, event: Event | None = None) -> Any:
        columns = [_defined(name, [MISSING if event is None else event.peek(name)]) for name in self.fields]
        return copy_value(next(self.each(*columns or [[None]])))

    def render_batch(self, batch: Batch, *, if_absent: Any = _FAIL) -> Column:
        """Render for each event. A failed render fails that event.

        With `if_absent`, a template that names an absent field gives that value instead.
        """
        if self.is_constant:
            return [self.source] * len(batch)
        columns = [
            batch.field(name) if name in NATIVE_FIELDS else _defined(name, batch.field(name)) for name in self.fields
        ]
        excuses = {} if if_absent is _FAIL else {UndefinedError: if_absent}
        return batch.collect(self.each, columns or [batch.rows], excuses)


def _defined(name: str, column: Column) -> Column:
    from wishbone.actor.compiler import Absent

    return [Absent(f"the field {name!r} is absent") if value is MISSING else value for value in column]


class Templates:
    """Compiles templates that share one set of template functions."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]], folder: str) -> None:
        self._functions = functions
        self._folder = folder
        self._compiled: dict[tuple[str, bool, Escape | None], Compiled] = {}

    @cached_property
    def _sandbox(self) -> "Sandbox":
        from wishbone.actor.compiler import Sandbox

        return Sandbox(self._functions, self._folder)

    def compile(self, source: Any, *keys: str | int, as_text: bool = False, escape: Escape | None = None) -> Template:
        """Compile a value. `keys` say where it stands among the arguments, for errors."""
        if not holds_template(source):
            return Template(source)
        if isinstance(source, str):
            return Template(source, *self._compile_text(source, keys, as_text, escape))
        places = source.items() if isinstance(source, dict) else enumerate(source)
        parts = {key: self.compile(item, *keys, key, as_text=as_text, escape=escape) for key, item in places}
        fields = tuple({field: None for part in parts.values() for field in part.fields})
        calls = [(key, part.each, [*map(fields.index, part.fields)] or [0]) for key, part in parts.items()]

        def render(*values: Any) -> Any:
            rendered = {key: next(each(*[[values[at]] for at in wanted])) for key, each, wanted in calls}
            return rendered if isinstance(source, dict) else list(rendered.values())

        return Template(source, partial(map, render), fields)

    def file(self, path: str) -> jinja2.Template:
        try:
            return self._sandbox.get_template(os.path.abspath(path))
        except TemplateNotFound:
            raise WishboneError(f"there is no template file {path}") from None
        except TemplateSyntaxError as error:
            raise WishboneError(f"{path}:{error.lineno}: bad template: {error.message}") from None

    def _compile_text(
        self, source: str, keys: tuple[str | int, ...], as_text: bool, escape: Escape | None
    ) -> "Compiled":
        if (source, as_text, escape) not in self._compiled:
            try:
                self._compiled[source, as_text, escape] = self._sandbox.compile_function(source, as_text, escape)
            except TemplateNotFound as error:
                raise ArgumentError(f"there is no template file {error.name}", *keys) from error
            except (TemplateSyntaxError, WishboneError, RecursionError, SyntaxError) as error:
                raise ArgumentError(f"bad template: {getattr(error, 'message', error)}", *keys) from error
        return self._compiled[source, as_text, escape]
