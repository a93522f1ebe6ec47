"""Values from the configuration that may hold templates."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from itertools import repeat, tee
from operator import itemgetter
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import jinja2
from jinja2 import TemplateNotFound, TemplateSyntaxError, UndefinedError

from wishbone.actor.batch import Batch, Column
from wishbone.actor.errors import ArgumentError, WishboneError
from wishbone.actor.event import Event
from wishbone.actor.values import MISSING, copy_value

if TYPE_CHECKING:
    from wishbone.actor.compiler import Compiled, Sandbox

Each = Callable[..., Iterator[Any]]

Escape = Callable[[Any], str]

_FAIL = object()
# In a template, also a comment's start counts, a brace that the next piece may complete, and a last newline.
_RISKY_IN_PIECE = re.compile(r"\{[{%#]|\{$|\n$")


def is_template(value: object) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def is_one_value(text: str) -> bool:
    """Say whether a text is a single `{{ }}`, with nothing around it."""
    return text.count("{{") == 1 and text.startswith("{{") and text.endswith("}}")


def verbatim(text: str, *, is_piece: bool = False) -> str:
    """Return a value, or a piece to stand between templates, that renders as this text."""
    is_risky = _RISKY_IN_PIECE.search(text) if is_piece else is_template(text)
    return f"{{{{ {text!r} }}}}" if is_risky else text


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

    def render_batch(self, batch: Batch, *, if_absent: Any = _FAIL, also: tuple[type[Exception], ...] = ()) -> Column:
        """Render for each event. A failed render fails that event.

        With `if_absent`, a template that names an absent field gives that value instead; and so does
        one that raises an error in `also`.
        """
        if self.is_constant:
            return [self.source] * len(batch)
        if self.fields == ("data",):
            columns = [batch.payloads]
        else:
            columns = [_defined(name, batch.field(name)) for name in self.fields] or [batch.rows]
        return batch.collect(self.each, columns, () if if_absent is _FAIL else (UndefinedError, *also), if_absent)


def _defined(name: str, column: Column) -> Column:
    from wishbone.actor.compiler import absent

    return [absent(name) if value is MISSING else value for value in column]


def _structure(source: Any, parts: list[Template], build: Callable[..., Any]) -> Template:
    fields = tuple({field: None for part in parts for field in part.fields})
    wanted = [[] if part.is_constant else [*map(fields.index, part.fields)] or [0] for part in parts]

    def each(*columns: Column) -> Iterator[Any]:
        # All columns move together, so that they are still in step after an error.
        rows = iter(tee(zip(*columns, strict=True), sum(map(len, wanted))))
        rendered = [
            part.each(*[map(itemgetter(at), next(rows)) for at in places]) if places else repeat(part.source)
            for part, places in zip(parts, wanted, strict=True)
        ]
        return map(build, *rendered)

    return Template(source, each, fields)


class Templates:
    """Compiles templates that share one set of template functions."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]], folder: str) -> None:
        self._functions = functions
        self._folder = folder
        self._compiled: dict[tuple[str, bool, Escape | None], Compiled] = {}
        self._files: WeakKeyDictionary[jinja2.Template, Compiled | None] = WeakKeyDictionary()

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
        parts: list[Template] = []

        def display(value: Any, *place: str | int) -> str:
            """Return Python that builds a value of the rendered parts."""
            if not holds_template(value) or isinstance(value, str):
                parts.append(self.compile(value, *place, as_text=as_text, escape=escape))
                return f"part{len(parts) - 1}"
            if isinstance(value, list):
                return f"[{', '.join(display(item, *place, at) for at, item in enumerate(value))}]"
            parts.append(Template(list(value)))
            names = f"part{len(parts) - 1}"
            items = (f"{names}[{at}]: {display(item, *place, key)}" for at, (key, item) in enumerate(value.items()))
            return f"{{{', '.join(items)}}}"

        built = display(source, *keys)
        return _structure(source, parts, eval(f"lambda {', '.join(f'part{at}' for at in range(len(parts)))}: {built}"))

    def file(self, path: str) -> Callable[[Batch], Column]:
        """Return what renders a file as it is now."""
        path = os.path.abspath(path)
        try:
            loaded = self._sandbox.get_template(path)
            if loaded not in self._files:
                self._files[loaded] = self._sandbox.compile_file(path)
        except TemplateNotFound:
            raise WishboneError(f"there is no template file {path}") from None
        except TemplateSyntaxError as error:
            raise WishboneError(f"{path}:{error.lineno}: bad template: {error.message}") from None
        if compiled := self._files[loaded]:
            return Template(path, *compiled).render_batch
        return lambda batch: batch.compute(loaded.render, batch.get(None))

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
