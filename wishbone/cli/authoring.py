"""The commands for writing a pipeline: `new`, `check`, `test`, `trace`, `graph` and `schema`."""

import json
import re
import sys
from pathlib import Path
from textwrap import indent
from typing import Any

import click

from wishbone.actor.errors import WishboneError
from wishbone.actor.log import printable
from wishbone.cli.options import config_option
from wishbone.config.formats import load

_STARTERS = Path(__file__).with_name("starters")


@click.command()
@click.argument("name")
@click.option("--plugin", is_flag=True, help="Write a package with a module instead.")
def new(name: str, plugin: bool) -> None:
    """Write a starter pipeline and its test into this folder."""
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise click.UsageError("A name starts with a letter, and has letters, digits, - and _.")
    words, folder = {"NAME": name, "CODE": name.replace("-", "_")}, _STARTERS / ("plugin" if plugin else "pipeline")

    def filled(text: str) -> str:
        return re.sub("NAME|CODE", lambda found: words[found[0]], text)

    files = {Path(filled(str(one.relative_to(folder).with_suffix("")))): one for one in sorted(folder.rglob("*.in"))}
    for path in filter(Path.exists, files):
        raise WishboneError(f"{path} is there already")
    for path, starter in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(filled(starter.read_text()))
        click.echo(f"Wrote {path}")


@click.command()
@config_option
def check(config: tuple[str, ...]) -> None:
    """Report every mistake in a file, and warn of what is doubtful. It needs no secrets or servers."""
    from wishbone.rehearsal.lint import checked

    blueprint = load(*config)
    for place, message, _ in checked(blueprint)[1]:
        click.echo(f"{place}: warning: {message}", err=True)
    size = f"modules: {len(blueprint.modules)}, routes: {len(blueprint.routingtable)}"
    click.echo(f"{' + '.join(config)} is valid ({size}).")


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path())
@click.option(
    "--junit", type=click.Path(dir_okay=False, writable=True), help="Also write the outcomes to this XML file."
)
def test(files: tuple[str, ...], junit: str | None) -> None:
    """Run test cases against a pipeline, with its inputs and outputs replaced, in simulated time."""
    from wishbone.rehearsal.cases import run_file
    from wishbone.rehearsal.junit import write_junit

    outcomes = []
    for outcome in (outcome for file in files for outcome in run_file(file)):
        outcomes.append(outcome)
        verdict = click.style("FAILED", "red") if outcome.failure else click.style("ok    ", "green")
        click.echo(f"{verdict} {outcome.name} ({outcome.seconds * 1000:.0f} ms)")
        if outcome.failure:
            click.echo(indent(outcome.failure, "       "))
    if junit:
        Path(junit).parent.mkdir(parents=True, exist_ok=True)
        write_junit(outcomes, junit)
    failed = sum(bool(outcome.failure) for outcome in outcomes)
    click.echo(f"{len(outcomes) - failed} passed, {failed} failed.")
    sys.exit(1 if failed or not outcomes else 0)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ValueError(f"this is not JSON ({error}); text needs double quotes") from None


@click.command()
@config_option
@click.option("--event", "text", required=True, metavar="JSON", help="The event's data.")
@click.option("--queue", metavar="MODULE.QUEUE", help="Where it starts; by default, at the only input.")
@click.option("--set", "others", type=(str, _json), multiple=True, metavar="PATH JSON", help="Another field of it.")
def trace(config: tuple[str, ...], text: str, queue: str | None, others: tuple[tuple[str, Any], ...]) -> None:
    """Follow one event, with the inputs and outputs replaced: each queue, each change, and its end."""
    from wishbone.rehearsal.trace import Trace

    try:
        data = _json(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--event") from None
    for line in Trace(load(*config)).follow(queue, {"data": data, **dict(others)}):
        click.echo(printable(line))


@click.command()
@config_option
@click.option("--format", "form", type=click.Choice(["text", "mermaid", "dot"]), default="text")
def graph(config: tuple[str, ...], form: str) -> None:
    """Print the modules and routes of a file."""
    from wishbone.live.drawing import DRAWINGS
    from wishbone.live.picture import picture_of
    from wishbone.rehearsal.lint import checked
    from wishbone.rehearsal.stand_ins import on_one_host

    router, _ = checked(on_one_host(load(*config)))
    click.echo("\n".join(DRAWINGS[form](picture_of(router))))


@click.command("schema")
def print_schema() -> None:
    """Print a JSON Schema of bootstrap files, with the installed plugins, for an editor."""
    from wishbone.config.schema import schema

    click.echo(json.dumps(schema(), indent=1))
