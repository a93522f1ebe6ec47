"""The names that `wishbone` exports."""

from wishbone.actor.arguments import Bytes, Doc, FieldPath, PerEvent, Period, Positive, Seconds
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, FieldError, Retry, WishboneError
from wishbone.actor.event import Event
from wishbone.actor.module import Module, ProcessModule
from wishbone.actor.ports import Input, Inputs, Output, Outputs
from wishbone.actor.threads import in_thread
from wishbone.actor.values import MISSING
from wishbone.config.blueprint import Blueprint
from wishbone.config.formats import load
from wishbone.config.problems import ConfigError
from wishbone.flow.flow import Flow
from wishbone.flow.host import send
from wishbone.flow.signals import Break, FlowError, Skip
from wishbone.flow.steps import Repeat
from wishbone.function.module import ModuleFunction
from wishbone.module.input.base import InputModule
from wishbone.module.output.base import OutputModule
from wishbone.module.process.threaded import threaded
from wishbone.protocol.base import Decoder, Encoder
from wishbone.protocol.delimited import DelimitedDecoder
from wishbone.router.router import Report, Router

__all__ = [
    "MISSING",
    "ActorConfig",
    "ArgumentError",
    "Batch",
    "Blueprint",
    "Break",
    "Bytes",
    "ConfigError",
    "Decoder",
    "DelimitedDecoder",
    "Doc",
    "Encoder",
    "Event",
    "FieldError",
    "FieldPath",
    "Flow",
    "FlowError",
    "Input",
    "InputModule",
    "Inputs",
    "Module",
    "ModuleFunction",
    "Output",
    "OutputModule",
    "Outputs",
    "PerEvent",
    "Period",
    "Positive",
    "ProcessModule",
    "Repeat",
    "Report",
    "Retry",
    "Router",
    "Seconds",
    "Skip",
    "WishboneError",
    "in_thread",
    "load",
    "send",
    "threaded",
]
