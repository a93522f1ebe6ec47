"""Options that several commands share."""

import click

config_option = click.option(
    "--config",
    default=["wishbone.cfg"],
    multiple=True,
    metavar="FILE",
    help="A bootstrap file, an Octopus file, or a Flows recipe; repeat it for more recipes.",
)
state_dir_option = click.option(
    "--state-dir", metavar="FOLDER", help="Where state is kept. By default it follows the file's name, or its path."
)
