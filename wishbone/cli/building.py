"""Makes a router from the files and options of a command line."""

import glob
from typing import Any

import click

from wishbone.actor.errors import unknown
from wishbone.actor.log import DEBUG
from wishbone.actor.template import verbatim
from wishbone.config.blueprint import Blueprint
from wishbone.config.formats import Pacing, load
from wishbone.router.router import Router


def load_blueprint(
    config: tuple[str, ...], sources: tuple[tuple[str, str], ...], cycle: float, pause: float
) -> Blueprint:
    blueprint = load(*config, pacing=Pacing(cycle / 1000 if cycle > 0 else Pacing().cycle, max(pause, 0) / 10_000))
    files = blueprint.file_inputs()
    for name, path in sources:
        if name not in files:
            raise click.UsageError(unknown("source", name, files))
        files[name].arguments["path"] = verbatim(glob.escape(path))
    return blueprint


def build_router(
    blueprint: Blueprint, loglevel: int | None, verbose: int, very_verbose: bool, trace: bool, **settings: Any
) -> Router:
    if very_verbose or verbose > 1:
        trace = True
        if blueprint.outline:
            click.echo(blueprint.outline, err=True)
    if loglevel is None:
        loglevel = DEBUG if trace else min(blueprint.loglevel + 2 * verbose, DEBUG)
    return Router(blueprint, loglevel=loglevel, trace=trace, **settings)
