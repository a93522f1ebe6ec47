"""The table of queues, and the progress of files."""

import sys
import time

import gevent
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from wishbone.live.subject import Subject
from wishbone.live.tables import Tables

_REFRESH = 0.25
# Off a terminal, wide enough that no name is cut.
_FILE_WIDTH = 200


class Display:
    """Live on a terminal; otherwise printed at intervals. Without an interval it has no table."""

    def __init__(self, subject: Subject, table_interval: float | None) -> None:
        self._subject = subject
        self._table_interval = table_interval
        self._console = Console(stderr=True, width=None if sys.stderr.isatty() else _FILE_WIDTH)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
        )
        columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn()
        self._progress = Progress(*columns, console=self._console)
        self._tasks: dict[str, TaskID] = {}
        self._started = self._sampled = time.monotonic()
        self._totals: dict[str, int] = {}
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
            self._console.print(*self._tables(self._subject.tables()))

    def _refresh_live(self) -> None:
        while True:
            now = self._subject.tables()
            parts: list[RenderableType] = [*self._tables(now), _books(now)] if self._table_interval else []
            self._live.update(Group(*parts, self._bars(now)), refresh=True)
            gevent.sleep(_REFRESH)

    def _print_at_intervals(self) -> None:
        while self._table_interval:
            gevent.sleep(self._table_interval)
            now = self._subject.tables()
            self._console.print(*self._tables(now), _books(now))

    def _bars(self, tables: Tables) -> RenderableType:
        for name, (completed, total) in tables.progress.items():
            if name not in self._tasks:
                self._tasks[name] = self._progress.add_task(name)
            self._progress.update(self._tasks[name], completed=completed, total=total)
        return self._progress.get_renderable()

    def _tables(self, tables: Tables) -> list[Table]:
        rows = tables.counters
        headings = list(dict.fromkeys(heading for row in rows.values() for heading in row))
        counters = Table("step", box=None, pad_edge=False)
        for heading in headings:
            counters.add_column(Text(heading), justify="right")
        for label, row in rows.items():
            counters.add_row(Text(label), *(f"{row[heading]:,}" if heading in row else "" for heading in headings))
        return [self._queues(tables), counters] if rows else [self._queues(tables)]

    def _queues(self, tables: Tables) -> Table:
        table = Table("queue", box=None, pad_edge=False)
        for heading in "size", "in", "out", "dropped", "rate/s":
            table.add_column(heading, justify="right")
        now = time.monotonic()
        elapsed, self._sampled = max(now - self._sampled, 1e-3), now
        for name, counts in tables.queues.items():
            rate = max(counts.out_total - self._totals.get(name, 0), 0) / elapsed
            self._totals[name] = counts.out_total
            cells = (f"{number:,.0f}" for number in (*counts, rate))
            table.add_row(Text(name), *cells, style="yellow" if name in tables.full_queues else None)
        return table


def _books(tables: Tables) -> Text:
    return Text(f"Events: {tables.books}.")
