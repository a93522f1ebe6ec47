"""Makes the modules of a blueprint, and notes every mistake on the way."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig, Stage
from wishbone.actor.errors import ArgumentError, describe, unknown
from wishbone.actor.module import Module
from wishbone.actor.secrets import Secrets
from wishbone.actor.template import Templates
from wishbone.config.blueprint import Blueprint, ModuleEntry
from wishbone.config.components import ComponentError, find
from wishbone.config.convert import Converter
from wishbone.config.problems import Place, Problem
from wishbone.config.signature import signature_of
from wishbone.function.module import ModuleFunction
from wishbone.function.template import DEFAULT_FUNCTIONS
from wishbone.module.process.function import Function
from wishbone.protocol.base import Decoder, Encoder

# Components by name and prefix.
Found = dict[tuple[str, str], Any]


class Builder:
    def __init__(self, blueprint: Blueprint, secrets: Secrets | None = None, found: Found | None = None) -> None:
        # Given those of an earlier builder, it uses the same code, whatever the files hold by now.
        self.found = found or {}
        self.problems = list(blueprint.problems)
        self.modules: dict[str, Module] = {}
        # Known even for modules with wrong arguments, so that their routes are checked too.
        self.classes: dict[str, type[Module] | None] = {}
        self._blueprint = blueprint
        self._root = blueprint.root
        self._folder = blueprint.folder
        self._module_functions: dict[str, ModuleFunction | None] = {}
        self.secrets = secrets or Secrets()
        self.templates = Templates(self._template_functions(), self._folder)

    def build_modules(self, stage: Stage, absent: Collection[str]) -> None:
        for name, entry in self._blueprint.module_functions.items():
            place = self._root.at("module_functions", name)
            component = entry and self._find(
                entry.function, "wishbone.function.module", place.at("function"), ModuleFunction
            )
            self._module_functions[name] = (
                self._make(component, entry.arguments, place, self.templates) if entry else None
            )
        for name, module_entry in self._blueprint.modules.items():
            place = self._root.at("modules", name)
            self.classes[name] = None
            if name.startswith("_") or "." in name or not name:
                self.problems.append(Problem(place, f"a module's name cannot start with _ or hold a dot: {name!r}"))
            elif module_entry and name not in absent and (module := self._module(name, module_entry, stage, place)):
                self.modules[name] = module

    def _template_functions(self) -> dict[str, Any]:
        functions: dict[str, Any] = dict(DEFAULT_FUNCTIONS)
        for name, entry in self._blueprint.template_functions.items():
            place = self._root.at("template_functions", name)
            if name in DEFAULT_FUNCTIONS:
                self.problems.append(Problem(place, f"{name!r} is a default template function; choose another name"))
            function = entry and self._find(entry.function, "wishbone.function.template", place.at("function"))
            if entry and isinstance(function, type):
                function = self._make(function, entry.arguments, place)
            elif entry and function:
                function = partial(function, **entry.arguments)
            # A stand-in spares the templates that use a broken function an error of their own.
            functions[name] = function or print
        return functions

    def _module(self, name: str, entry: ModuleEntry, stage: Stage, place: Place) -> Module | None:
        component = self._find(entry.module, "wishbone.module", place.at("module"), Module, or_function=True)
        if component is None:
            return None
        module_class = self.classes[name] = component if isinstance(component, type) else _host_of(component)
        problems_before = len(self.problems)
        config = ActorConfig(
            name,
            stage,
            description=entry.description,
            protocol=self._protocol(entry.protocol, module_class, place.at("protocol")),
            functions={
                queue: self._functions(names, place.at("functions", queue)) for queue, names in entry.functions.items()
            },
            retries=entry.retries,
            keep_failed=entry.keep_failed,
            folder=self._folder,
            make_memory=self._memory(entry.state, module_class, place.at("state")),
        )
        if module_class is Function:
            bound = self._make(component, entry.arguments, place, config, maker=partial(_bind, component))
            module = bound and Function(config, bound)
        elif not isinstance(component, type):
            if entry.arguments:
                self.problems.append(Problem(place.at("arguments"), "a flow takes no arguments"))
            module = module_class(config, component)
        else:
            module = self._make(component, entry.arguments, place, config)
        return module if len(self.problems) == problems_before else None

    def _memory(self, state: str | None, module_class: type[Module], place: Place) -> Any:
        if state in (None, "local"):
            return None
        from wishbone.module.stateful import StatefulModule
        from wishbone.transport.shared_memory.memory import SharedMemory
        from wishbone.transport.shared_memory.steps import Steps

        self.secrets.learn(state)
        try:
            if not state or not state.startswith(("redis://", "rediss://")):
                raise ArgumentError("state takes a URL such as redis://host/0, or local")
            if not issubclass(module_class, StatefulModule):
                raise ArgumentError("only count, acknowledge, fresh, throttle and dedupe can share their state")
            return partial(SharedMemory, Steps(state))
        except ArgumentError as error:
            self.problems.append(Problem(place, str(error)))
            return None

    def _protocol(self, name: str | None, module_class: type[Module], place: Place) -> Any:
        name = name or module_class.default_protocol
        if name is None or module_class.protocol_kind is None:
            return None
        prefix = f"wishbone.protocol.{module_class.protocol_kind}"
        base = Decoder if module_class.protocol_kind == "decode" else Encoder
        if name not in self._blueprint.protocols:
            return self._make(self._find(name, prefix, place, base), {}, place)
        if not (entry := self._blueprint.protocols[name]):
            return None
        component = self._find(entry.protocol, prefix, self._root.at("protocols", name, "protocol"), base)
        return self._make(component, entry.arguments, self._root.at("protocols", name))

    def _functions(self, names: list[str], place: Place) -> list[Callable[[Batch], Batch]]:
        known = self._module_functions
        for index, name in enumerate(names):
            if name not in known:
                self.problems.append(Problem(place.at(index), unknown("module function", name, known)))
        return [function.apply_batch for function in map(known.get, names) if function]

    def _find(self, name: Any, prefix: str, place: Place, base: type = object, *, or_function: bool = False) -> Any:
        try:
            key = repr(name) if isinstance(name, str) else str(id(name)), prefix
            component = self.found[key] = self.found[key] if key in self.found else find(name, prefix, self._folder)
        except ComponentError as error:
            self.problems.append(Problem(place, str(error)))
            return None
        if isinstance(component, type):
            fits = issubclass(component, base)
        else:
            is_async = inspect.iscoroutinefunction(component) or inspect.isasyncgenfunction(component)
            fits = callable(component) and not is_async and (or_function or base is object)
        if not fits:
            wanted = f"{base.__name__} class" + " or a plain function" * or_function
            self.problems.append(Problem(place, f"{getattr(name, '__name__', name)} is not a {wanted}"))
        return component if fits else None

    def _make(self, component: Any, arguments: dict[str, Any], place: Place, *given: Any, maker: Any = None) -> Any:
        """Call a component with `given` and its checked arguments; return None after a mistake."""
        if component is None:
            return None
        # Only modules and module functions, which are given something first, have templates.
        converter = Converter(self.templates if given else None)
        signature = signature_of(component, len(given))
        converted = converter.arguments(arguments, signature)
        self.secrets.learn(converted)
        if getattr(component, "takes_any_argument", False):
            converted = {name: value for name, value in converted.items() if name in signature.parameters}
        try:
            if not converter.errors:
                return (maker or component)(*given, **converted)
        except ArgumentError as error:
            converter.errors.append(error)
        except Exception as error:
            converter.errors.append(ArgumentError(self.secrets.hide(describe(error))))
        self.problems += place.at("arguments").problems(converter.errors)
        return None


def _host_of(component: object) -> Any:
    # Here, since most pipelines have no code of their own, and start sooner without.
    from wishbone.flow.flow import Flow
    from wishbone.module.process.flow import FlowModule

    return FlowModule if isinstance(component, Flow) else Function


def _bind(function: Callable[..., Any], _: ActorConfig, /, **arguments: Any) -> Callable[[Any], Any]:
    return partial(function, **arguments) if arguments else function
