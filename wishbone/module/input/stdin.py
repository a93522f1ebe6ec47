import sys

from wishbone.module.input.base import InputModule
from wishbone.module.input.pipe import read_pipe


class Stdin(InputModule):
    """Read standard input, one event a line, until it ends.

    ```yaml
    module: input.stdin
    protocol: json
    ```
    """

    default_protocol = "plain"
    is_finite = True

    def run(self) -> None:
        read_pipe(self, sys.stdin.fileno(), "stdin")
