"""How much of the processor's time each module took."""

from collections import Counter
from time import thread_time
from typing import Any

import greenlet

from wishbone.actor.actor import CURRENT_MODULE
from wishbone.router.metrics import counts_of
from wishbone.router.router import Router

_REST = "(router and event loop)"


class Profile:
    """Charges the time between two switches to the module whose greenlet ran."""

    def __init__(self) -> None:
        self._seconds: Counter[str] = Counter()
        self._since = thread_time()
        greenlet.settrace(self._on_switch)

    def _on_switch(self, _kind: str, greenlets: Any) -> None:
        now, context = thread_time(), greenlets[0].gr_context
        self._seconds[context.get(CURRENT_MODULE, _REST) if context else _REST] += now - self._since  # type: ignore[assignment]
        self._since = now

    def table(self, router: Router) -> str:
        greenlet.settrace(None)
        width, total = max(map(len, [*self._seconds, "module"])), self._seconds.total() or 1
        lines = [f"{'module':<{width}}  {'seconds':>9}  {'share':>6}  {'events':>13}  {'ns each':>9}"]
        for name, seconds in self._seconds.most_common():
            ports = router.modules[name].ports.values() if name in router.modules else ()
            events = max((counts.out_total + counts.dropped_total for counts in map(counts_of, ports)), default=0)
            each = f"{seconds / events * 1e9:,.0f}" if events else ""
            lines.append(f"{name:<{width}}  {seconds:9.3f}  {seconds / total:6.1%}  {events:13,}  {each:>9}".rstrip())
        return "\n".join(lines)
