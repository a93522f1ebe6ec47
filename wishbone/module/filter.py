import os
import re
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, FieldPath, PerEvent
from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Output
from wishbone.actor.values import MISSING
from wishbone.module.patterns import compile_patterns


class Filter(Module):
    """Pass the events that meet every test given. One that lacks a field does not meet the test of it.

    ```yaml
    module: flow.filter
    arguments:
      when: "{{ data.status >= 500 }}"
      field: data.path
      regex: [^/api/, ^/login]
    ```
    """

    inbox = Input("Events to test.")
    outbox = Output("Events that pass.")
    dropped = Output("Events that do not.")

    def __init__(
        self,
        actor_config: ActorConfig,
        when: Annotated[PerEvent[str | None], Doc("An expression that must be true.")] = None,
        regex: Annotated[str | list[str], Doc("Patterns, of which one must be found in the field.")] = [],
        regex_file: Annotated[str | None, Doc("A file with more of them, one a line.")] = None,
        ignore_case: Annotated[bool, Doc("For the patterns.")] = False,
        jsonpath: Annotated[
            str | None, Doc("A JSONPath that must select something in the field. It is far slower than `when`.")
        ] = None,
        field: Annotated[FieldPath, Doc("What the patterns and the JSONPath look at.")] = "data",
        invert: Annotated[bool, Doc("Pass the other events instead.")] = False,
        lenient: Annotated[
            bool, Doc("Where `when` meets a value of the wrong type, it is false instead of failing.")
        ] = False,
    ) -> None:
        super().__init__(actor_config)
        if not (when or regex or regex_file or jsonpath):
            raise ArgumentError("a filter needs when, regex, regex_file or jsonpath")
        self._when = when and self.expression(when, "when")
        flags = re.IGNORECASE if ignore_case else re.NOFLAG
        self._patterns = compile_patterns(regex, "regex", flags) + compile_patterns(
            self._lines_of(regex_file), "regex_file", flags
        )
        self._has_patterns = bool(regex or regex_file)
        self._jsonpath = jsonpath and _compile_jsonpath(jsonpath)
        self._field = field
        self._inverts = invert
        self._excused = (TypeError,) if lenient else ()

    def _lines_of(self, path: str | None) -> list[str]:
        if not path:
            return []
        try:
            with open(os.path.join(self.config.folder, path), encoding="utf-8-sig") as file:
                return [line.strip() for line in file if line.strip()]
        except (OSError, UnicodeDecodeError) as error:
            raise ArgumentError(f"cannot read {path}: {getattr(error, 'strerror', error)}", "regex_file") from None

    def consume_batch(self, batch: Batch) -> None:
        tests: list[Column] = (
            [self._when.render_batch(batch, if_absent=False, also=self._excused)] if self._when else []
        )
        if self._has_patterns:
            tests.append(batch.compute(self._is_found, batch.get(self._field)))
        if self._jsonpath:
            tests.append(batch.compute(self._selects, batch.get(self._field)))
        for meets, part in batch.split(
            list(map(bool, tests[0]) if len(tests) == 1 else map(all, zip(*tests, strict=True)))
        ).items():
            (self.dropped if meets == self._inverts else self.outbox).send_batch(part)

    def _is_found(self, value: Any) -> bool:
        if value is not MISSING:
            text = value if type(value) is str else str(value)
            for pattern in self._patterns:
                if pattern.search(text):
                    return True
        return False

    def _selects(self, value: Any) -> bool:
        # Given text, the library would read it as JSON.
        return isinstance(value, dict | list) and self._jsonpath.match(value) is not None  # type: ignore[union-attr]


def _compile_jsonpath(source: str) -> Any:
    import jsonpath

    try:
        return jsonpath.compile(source)
    except jsonpath.JSONPathError as error:
        raise ArgumentError(f"bad JSONPath: {str(error).splitlines()[0]}", "jsonpath") from None
