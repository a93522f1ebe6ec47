"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from wishbone.actor.arguments import to_seconds
from wishbone.config.blueprint import Blueprint
from wishbone.config.problems import ConfigError
from wishbone.router.state_folder import state_folder
from wishbone.state.folder import Folder

DEFAULT_CONFIG = "wishbone.cfg"

config_option = click.option(
    "--config",
    default=[DEFAULT_CONFIG],
    multiple=True,
    type=click.Path(),
    metavar="FILE",
    help="A bootstrap file, an Octopus file, or a Flows recipe; repeat it for more recipes.",
)
state_dir_option = click.option(
    "--state-dir", metavar="FOLDER", help="Where state is kept. By default it follows the file's name, or its path."
)
only_option = click.option(
    "--only",
    metavar="A,B",
    multiple=True,
    callback=lambda _context, _option, lists: [name.strip() for names in lists for name in names.split(",")],
    help="The modules that this host runs; routes with `via` lead to the others.",
)


def graph_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `graph_address`, which is None unless the page is wanted."""

    @click.option("--graph", is_flag=True, help="Serve a live page, /metrics, /healthz and /readyz.")
    @click.option("--graph-address", metavar="HOST:PORT", help="Serve them here, instead of at 127.0.0.1:8088.")
    @wraps(command)
    def with_address(graph: bool, graph_address: str | None, **options: Any) -> None:
        command(graph_address=graph_address or ("127.0.0.1" if graph else None), **options)

    return with_address


def interval(text: str) -> float:
    if not (seconds := to_seconds(text)):
        raise ValueError("must be above 0")
    return seconds


def folder_of(blueprint: Blueprint | None, state_dir: str | None, only: list[str]) -> Folder:
    """Only the file's name matters here, so its secrets need not be set."""
    if state_dir or not blueprint:
        return Folder(state_dir or "")
    if wrong_name := [one for one in blueprint.problems if one.place.keys == ("name",)]:
        raise ConfigError(wrong_name)
    return Folder(state_folder(blueprint, None, only) or "")
