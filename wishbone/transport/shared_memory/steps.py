"""Calls the steps of steps.lua."""

from importlib.resources import files
from typing import Any

import msgpack

from wishbone.transport.redis import Server

_TIMEOUT = 10


class Steps:
    def __init__(self, url: str) -> None:
        self.server = Server(url, None, _TIMEOUT)
        self._script = self.server.client.register_script(files(__package__).joinpath("steps.lua").read_text())

    def __call__(self, name: str, *arguments: Any) -> Any:
        # Redis reads the first version of MessagePack, in which text and bytes are one type.
        with self.server.guard():
            return msgpack.unpackb(self._script(args=[msgpack.packb([name, *arguments], use_bin_type=False)]), raw=True)
