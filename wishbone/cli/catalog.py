"""Prints what is installed."""

import inspect
import sys
from typing import Any

import click
from rich.console import Console
from rich.markdown import Markdown
from rich.table import Table
from rich.text import Text

from wishbone.actor.errors import unknown
from wishbone.config.components import ComponentError, find, installed, load_installed
from wishbone.config.manual import manual_of, summary_of

_FILE_WIDTH = 200


def print_list(namespaces: list[str] | None) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column("component", no_wrap=True)
    table.add_column("version", no_wrap=True)
    table.add_column("description")
    for name, entry in sorted(installed().items()):
        if namespaces is None or name.partition(".")[0] in namespaces:
            try:
                summary = Text(summary_of(load_installed(name)))
            except ComponentError as error:
                summary = Text(f"Broken: {error}", style="red")
            table.add_row(Text(name), entry.dist.version if entry.dist else "", summary)
    Console(width=None if sys.stdout.isatty() else _FILE_WIDTH).print(table)


def print_manual(name: str) -> None:
    manual = "\n".join(manual_of(full_name, component) for full_name, component in _matching(name).items())
    if sys.stdout.isatty():
        Console().print(Markdown(manual))
    else:
        click.echo(manual, nl=False)


def print_code(name: str) -> None:
    for component in _matching(name).values():
        click.echo(inspect.getsource(component if hasattr(component, "__qualname__") else type(component)))


def _matching(name: str) -> dict[str, Any]:
    """Return the components whose name ends so: `file` is both an input and an output."""
    if ".py" in name:
        return {name: find(name, "wishbone.module")}
    matches = sorted(full_name for full_name in installed() if f".{full_name}".endswith(f".{name}"))
    if not matches:
        same_length = {".".join(full_name.split(".")[-name.count(".") - 1 :]) for full_name in installed()}
        raise ComponentError(unknown("component", name, same_length))
    return {full_name: load_installed(full_name) for full_name in matches}
