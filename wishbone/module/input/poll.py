from typing import Annotated, Any
from urllib.parse import urljoin

from wishbone.actor.arguments import Doc, FieldPath, PerEvent, Period, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, FieldError, Retry, Undeliverable, describe
from wishbone.actor.paths import parse_path, read
from wishbone.actor.receipt import UNWATCHED
from wishbone.actor.values import MISSING, kind_of
from wishbone.module.input.base import InputModule
from wishbone.module.input.positions import Positions
from wishbone.module.input.schedule import BothDays, Cron, Zone, ticks
from wishbone.module.requests import RequestingModule, Target
from wishbone.protocol.base import Decoded, Reject
from wishbone.transport.http_client import Reply, origin_of


class Poll(RequestingModule, InputModule):
    """Fetch a URL at intervals, follow its pages, and remember how far that came.

    An answer that is a list gives an event for each item. With a protocol, the answer is decoded by
    that instead. The next page is the `Link` header's `rel="next"`, and must be on the same host.
    A poll that takes long puts off the next one. A passing fault is retried at the same page; any
    other ends that poll with a failed event.

    The request's templates see `cursor`. It is saved once a whole poll is safely dealt with, and
    is the greatest value of `cursor_field` so far, or else what `next_cursor` gave for the last page.

    ```yaml
    module: input.poll
    arguments:
      url: "${API_URL}/orders?after={{ cursor }}"
      interval: 1 minute
      items: orders
      cursor_field: id
      start_cursor: 0
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        interval: Annotated[Period | None, Doc("The time between polls. Without it or `cron`, there is one.")] = None,
        cron: Cron = None,
        timezone: Zone = None,
        both_days: BothDays = False,
        items: Annotated[FieldPath | None, Doc("The path in the answer of the list of items.")] = None,
        next_page: Annotated[
            PerEvent[str | None],
            Doc("Gives the next page's URL, or nothing, from `reply` and `page`, which counts from 1."),
        ] = None,
        cursor_field: Annotated[FieldPath | None, Doc("The path in an item of a value that rises.")] = None,
        next_cursor: Annotated[PerEvent[str | None], Doc("Gives the cursor from `reply` and `cursor`.")] = None,
        start_cursor: Annotated[Any, Doc("The cursor of the first poll.")] = "",
        max_pages: Annotated[Positive, Doc("A poll with more pages fails.")] = 10_000,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        if cursor_field and next_cursor:
            raise ArgumentError("give either cursor_field or next_cursor", "next_cursor")
        self._ticks = ticks(self.clock, interval, cron, timezone, both_days=both_days)
        self.is_finite = interval is None and cron is None
        self._items, self._cursor_field = parse_path(items), parse_path(cursor_field)
        self._next_page = next_page and self.template(next_page, "next_page", as_text=True)
        self._next_cursor = next_cursor and self.expression(next_cursor, "next_cursor")
        self._cursor = start_cursor
        self._cursor_key = f"cursor by {cursor_field or next_cursor}" if cursor_field or next_cursor else None
        self._max_pages = max_pages
        self._positions = Positions(self)

    def start(self) -> None:
        if self._cursor_key and self._cursor_key in (saved := self._positions.load()):
            self._cursor = saved[self._cursor_key]
            self.log.notice(f"Resuming after the cursor {self._cursor}; --from-start starts over.")

    def run(self) -> None:
        for _ in self._ticks:
            try:
                self._poll()
            except Exception as error:
                self.emit([], [Reject(0, b"", describe(error), is_whole=False)])

    def stop(self) -> None:
        self._positions.save()
        super().stop()

    def _poll(self) -> None:
        cursor, seen = self._cursor, set()
        [target] = self.targets(_context(cursor=cursor))
        while target:
            seen.add(target.url)
            reply = self._fetch(target)
            decoded = self._decode(reply)
            context = _context(reply=reply.body, page=len(seen), cursor=cursor)
            cursor = self._advanced(cursor, decoded.payloads, context)
            self.emit(
                *decoded,
                on_settled=self._positions.step("page", None, len(decoded.payloads)) if self._cursor_key else None,
            )
            self._positions.wait_below_cap()
            target = self._next_target(target, reply, context, seen)
        if self._cursor_key and cursor != self._cursor:
            self._cursor = cursor
            self._positions.step(self._cursor_key, cursor)()

    def _fetch(self, target: Target) -> Reply:
        def attempt() -> Reply:
            if not (reply := self.request(target)).is_ok:
                raise self.refusal(target, reply)[0]
            return reply

        return self.keep_trying(attempt, (Retry,))

    def _decode(self, reply: Reply) -> Decoded:
        if self.config.protocol and not self._items:
            decoded = self.decoder.decode_message(reply.content)
            is_one_list = len(decoded.payloads) == 1 and isinstance(decoded.payloads[0], list)
            return Decoded(decoded.payloads[0]) if is_one_list else decoded
        found = read(reply.body, self._items)
        if self._items and not isinstance(found, list):
            raise FieldError(f"in the answer, {'.'.join(map(str, self._items))} is {kind_of(found)}, not a list")
        return Decoded(found if isinstance(found, list) else [found] * bool(reply.content))

    def _advanced(self, cursor: Any, items: list[Any], context: Batch) -> Any:
        if self._next_cursor:
            [given] = self._next_cursor.render_batch(context, if_absent=None)
            return cursor if given in (None, "") else given
        values = [read(item, self._cursor_field) for item in items] if self._cursor_field else []
        if MISSING in values:
            raise FieldError("an item lacks cursor_field")
        return max(values if cursor == "" else [cursor, *values], default=cursor)

    def _next_target(self, target: Target, reply: Reply, context: Batch, seen: set[str]) -> Target | None:
        link = self._next_page.render_batch(context, if_absent="")[0].strip() if self._next_page else reply.next_link
        if link in ("", "None", None):
            return None
        url = urljoin(target.url, link)
        if origin_of(url) != origin_of(target.url):
            raise Undeliverable(f"the next page is on {origin_of(url)}, which must not get our credentials")
        if url in seen or len(seen) == self._max_pages:
            raise Undeliverable(
                "the pages go round in a circle" if url in seen else "there are more pages than max_pages"
            )
        return target._replace(url=url)


def _context(**fields: Any) -> Batch:
    """Make a stand-in event, for templates to see these fields. An error in them is raised."""
    return Batch.of([None], UNWATCHED, fields)
