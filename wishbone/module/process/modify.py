import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.envelope import check_target
from wishbone.actor.errors import ArgumentError, FieldError, WishboneError, unknown
from wishbone.actor.module import ProcessModule
from wishbone.actor.paths import parse_path
from wishbone.actor.template import Template
from wishbone.function import edits

_EDITS: dict[str, Callable[..., Batch]] = {
    "set": edits.set_value,
    "copy": edits.copy,
    "delete": edits.delete,
    "add_item": edits.add_item,
    "del_item": edits.del_item,
    "lowercase": edits.lowercase,
    "uppercase": edits.uppercase,
    "extract": edits.extract,
    "replace": edits.replace,
    "join": edits.join,
    "merge": edits.merge,
    "template": edits.template,
    "time": edits.time,
}


class Modify(ProcessModule):
    """Change events with a list of small expressions.

    Each is `name: [operands]`, and they run in order. If one fails, the event fails as it
    entered. Capitals below are field paths. A value, fallback, item, replacement or separator
    may be a template, rendered for each event.

    | Expression | Effect |
    |---|---|
    | `set: [value, KEY]` | Stores the value, creating absent parents. |
    | `copy: [FROM, TO, fallback]` | Copies a field, or stores the fallback if it is absent. |
    | `delete: [KEY]` | Removes the field, if it is there. |
    | `add_item: [item, LIST]` | Appends the item. |
    | `del_item: [item, LIST]` | Removes the first equal item. |
    | `lowercase: [KEY]`, `uppercase: [KEY]` | Changes the case of a text. |
    | `extract: [TO, regex, FROM]` | Stores the named groups of a match at the start of FROM. |
    | `replace: [regex, replacement, KEY]` | Replaces each match. A replacement that is no template may hold `\\1`. |
    | `join: [LIST, separator, TO]` | Joins a list of texts. |
    | `merge: [A, B, TO]` | Stores A followed by B: two lists or two texts. |
    | `template: [TO, format, FROM]` | Fills `{name}` placeholders from the mapping at FROM. |
    | `time: [TO, format]` | Stores the event's timestamp in UTC, as in `YYYY-MM-DD HH:mm:ss ZZ`. |

    ```yaml
    module: process.modify
    arguments:
      expressions:
        - set: [prod, data.env]
        - uppercase: [data.host]
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        expressions: Annotated[PerEvent[list[dict[str, list[Any]]]], Doc("What to do, in order.")] = [],
    ) -> None:
        super().__init__(actor_config)
        self._steps = [self._compile(expression, "expressions", index) for index, expression in enumerate(expressions)]

    def consume_batch(self, batch: Batch) -> Batch:
        for edit, operands in self._steps:
            batch = edit(batch, *operands)
        self.outbox.send_batch(batch)
        return batch

    def _compile(self, expression: dict[str, list[Any]], *keys: str | int) -> tuple[Callable[..., Batch], list[Any]]:
        if len(expression) != 1:
            raise ArgumentError("write one expression in each list item", *keys)
        [(name, operands)] = expression.items()
        if name not in _EDITS:
            raise ArgumentError(unknown("expression", name, _EDITS), *keys)
        _, *parameters = inspect.signature(_EDITS[name]).parameters.values()
        wanted = [parameter for parameter in parameters if parameter.default is parameter.empty]
        if len(operands) != len(wanted):
            raise ArgumentError(f"{name} takes [{', '.join(parameter.name for parameter in wanted)}]", *keys)
        try:
            return _EDITS[name], [self._operand(p.annotation, value) for p, value in zip(wanted, operands, strict=True)]
        except (WishboneError, re.error) as error:
            raise ArgumentError(f"{name}: {error}", *keys) from None

    def _operand(self, kind: object, value: Any) -> Any:
        template = self.template(value)
        if kind is Template:
            return template
        if template.fields:
            raise FieldError(f"{value!r} cannot differ between events")
        text = template.render()
        if kind is edits.Source:
            parse_path(text)
        elif kind is edits.Target:
            check_target(parse_path(text))
        elif not isinstance(text, str):
            raise FieldError(f"expected text, got {text!r}")
        return re.compile(text) if kind == edits.Pattern else text
