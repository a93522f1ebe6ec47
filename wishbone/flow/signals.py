"""What a step raises to leave the rest of a flow out."""

from typing import TYPE_CHECKING, Any

from wishbone.actor.errors import WishboneError

if TYPE_CHECKING:
    from wishbone.flow.flow import Flow

TOP = "<top>"
ALL = "<all>"


class FlowError(WishboneError):
    """A flow is wrongly built, or asked for what it does not have."""


class Interruption(Exception):
    """`loop` names an `each` or `repeat` upstream, or is `Flow.ALL`; by default it is the nearest.

    `flow` is a flow that this one is a branch of, its name, or `Flow.TOP`; by default it is this one.
    """

    def __init__(self, loop: str | None = None, *, flow: "Flow[Any] | str | None" = None) -> None:
        self.loop, self.flow = loop, flow
        # The value with which the branch that it has just left ended.
        self.outcome: Any = None


class Skip(Interruption):
    """Go on with the loop's next item."""


class Break(Interruption):
    """End the loop."""
