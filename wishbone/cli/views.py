"""Opens a running router to `top`, `tap` and a browser."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from wishbone.cli.run import Runnable
from wishbone.live.control import Control


@contextmanager
def views_of(run: Runnable, graph_address: str | None, more: Callable[[], dict[str, Any]]) -> Iterator[None]:
    router = run.router
    with ExitStack() as views:
        if graph_address:
            from wishbone.live.web import Web

            web = views.enter_context(closing(Web(graph_address, run, more)))
            router.log.info(f"The graph is at {web.url}")
        try:
            if router.store.own:
                views.enter_context(closing(Control(router.store.own.path, run)))
        except OSError as error:
            router.log.warning(f"top and tap cannot attach: {error}")
        yield
