"""Runs a custom action that was written for Flows."""

import logging
import sys
from types import ModuleType, SimpleNamespace
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, Period
from wishbone.actor.config import ActorConfig
from wishbone.actor.envelope import Fields
from wishbone.actor.errors import ArgumentError
from wishbone.actor.event import Event
from wishbone.actor.module import ProcessModule
from wishbone.config.components import ComponentError, find


class ActionInput:
    def __init__(self, event: Any = None, message: Any = "", sender: str = "", receiver: str = "*") -> None:
        self.file_system_event, self.message, self.sender, self.receiver = event, message, sender, receiver


class Action:
    """What `flows.Actions.Action` gives such a file."""

    type = ""
    # Set by the host before the constructor runs, since that calls `on_init`. A subclass may want `host` for itself.
    _wishbone_host: "ActionHost"

    def __init__(self, name: str, configuration: Any, managed_input: list[str]) -> None:
        self.name, self.configuration, self.monitored_input, self.is_running = name, configuration, managed_input, True
        self.on_init()

    def on_init(self) -> None: ...

    def on_cycle(self) -> None: ...

    def on_input_received(self, action_input: ActionInput | None = None) -> None: ...

    def on_stop(self) -> None: ...

    def send_message(self, output: Any) -> None:
        self._wishbone_host.send(output, None)

    def send_output(self, output: ActionInput) -> None:
        self._wishbone_host.send(output.message, output.file_system_event)


class _CaseBlind(dict[str, str | None]):
    def __getitem__(self, key: str) -> str | None:
        return super().__getitem__(key.lower())

    def __contains__(self, key: object) -> bool:
        return super().__contains__(str(key).lower())

    def get(self, key: str, default: Any = None, /, *, fallback: Any = None) -> Any:
        return super().get(key.lower(), fallback if default is None else default)


class ActionHost(ProcessModule):
    """Run a custom action that was written for Flows, unchanged. The router keeps running for its cycles.

    A message is an event's data, its sender `tmp.sender`, and its file event the field `file`.

    ```yaml
    module: process.action
    arguments: {action: ./EchoAction.py:EchoAction, configuration: {greeting: hello}}
    ```
    """

    is_serving = True

    def __init__(
        self,
        actor_config: ActorConfig,
        action: Annotated[str, Doc("Its file and class.")],
        name: Annotated[str | None, Doc("Its section's name; by default, the module's.")] = None,
        configuration: Annotated[dict[str, str | None], Doc("The keys of its section.")] = {},
        cycle: Annotated[Period, Doc("The time between calls of `on_cycle`.")] = 0.5,
    ) -> None:
        super().__init__(actor_config)
        _provide_flows()
        try:
            self._class = find(action, "wishbone.module", actor_config.folder)
        except ComponentError as error:
            raise ArgumentError(str(error), "action") from None
        self._action_name, self._cycle = name or self.name, cycle
        self._configuration = _CaseBlind({key.lower(): value for key, value in configuration.items()})
        self._timer = self.timer(self._on_cycle)
        self._event: Event | None = None
        self._has_sent = False
        self._fields: Fields | None = None

    def start(self) -> None:
        self._action = self._class.__new__(self._class)
        self._action._wishbone_host, self._action.LOGGER = self, logging.Logger(self._action_name)
        self._action.LOGGER.addHandler(_ToLog(self))
        inputs = [name.strip() for name in (self._configuration.get("input") or "").split(",") if name.strip()]
        self._action.__init__(self._action_name, self._configuration, inputs)
        self._timer.start(self._cycle)

    def consume(self, event: Event) -> None:
        # The events of a batch mostly have the same sender and file.
        _, row, envelope, _ = event._record
        if (fields := envelope.fields_of(row)) is not self._fields:
            self._fields, self._file, self._sender = fields, event.get("file", None), event.get("tmp.sender", "")
        self._event, self._has_sent = event, False
        try:
            self._action.on_input_received(
                ActionInput(self._file and _file_event(self._file), event.data, self._sender)
            )
        finally:
            self._event = None

    def flush(self) -> None:
        if self._action.is_running and self.stage.is_stopping():
            # Now, while what it sends can still be delivered.
            self._action.is_running = False
            self._timer.cancel()
            self._action.on_stop()

    def send(self, message: Any, file_event: Any) -> None:
        if message is None:
            self.log.error("Dropped a message that is None.")
            return
        event = self._event.answer(message, not self._has_sent) if self._event else Event(message)
        self._has_sent = True
        if file_event:
            moved_to = getattr(file_event, "dest_path", None)
            paths = (
                {"path": moved_to, "previous_path": file_event.src_path} if moved_to else {"path": file_event.src_path}
            )
            event.set("file", {"event": file_event.event_type, "is_directory": file_event.is_directory, **paths})
        self.outbox.send(event)

    def _on_cycle(self) -> None:
        self._timer.start(self._cycle)
        self._action.on_cycle()


class _ToLog(logging.Handler):
    def __init__(self, module: ActionHost) -> None:
        super().__init__()
        self._log = module.log

    def emit(self, record: logging.LogRecord) -> None:
        log = self._log
        (log.debug, log.debug, log.info, log.warning, log.error)[min(record.levelno // 10, 4)](record.getMessage())


def _file_event(file: dict[str, Any]) -> SimpleNamespace:
    paths = (
        {"src_path": file["previous_path"], "dest_path": file["path"]}
        if "previous_path" in file
        else {"src_path": file["path"]}
    )
    return SimpleNamespace(event_type=file["event"], is_directory=file["is_directory"], **paths)


def _provide_flows() -> None:
    """Make `flows.Actions.Action` importable, in this process only."""
    if getattr(sys.modules.get("flows.Actions.Action"), "Action", None) is not Action:
        flows, actions, action = map(ModuleType, ("flows", "flows.Actions", "flows.Actions.Action"))
        vars(flows)["Actions"], vars(actions)["Action"] = actions, action
        vars(action).update(Action=Action, ActionInput=ActionInput)
        sys.modules.update({one.__name__: one for one in (flows, actions, action)})
