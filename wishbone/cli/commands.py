"""The commands and their options."""

import os
import sys
from collections.abc import Callable
from typing import Any

import click

from wishbone.actor.arguments import to_bytes, to_seconds
from wishbone.actor.errors import WishboneError
from wishbone.cli.authoring import check, graph, new, print_schema, test, trace
from wishbone.cli.failed import failed
from wishbone.cli.launch import launch
from wishbone.cli.live import tap, top
from wishbone.cli.options import DEFAULT_CONFIG, config_option, graph_options, interval, only_option, state_dir_option
from wishbone.cli.triggers import triggers
from wishbone.config.components import ComponentError
from wishbone.config.document import Document
from wishbone.config.formats import from_draft, read
from wishbone.config.problems import ConfigError

_EXIT_FAULT, _EXIT_USAGE = 1, 2
_NAME_THE_FILE = "Name the pipeline's file with --config."


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if error.option_name == "--nofork":
                raise click.UsageError("There is no --nofork; the foreground is the default.") from None
            raise
        except click.UsageError as error:
            if error.message.startswith("Got unexpected extra") and error.ctx and "config" in error.ctx.params:
                raise click.UsageError(f"{error.message}. {_NAME_THE_FILE}", error.ctx) from None
            raise
        except WishboneError as error:
            click.echo(error, err=True)
            if str(error).startswith(f"{DEFAULT_CONFIG}: cannot read"):
                click.echo(_NAME_THE_FILE, err=True)
            sys.exit(_EXIT_USAGE if isinstance(error, ConfigError | ComponentError) else _EXIT_FAULT)


_pid_option = click.option(
    "--pid", default="wishbone.pid", metavar="FILE", help="The pid file of a router in the background."
)

_version_option = click.version_option(None, "-V", "--version", "--VERSION", package_name="wishbone")

_RUN_OPTIONS = (
    config_option,
    only_option,
    click.option("--instances", type=click.IntRange(1, 256), default=1, help="How many processes share the work."),
    click.option("--queue-size", type=click.IntRange(1), default=1000, help="How many events a queue holds."),
    click.option(
        "--drain-timeout", type=to_seconds, default="30", metavar="DURATION", help="How long to drain after a signal."
    ),
    click.option("--frequency", type=interval, default="10", metavar="DURATION", help="The time between metrics."),
    click.option(
        "--loglevel",
        type=click.IntRange(0, 7),
        help="From 0, emergency, to 7, debug. By default 6; for an Octopus file, 4.",
    ),
    click.option(
        "-v", "--verbose", "--VERBOSE", "verbose", count=True, help="Log more; twice, also the graph and each event."
    ),
    click.option("--very-verbose", is_flag=True, help="The same as -vv."),
    click.option("-t", "--trace", "--TRACE", "trace", is_flag=True, help="Log each event that a module takes."),
    click.option(
        "-s",
        "--stats",
        "--STATS",
        "stats",
        type=float,
        default=0,
        metavar="SEC",
        help="Print the table of queues this often.",
    ),
    click.option(
        "-i", "--INTERVAL", "cycle", type=float, default=500, metavar="MS", help="The cycle of Flows' custom actions."
    ),
    click.option(
        "-m",
        "--MESSAGEINTERVAL",
        "pause",
        type=float,
        default=0,
        metavar="X",
        help="Pause each Flows action for X/10 ms after a message.",
    ),
    click.option(
        "--source",
        "sources",
        nargs=2,
        multiple=True,
        metavar="NAME PATH",
        help="Have this `input.file` read this file.",
    ),
    click.option("-n", "--dry-run", is_flag=True, help="Check, print an Octopus file's graph, and start nothing."),
    graph_options,
    _version_option,
    click.option("--identification", default="wishbone", metavar="NAME", help="This router's name in logs."),
    state_dir_option,
    click.option("--watch", is_flag=True, help="Reload when a --config file, or code that it names, is saved."),
    click.option("--from-start", is_flag=True, help="Forget saved positions and keyed state."),
    click.option(
        "--journal-quota", type=to_bytes, default="1GB", metavar="SIZE", help="The most disk for waiting events."
    ),
    click.option(
        "--failed-quota", type=to_bytes, default="1GB", metavar="SIZE", help="The most disk for failed events."
    ),
    click.option("--profile", is_flag=True, help="At the end, print the time that each module took."),
    click.option(
        "--log-format", type=click.Choice(["text", "json"]), default="text", help="The form of logs on stderr."
    ),
    click.option("--nocolor", is_flag=True, help="Print logs without color on a terminal too."),
)


def _run_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_RUN_OPTIONS):
        command = option(command)
    return command


@click.group(cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@_version_option
def cli() -> None:
    """Route events through a pipeline of modules."""


for _command in check, failed, graph, new, print_schema, tap, test, top, trace, triggers:
    cli.add_command(_command)


@cli.command()
@_run_options
@click.option("--fork", is_flag=True, help="Go into the background once started, and log to syslog.")
@_pid_option
@click.option("--syslog", metavar="ADDRESS", help="Log to this syslog: `host:port`, or the path of a socket.")
def start(fork: bool, pid: str, syslog: str | None, **options: Any) -> None:
    """Run a pipeline until its inputs end or it is stopped."""
    if fork and not syslog:
        from wishbone.module.output.syslog import LOCAL_SOCKET

        if not os.path.exists(LOCAL_SOCKET):
            click.echo(f"Warning: there is no syslog at {LOCAL_SOCKET}, so logs are lost; see --syslog.", err=True)
    launch(shows_queues=False, pid_file=pid if fork else None, syslog=syslog or ("" if fork else None), **options)


@cli.command()
@_pid_option
def stop(pid: str) -> None:
    """Stop a router that was started with --fork, and wait for it."""
    from wishbone.cli import daemon

    daemon.stop(pid)


@cli.command()
@_run_options
def debug(**options: Any) -> None:
    """Run a pipeline, and show a table of its queues."""
    launch(shows_queues=True, **options)


@cli.command()
@click.argument("files", nargs=-1, required=True)
def convert(files: tuple[str, ...]) -> None:
    """Print an Octopus file, or Flows recipes, as a bootstrap file."""
    from wishbone.config.dump import dump
    from wishbone.rehearsal.lint import checked

    draft = read(list(files))
    if isinstance(draft, Document):
        raise click.UsageError(f"{files[0]} is neither a Flows recipe nor an Octopus file.")
    checked(from_draft(draft))
    click.echo(dump(draft.document(), " and ".join(map(os.path.basename, files))), nl=False)


@cli.command("list")
@click.option("--namespace", metavar="NAMES", help="Only these namespaces, separated by commas.")
def list_components(namespace: str | None) -> None:
    """List the installed modules, protocols and functions."""
    from wishbone.cli.catalog import print_list

    print_list([name.strip() for name in namespace.split(",")] if namespace else None)


@cli.command()
@click.argument("name", required=False)
@click.option("--docs", metavar="NAME", help="The same as giving NAME.")
@click.option("--code", metavar="NAME", help="Print a component's source instead.")
def show(name: str | None, docs: str | None, code: str | None) -> None:
    """Describe a component, such as flow.count, decode.json or ./enrich.py:Enrich."""
    from wishbone.cli.catalog import print_code, print_manual

    given = [one for one in (name, docs, code) if one]
    if len(given) != 1:
        raise click.UsageError("Name one component.")
    (print_code if code else print_manual)(given[0])
