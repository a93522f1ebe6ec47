"""The table of queues, and the progress of files."""

import sys
import time

import gevent
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from wishbone.actor.ports import Port
from wishbone.router.metrics import counts_of
from wishbone.router.router import Router

_REFRESH = 0.25
# Off a terminal, wide enough that no name is cut.
_FILE_WIDTH = 200


class Display:
    """Live on a terminal; otherwise printed at intervals. Without an interval it has no table."""

    def __init__(self, router: Router, table_interval: float | None) -> None:
        self._router = router
        self._table_interval = table_interval
        self._console = Console(stderr=True, width=None if sys.stderr.isatty() else _FILE_WIDTH)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
        )
        columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn()
        self._progress = Progress(*columns, console=self._console)
        self._tasks: dict[str, TaskID] = {}
        self._started = self._sampled = time.monotonic()
        self._totals: dict[Port, int] = {}
        self._greenlet = gevent.Greenlet(self._refresh_live if self._console.is_terminal else self._print_at_intervals)

    def __enter__(self) -> None:
        if self._console.is_terminal:
            self._live.start()
        self._greenlet.start()

    def __exit__(self, *_: object) -> None:
        self._greenlet.kill()
        self._live.stop()
        if self._table_interval:
            # The last table gives rates over the whole run.
            self._sampled, self._totals = self._started, {}
            self._console.print(*self._tables())

    def _refresh_live(self) -> None:
        while True:
            parts: list[RenderableType] = [*self._tables(), self._books()] if self._table_interval else []
            self._live.update(Group(*parts, self._bars()), refresh=True)
            gevent.sleep(_REFRESH)

    def _print_at_intervals(self) -> None:
        while self._table_interval:
            gevent.sleep(self._table_interval)
            self._console.print(*self._tables(), self._books())

    def _books(self) -> Text:
        return Text(f"Events: {self._router.books}.")

    def _bars(self) -> RenderableType:
        for module in self._router.inputs:
            if progress := module.progress():
                if module.name not in self._tasks:
                    self._tasks[module.name] = self._progress.add_task(module.name)
                self._progress.update(self._tasks[module.name], completed=progress[0], total=progress[1])
        return self._progress.get_renderable()

    def _tables(self) -> list[Table]:
        rows = {label: row for module in self._router.modules.values() for label, row in module.counters().items()}
        headings = list(dict.fromkeys(heading for row in rows.values() for heading in row))
        counters = Table("step", box=None, pad_edge=False)
        for heading in headings:
            counters.add_column(Text(heading), justify="right")
        for label, row in rows.items():
            counters.add_row(Text(label), *(f"{row[heading]:,}" if heading in row else "" for heading in headings))
        return [self._queues(), counters] if rows else [self._queues()]

    def _queues(self) -> Table:
        table = Table("queue", box=None, pad_edge=False)
        for heading in "size", "in", "out", "dropped", "rate/s":
            table.add_column(heading, justify="right")
        now = time.monotonic()
        elapsed, self._sampled = max(now - self._sampled, 1e-3), now
        for module in self._router.modules.values():
            for port in module.ports.values():
                if _is_shown(port):
                    counts = counts_of(port)
                    rate = (counts.out_total - self._totals.get(port, 0)) / elapsed
                    self._totals[port] = counts.out_total
                    is_full = any(not queue.has_room.is_set() for queue in port.queues)
                    cells = (f"{number:,.0f}" for number in (*counts, rate))
                    table.add_row(Text(str(port)), *cells, style="yellow" if is_full else None)
        return table


def _is_shown(port: Port) -> bool:
    """Leave out the system's own queues, and reserved ones that the file does not route."""
    if port.module.name.startswith("_"):
        return False
    return not port.name.startswith("_") or any(not queue.port.module.name.startswith("_") for queue in port.queues)
