import os
import sys
import time
from typing import Annotated, Any, Literal, get_args

from wishbone.actor.arguments import Doc, PerEvent
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, FieldError
from wishbone.actor.log import printable
from wishbone.module.output.base import OutputModule
from wishbone.transport.sockets import Destination, Link

Facility = Literal[
    "user", "mail", "daemon", "auth", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7"
]

LOCAL_SOCKET = "/var/run/syslog" if sys.platform == "darwin" else "/dev/log"

_FACILITY_NUMBERS = dict(zip(get_args(Facility), (1, 2, 3, 4, *range(16, 24)), strict=True))
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
_TIMEOUT = 10


class Syslog(OutputModule):
    """Write events to syslog, tagged `<ident>[<pid>]`. Line breaks and control characters are escaped.

    ```yaml
    module: output.syslog
    arguments: {level: "{{ 3 if data.status >= 500 else 6 }}", ident: web, address: "localhost:${PORT}"}
    ```
    """

    may_lose = "its receiver cannot confirm"

    def __init__(
        self,
        actor_config: ActorConfig,
        level: Annotated[PerEvent[int], Doc("The severity, from 0, emergency, to 7, debug.")] = 5,
        ident: Annotated[PerEvent[str], Doc("The program's name.")] = "wishbone",
        facility: Annotated[Facility, Doc("The facility.")] = "user",
        address: Annotated[
            str | None, Doc("`host:port` for UDP, or a socket's path. By default, this machine's syslog.")
        ] = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        if isinstance(level, int) and not 0 <= level <= 7:
            raise ArgumentError("level must be from 0 to 7", "level")
        self._level = self.template(level, "level")
        self._ident = self.template(ident, "ident", as_text=True)
        self._facility = _FACILITY_NUMBERS[facility]
        self._link = Link(_destination(address or LOCAL_SOCKET), is_stream=False, timeout=_TIMEOUT)

    def consume_batch(self, batch: Batch) -> None:
        parts = (
            self._level.render_batch(batch),
            self._ident.render_batch(batch),
            batch.field("timestamp"),
            self.encode_messages(batch),
        )
        self.send_in_order(batch, self._link.send, batch.compute(self._message, *parts))

    def stop(self) -> None:
        self._link.close()

    def _message(self, level: Any, ident: str, timestamp: float, record: bytes) -> bytes:
        if str(level) not in tuple("01234567"):
            raise FieldError(f"the level is {level!r:.80}, not a number from 0 to 7")
        moment = time.localtime(timestamp)
        stamp = f"{_MONTHS.split()[moment.tm_mon - 1]} {moment.tm_mday:2} {time.strftime('%H:%M:%S', moment)}"
        text = f"{'_'.join(ident.split())}[{os.getpid()}]: {record.decode(errors='backslashreplace')}"
        return f"<{self._facility * 8 + int(level)}>{stamp} {printable(text)}".encode()


def _destination(address: str) -> Destination:
    host, _, port = address.rpartition(":")
    if "/" in address:
        return address
    if not host or not port.isdigit():
        raise ArgumentError("write the address as host:port, or as the path of a socket", "address")
    return host.strip("[]"), int(port)
