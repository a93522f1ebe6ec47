"""How a module that decides by keyed state uses it, whether that state is its own or shared with replicas."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from wishbone.actor.batch import Batch
from wishbone.actor.keyed import Key, Keyed
from wishbone.actor.ports import Output

if TYPE_CHECKING:
    from wishbone.actor.module import Module

# For each state, the keys that a rule looks at; or None for the oldest.
Wanted = Mapping[Keyed[Any], Iterable[Key] | None]
Sends = Mapping[Output, Batch]


class Memory:
    """This one is in the process."""

    is_shared = False

    def __init__(self, module: "Module") -> None:
        self.module = module

    def keyed(self, name: str, max_keys: int) -> Keyed[Any]:
        return self.module.keyed(name, max_keys)

    def decide(self, wanted: Wanted, rule: Callable[[], Sends]) -> None:
        """Run a rule as one step of the states, and send what it returns.

        It may be run again if a replica got in between, so it must have no other effect.
        """
        for port, batch in rule().items():
            port.send_batch(batch)

    def start(self) -> None:
        pass

    def stop(self) -> None:
        pass
