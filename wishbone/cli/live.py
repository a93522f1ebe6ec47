"""`wishbone top` and `tap`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

import click
import msgspec

from wishbone.actor.log import printable
from wishbone.cli.options import config_option, folder_of, interval, only_option, state_dir_option
from wishbone.config.formats import load
from wishbone.live.control import ask

if TYPE_CHECKING:
    from wishbone.live.picture import Picture


def _folder(config: tuple[str, ...], state_dir: str | None, only: list[str]) -> str:
    return folder_of(None if state_dir else load(*config), state_dir, only).path


@click.command()
@config_option
@state_dir_option
@only_option
@click.option("--interval", "seconds", type=interval, default="1", metavar="DURATION", help="The time between looks.")
def top(config: tuple[str, ...], state_dir: str | None, only: list[str], seconds: float) -> None:
    """Show the routes of a running router, and what holds it up. Off a terminal, print that once."""
    from rich.console import Console
    from rich.live import Live

    from wishbone.live.picture import Picture

    answers = ask(_folder(config, state_dir, only), interval=seconds)
    views = map(_view, pairwise(msgspec.convert(answer["picture"], Picture) for answer in answers))
    if not sys.stdout.isatty():
        Console(width=200).print(next(views, "The router has ended."))
        return
    with Live(auto_refresh=False) as live, suppress(KeyboardInterrupt):
        for view in views:
            live.update(view, refresh=True)


def _view(pictures: "tuple[Picture, Picture]") -> Any:
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    before, now = pictures
    taken = {route.name: route.taken for route in before.routes}
    table = Table("route", box=None, pad_edge=False)
    for heading in "rate/s", "waiting", "size", "taken", "dropped":
        table.add_column(heading, justify="right")
    for route in now.routes:
        rate = max(route.taken - taken.get(route.name, 0), 0) / max(now.time - before.time, 1e-3)
        cells = (f"{number:,.0f}" for number in (rate, route.waiting, route.capacity, route.taken, route.dropped))
        table.add_row(Text(route.name), *cells, style="yellow" if route.waiting >= route.capacity else None)
    lines = [Text("Events: " + ", ".join(f"{name} {count:,}" for name, count in now.books.items()) + ".")]
    lines += [Text(printable(f"Last failure, at {one.queue}: {one.error}")) for one in now.failures[:1]]
    verdict = now.verdict(before)
    return Group(
        table, "", *lines, Text(printable(verdict or "Nothing is held up."), "bold red" if verdict else "green")
    )


@click.command()
@click.argument("queue", metavar="MODULE.QUEUE")
@config_option
@state_dir_option
@only_option
@click.option("--rate", type=click.IntRange(1, 1000), default=10, help="The most events a second.")
@click.option("--count", type=click.IntRange(1), help="Stop after so many.")
@click.option("--whole", is_flag=True, help="Print whole events, and not only their data.")
def tap(
    queue: str, config: tuple[str, ...], state_dir: str | None, only: list[str], count: int | None, **sampling: Any
) -> None:
    """Print a sample of the events on a queue of a running router, as JSON."""
    missed = 0

    def lines() -> Iterator[str]:
        nonlocal missed
        for turn, answer in enumerate(ask(_folder(config, state_dir, only), tap=queue, **sampling)):
            if not turn:
                click.echo(f"Tapping {queue}.", err=True)
            missed = answer["missed"]
            yield from answer["events"]

    with suppress(KeyboardInterrupt):
        for line in islice(lines(), count):
            click.echo(line)
    if missed:
        click.echo(f"{missed:,} more went by.", err=True)
