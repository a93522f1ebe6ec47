import errno
import os
import signal
from contextlib import suppress
from io import BytesIO
from typing import Annotated, Any, Literal

import gevent
from gevent import subprocess

from wishbone.actor.arguments import Doc, PerEvent, Period
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Retry, Undeliverable
from wishbone.actor.event import Event
from wishbone.actor.ports import Output
from wishbone.module.output.base import OutputModule
from wishbone.module.output.shell import as_word, marked, script_and_variables
from wishbone.protocol.base import MAX_ITEM_BYTES

_KEPT_OF_STDERR = 10_000
_SHOWN_OF_STDERR = 300


class Command(OutputModule):
    """Run a command for each event, with the event as a line on its stdin.

    Text is run by `/bin/sh`, so pipes and redirections work; a list is a program and its arguments.
    Either way a value from the event is one word of data, bare or inside quotes, and never syntax,
    unless the command itself passes it to a shell or to `eval`. Put `--` before a value that could
    pass for an option. `tmp.<module>` gets `status` and `stderr`.

    ```yaml
    module: output.command
    arguments:
      command: printf '%s is down' {{ data.host }} | tr a-z A-Z
    ```
    """

    outbox = Output("Each event whose command worked, with the command's stdout as its data, less the final newline.")

    def __init__(
        self,
        actor_config: ActorConfig,
        command: Annotated[PerEvent[str | list[Any]], Doc("What to run.")],
        timeout: Annotated[Period, Doc("Then the command and its children are killed, and the event fails.")] = 60,
        ok_status: Annotated[list[int] | Literal["any"], Doc("Exit statuses that deliver the event.")] = [0],
        retry_status: Annotated[list[int], Doc("Those that have it tried again. Any other fails it.")] = [75],
        merge_stderr: Annotated[bool, Doc("Take stderr as part of stdout.")] = False,
        cwd: Annotated[str | None, Doc("The folder to run in.")] = None,
        environment: Annotated[PerEvent[dict[str, Any]], Doc("More environment variables.")] = {},
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        if not command:
            raise ArgumentError("the command is empty", "command")
        is_shell = isinstance(command, str)
        self._command = self.template(command, "command", as_text=is_shell, escape=marked if is_shell else None)
        self._environment = self.template(environment, "environment")
        self._timeout, self._ok, self._passing, self._cwd = timeout, ok_status, retry_status, cwd
        self._stderr = subprocess.STDOUT if merge_stderr else subprocess.PIPE

    def consume(self, event: Event) -> None:
        command = self._command.render(event)
        variables = {name: as_word(value) for name, value in self._environment.render(event).items()}
        if isinstance(command, str):
            script, values = script_and_variables(command)
            command, variables = ["/bin/sh", "-c", script], variables | values
        status, stdout, stderr = self._run(
            list(map(as_word, command)), variables, self.encode(event) + self.encoder.terminator
        )
        event.tmp[self.name] = {"status": status, "stderr": stderr}
        if self._ok != "any" and status not in self._ok:
            message = f"the command ended with status {status}: {stderr[-_SHOWN_OF_STDERR:]}".removesuffix(": ")
            raise Retry(message) if status in self._passing else Undeliverable(message)
        if self.outbox.is_routed:
            self.outbox.send(event.derive(stdout))

    def _run(self, arguments: list[str], variables: dict[str, str], stdin: bytes) -> tuple[int, str, str]:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._stderr}
        try:
            process = subprocess.Popen(
                arguments, cwd=self._cwd, env=os.environ | variables, start_new_session=True, **pipes
            )
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE):
                raise
            raise Undeliverable(f"cannot run {error.filename or arguments[0]}: {error.strerror}") from None
        tasks: list[Any] = [
            gevent.spawn(_feed, process.stdin, stdin),
            gevent.spawn(_read, process.stdout, MAX_ITEM_BYTES + 1),
            gevent.spawn(_read, process.stderr or BytesIO(), _KEPT_OF_STDERR),
        ]
        try:
            with gevent.Timeout(self._timeout, Undeliverable(f"the command took more than {self._timeout:g} s")):
                _, stdout, stderr = (task.get() for task in tasks)
                status = process.wait()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            gevent.killall(tasks, block=False)
            raise
        if len(stdout) > MAX_ITEM_BYTES and self.outbox.is_routed:
            raise Undeliverable(f"the command printed more than the limit of {MAX_ITEM_BYTES:,} bytes")
        return (
            status,
            stdout.decode(errors="replace").removesuffix("\n"),
            self.stage.secrets.hide(stderr.decode(errors="replace").strip()),
        )


def _feed(pipe: Any, content: bytes) -> bytes:
    # A command need not read its input.
    with suppress(BrokenPipeError), pipe:
        pipe.write(content)
    return b""


def _read(pipe: Any, most: int) -> bytes:
    """Read to the end, so that the command never waits for us, but keep only the start."""
    with pipe:
        kept: bytes = pipe.read(most)
        while pipe.read(65536):
            pass
    return kept
