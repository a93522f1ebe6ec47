"""What a module is given when it is made."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from wishbone.actor.batch import Batch
from wishbone.actor.books import Books
from wishbone.actor.clock import Clock
from wishbone.actor.instance import Instance
from wishbone.actor.secrets import Secrets
from wishbone.actor.store import Store
from wishbone.actor.template import Templates


class Stage(Struct, eq=False):
    """What all modules of one router share."""

    clock: Clock
    books: Books
    templates: Templates
    secrets: Secrets
    store: Store
    queue_size: int
    identification: str
    # Stops the router at once, for a fault that no retry can mend.
    abort: Callable[[str], None]
    # Takes a log record that cannot go through the queues.
    log_directly: Callable[[dict[str, Any]], None]
    # Asks the modules downstream of the named one to pass on what they hold.
    flush_downstream: Callable[[str], None]
    # Asks the router to read its files again, and to change to what they say.
    reload: Callable[[], None]
    # Whether the router was told to stop; and whether that is so, or its inputs have ended.
    is_stopping: Callable[[], bool]
    is_ending: Callable[[], bool]
    # Whether each module logs each event that it takes.
    traces: bool
    # What the names in a broker begin with, the same on each host.
    pipeline: str
    instance: Instance


class ActorConfig(Struct, frozen=True, eq=False):
    name: str
    stage: Stage
    description: str = ""
    # A decoder for an input, an encoder for an output.
    protocol: Any = None
    # By queue, what to apply to its events before the module sees them.
    functions: Mapping[str, Sequence[Callable[[Batch], Batch]]] = {}
    # How often to retry after a passing fault; None is until it works.
    retries: int | None = None
    keep_failed: bool = True
    # Where the bootstrap file is; code and rule files are relative to it.
    folder: str = "."
    # Gives a module the memory that its `state` names, if that is a shared one.
    make_memory: Callable[[Any], Any] | None = None
