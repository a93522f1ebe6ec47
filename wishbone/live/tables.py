"""What `wishbone debug` shows of a router, as plain data."""

from typing import NamedTuple

from wishbone.actor.books import Totals
from wishbone.actor.ports import Port
from wishbone.router.metrics import Counts, counts_of
from wishbone.router.router import Router


class Tables(NamedTuple):
    books: Totals
    queues: dict[str, Counts]
    full_queues: set[str]
    counters: dict[str, dict[str, int]]
    # By input, the bytes read and the bytes in all.
    progress: dict[str, tuple[int, int]]


def tables_of(router: Router) -> Tables:
    modules = router.modules.values()
    ports = [port for module in modules for port in module.ports.values() if _is_shown(port)]
    return Tables(
        Totals(router.books),
        {str(port): counts_of(port) for port in ports},
        {str(port) for port in ports if any(not queue.has_room.is_set() for queue in port.queues)},
        {label: row for module in modules for label, row in module.counters().items()},
        {module.name: progress for module in router.inputs if (progress := module.progress())},
    )


def _is_shown(port: Port) -> bool:
    """Leave out the system's own queues, and reserved ones that the file does not route."""
    if port.module.name.startswith("_"):
        return False
    return not port.name.startswith("_") or any(not queue.port.module.name.startswith("_") for queue in port.queues)
