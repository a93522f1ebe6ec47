"""Functions that a module applies to the events of a queue before it handles them."""

from typing import Annotated, Any

from wishbone.actor.arguments import Doc, FieldPath, PerEvent
from wishbone.actor.batch import Batch
from wishbone.actor.event import Event
from wishbone.actor.template import Templates
from wishbone.function import edits
from wishbone.function.edits import Target


class ModuleFunction:
    """Write `apply`, which changes one event, or `apply_batch`. An error fails the event."""

    def __init__(self, templates: Templates) -> None:
        self.templates = templates

    def apply(self, event: Event) -> None:
        raise NotImplementedError

    def apply_batch(self, batch: Batch) -> Batch:
        return batch.edit(self.apply)


class Set(ModuleFunction):
    """Store a value."""

    def __init__(
        self,
        templates: Templates,
        data: Annotated[PerEvent[Any], Doc("The value.")],
        destination: Annotated[FieldPath, Doc("Where it goes.")] = "data",
    ) -> None:
        super().__init__(templates)
        self._value = templates.compile(data, "data")
        self._destination = Target(destination)

    def apply_batch(self, batch: Batch) -> Batch:
        return edits.set_value(batch, self._value, self._destination)


class Append(Set):
    """Add a value to the end of a list."""

    def __init__(
        self,
        templates: Templates,
        data: Annotated[PerEvent[Any], Doc("The value.")],
        destination: Annotated[FieldPath, Doc("The list.")] = "tags",
    ) -> None:
        super().__init__(templates, data, destination)

    def apply_batch(self, batch: Batch) -> Batch:
        return edits.add_item(batch, self._value, self._destination)


class Lowercase(ModuleFunction):
    """Store a text in lower case."""

    def __init__(
        self,
        templates: Templates,
        source: Annotated[FieldPath, Doc("The text.")] = "data",
        destination: Annotated[FieldPath, Doc("Where the result goes.")] = "data",
    ) -> None:
        super().__init__(templates)
        self._paths = Target(source), Target(destination)

    def apply_batch(self, batch: Batch) -> Batch:
        return edits.lowercase(batch, *self._paths)


class Uppercase(Lowercase):
    """Store a text in upper case."""

    def apply_batch(self, batch: Batch) -> Batch:
        return edits.uppercase(batch, *self._paths)
