"""Opens a running router to `top`, `tap` and a browser."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from wishbone.live.control import Control
from wishbone.router.router import Router


@contextmanager
def views_of(router: Router, graph_address: str | None, more: Callable[[], dict[str, Any]]) -> Iterator[None]:
    with ExitStack() as views:
        if graph_address:
            from wishbone.live.web import Web

            web = views.enter_context(closing(Web(graph_address, router, more)))
            router.log.info(f"The graph is at {web.url}")
        try:
            if router.store.folder:
                views.enter_context(closing(Control(router.store.folder.path, router)))
        except OSError as error:
            router.log.warning(f"top and tap cannot attach: {error}")
        yield
