import os
import re
from itertools import count
from typing import Annotated, Any, Literal, get_args

from wishbone.actor.arguments import Doc, PerEvent
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.module.output.base import OutputModule
from wishbone.module.output.console import write_console
from wishbone.protocol.plain import PlainEncoder

Color = Literal["BLACK", "RED", "GREEN", "YELLOW", "BLUE", "MAGENTA", "CYAN", "WHITE"]

_STYLES = {"BRIGHT": 1, "DIM": 2, "NORMAL": 22}
_RESET = b"\x1b[0m"
_ESCAPE_SEQUENCE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~])?")


class _Printer(PlainEncoder):
    def encode(self, value: Any) -> bytes:
        return super().encode(value if isinstance(value, str | bytes) else str(value))


class Stdout(OutputModule):
    """Print events, one a line.

    By default it prints the whole event; `selection: data` prints the payload alone. Without a
    protocol, structures appear in Python's notation. If stdout is closed, the router stops.

    ```yaml
    module: output.stdout
    arguments: {selection: data.host}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        selection: Annotated[PerEvent[str | None], Doc("The field to print; null is the whole event.")] = None,
        prefix: Annotated[PerEvent[str], Doc("Text to print first.")] = "",
        counter: Annotated[bool, Doc("Number the events, from 1.")] = False,
        pid: Annotated[bool, Doc("Print the process id.")] = False,
        colorize: Annotated[bool, Doc("Print in color. Without it, ANSI escapes are removed.")] = False,
        foreground_color: Annotated[Color, Doc("The color of the text.")] = "WHITE",
        background_color: Annotated[Literal[Color, "RESET"], Doc("The color behind it.")] = "RESET",
        color_style: Annotated[Literal["DIM", "NORMAL", "BRIGHT"], Doc("How strong the color is.")] = "NORMAL",
        **common: Any,
    ) -> None:
        super().__init__(actor_config, selection=selection, **common)
        self.encoder = actor_config.protocol or _Printer()
        self._prefix = self.template(prefix, "prefix", as_text=True)
        self._numbers = count(1) if counter else None
        self._shows_pid = pid
        colors = [*get_args(Color), None, "RESET"]
        codes = 30 + colors.index(foreground_color), 40 + colors.index(background_color), _STYLES[color_style]
        self._color = b"\x1b[%d;%d;%dm" % codes if colorize else b""
        self._has_begun = False
        self._is_decorated = bool(prefix or counter or pid or colorize)

    def consume_batch(self, batch: Batch) -> None:
        data = self._decorated(batch) if self._is_decorated else self.encode_stream(batch)
        if self.encoder.terminator and not self._color and b"\x1b" in data:
            data = _ESCAPE_SEQUENCE.sub(b"", data)
        try:
            with self.stage.instance.turn_at("stdout"):
                write_console("stdout", self._header() + data if data else data)
        except BrokenPipeError:
            self.stage.abort("stdout was closed")
            raise

    def _header(self) -> bytes:
        """Only the first record of all instances has one."""
        if self._has_begun:
            return b""
        self._has_begun, header = True, self.encoder.header()
        return header if self.is_first_to_begin(f"stdout with {header!r}") else b""

    def _decorated(self, batch: Batch) -> bytes:
        prefixes = batch.compute(str.encode, self._prefix.render_batch(batch))
        records = batch.compute(self.encode_value, self.values(batch))
        lines = batch.set_each("data", list(zip(prefixes, records, strict=True))).healthy().payloads
        label = b"PID-%d: " % os.getpid() if self._shows_pid else b""
        end = (self._color and _RESET) + self.encoder.terminator
        return b"".join(
            self._color + prefix + label + (b"%d - " % next(self._numbers) if self._numbers else b"") + record + end
            for prefix, record in lines
        )
