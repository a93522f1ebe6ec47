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
from wishbone.function.module import ModuleFunction
from wishbone.module.input.base import InputModule
from wishbone.module.output.base import OutputModule
from wishbone.protocol.base import Decoder, Encoder
from wishbone.protocol.delimited import DelimitedDecoder
from wishbone.router.router import Report, Router

__all__ = [
    "MISSING",
    "ActorConfig",
    "ArgumentError",
    "Batch",
    "Blueprint",
    "Bytes",
    "ConfigError",
    "Decoder",
    "DelimitedDecoder",
    "Doc",
    "Encoder",
    "Event",
    "FieldError",
    "FieldPath",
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
    "Report",
    "Retry",
    "Router",
    "Seconds",
    "WishboneError",
    "in_thread",
    "load",
]
