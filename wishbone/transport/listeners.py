"""Listening sockets, which the instances of a router share."""

import socket
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from gevent.monkey import get_original

from wishbone.actor.arguments import Doc, Port
from wishbone.actor.module import Module

ListenAddress = Annotated[str, Doc("Where to listen; `0.0.0.0` is everywhere.")]
ListenPort = Annotated[Port, Doc("With 0, a free port is chosen and logged.")]

_BACKLOG = 1024

# The kind and port of each shared socket of this process.
_places: WeakKeyDictionary[Any, tuple[socket.SocketKind, int]] = WeakKeyDictionary()


def listen(
    module: Module, address: str, port: int, kind: socket.SocketKind, *, is_shared: bool = False, only_six: bool = False
) -> Any:
    """Return a bound socket that never blocks.

    With `is_shared`, other programs may have the port too. With `only_six`, `::` does not take IPv4.
    """
    instance = module.stage.instance

    def take_free_port() -> int:
        # Alone, or we could come to share a port with another router.
        with _bound(address, port, kind, is_shared, only_six) as probe:
            return int(probe.getsockname()[1])

    if instance.count > 1:
        # After a reload, a sibling may still hold the port under another name or address; so it is tried only once.
        has_twin = any(place == (kind, port) and other.fileno() >= 0 for other, place in _places.items())
        taker = f"{module.name} at {address}" if has_twin or not port else "a module"
        port, is_shared = instance.agree(f"{taker} listens on {kind} {port}", take_free_port), True
    listener = _bound(address, port, kind, is_shared, only_six)
    if is_shared:
        _places[listener] = kind, port
    if kind == socket.SOCK_STREAM:
        listener.listen(_BACKLOG)
    listener.setblocking(False)
    return listener


def _bound(address: str, port: int, kind: socket.SocketKind, is_shared: bool, only_six: bool) -> Any:
    # It never blocks, so it needs no wrapper of gevent's, which a server would throw away.
    listener = get_original("socket", "socket")(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, is_shared)
        if only_six and listener.family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
        listener.bind((address, port))
    except OSError as error:
        listener.close()
        raise OSError(error.errno, f"cannot listen on {address}:{port}: {error.strerror}") from None
    return listener
