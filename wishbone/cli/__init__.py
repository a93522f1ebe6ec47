"""The `wishbone` command."""

import gc
from importlib import metadata


def main() -> None:
    # Collecting while importing finds nothing, and what is loaded stays for good.
    gc.disable()
    _patch_standard_library()
    from wishbone.cli.commands import cli

    gc.freeze()
    # A batch is thousands of short-lived containers without cycles.
    gc.set_threshold(50_000)
    gc.enable()
    # Once it has freed a large block, glibc stops handing each batch's buffers back to the kernel.
    bytes(4 << 20)
    cli()


def _patch_standard_library() -> None:
    from gevent import monkey

    # gevent looks for its plugins before and after each patch; one scan of the disk serves them all.
    scan = metadata.entry_points
    metadata.entry_points = scan().select
    try:
        monkey.patch_all()
    finally:
        metadata.entry_points = scan
