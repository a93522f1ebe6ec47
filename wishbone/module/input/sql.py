from functools import partial
from hashlib import blake2b
from itertools import pairwise
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, Period, Positive
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Retry, Undeliverable, unknown
from wishbone.actor.store import LASTING
from wishbone.module.input.base import InputModule
from wishbone.module.input.positions import Positions
from wishbone.module.input.schedule import BothDays, Cron, Zone, ticks
from wishbone.protocol.base import Reject
from wishbone.transport.sql import Database, Setup, Timeout, Url, as_mappings

Row = dict[str, Any]

_BEFORE_DIGEST = " for query "


class Sql(InputModule):
    """Run a query, once or at intervals. Each row is an event whose data maps columns to values.

    With `cursor`, rows come in the order of those columns, a page at a time, and each only once. The
    position comes from the rows and is saved behind all that came of them. Together the columns must be
    unique and rise, as `[updated_at, id]` do. A row with a null in them is not read, nor is one that
    is committed after a later one was read; to allow for that, have the query leave out the last seconds.
    The position outlasts a run that ends by itself. If the query changes, reading starts over, with a warning.

    Without a cursor, each run reads the whole result into memory.

    A value of a type that JSON cannot hold, such as `inet`, becomes text. Columns with the same name are
    numbered: `id`, `id_2`.

    ```yaml
    module: input.sql
    arguments:
      url: ${DATABASE_URL}
      query: SELECT * FROM orders
      cursor: [created, id]
      interval: 10 seconds
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        url: Url,
        query: Annotated[str, Doc("A `SELECT`, which needs no `ORDER BY` or `LIMIT`.")],
        cursor: Annotated[str | list[str], Doc("Columns of the result that tell new rows from old.")] = [],
        interval: Annotated[Period | None, Doc("The time between runs. Without it or `cron`, there is one.")] = None,
        cron: Cron = None,
        timezone: Zone = None,
        both_days: BothDays = False,
        batch_size: Annotated[Positive, Doc("The rows in a page.")] = 1000,
        setup: Setup = [],
        timeout: Timeout = 30,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._database = Database(url, setup, timeout)
        self._query = self._database.library.text(query.strip().removesuffix(";") + "\n")
        if parameters := self._query.compile().params:
            raise ArgumentError(f"nothing fills :{min(parameters)}; write a literal colon as \\:", "query")
        self._cursor = [cursor] if isinstance(cursor, str) else cursor
        self._ticks = ticks(self.clock, interval, cron, timezone, both_days=both_days)
        self.is_finite = interval is None and cron is None
        self._page_size = batch_size
        self._positions = Positions(self)
        self._key_stem = f"{LASTING}rows by {', '.join(self._cursor)} in {self._database.name}"
        self._key = self._key_stem + _BEFORE_DIGEST + blake2b(self._query.text.encode(), digest_size=8).hexdigest()
        self._last: list[Any] | None = None

    def start(self) -> None:
        saved = self._positions.load() if self._cursor else {}
        for key in saved:
            if key != self._key and key.partition(_BEFORE_DIGEST)[0] == self._key_stem:
                self.log.warning("The query has changed since its cursor was saved, so all rows are read again.")
                self._positions.step(key, None)()
        if last := saved.get(self._key):
            self._last = last
            self.log.notice(f"Resuming after {', '.join(map(str, last))}; --from-start reads all rows again.")

    def run(self) -> None:
        for _ in self._ticks:
            try:
                self.keep_trying(self._read_pages if self._cursor else self._read_all, (Retry,))
            except Undeliverable as error:
                self.emit([], [Reject(0, b"", str(error), is_whole=False)])

    def stop(self) -> None:
        self._positions.save()
        self._database.close()

    def _read_all(self) -> None:
        rows = self._database.run(partial(_fetch, self._query, {}))
        for start in range(0, len(rows), self._page_size):
            self.emit(rows[start : start + self._page_size])

    def _read_pages(self) -> None:
        has_more = True
        while has_more:
            values = {f"cursor_{index}": self._bound(value) for index, value in enumerate(self._last or ())}
            # One row more than a page shows whether the page ends between rows that the cursor cannot tell apart.
            rows = self._database.run(partial(_fetch, self._next_page(), values))
            if rows and (absent := [name for name in self._cursor if name not in rows[0]]):
                raise Undeliverable(f"cursor: {unknown('column', absent[0], rows[0])}")
            positions = [[row[name] for name in self._cursor] for row in rows]
            if any(earlier == later for earlier, later in pairwise(positions)):
                raise Undeliverable(f"two rows have the same {', '.join(self._cursor)}; add a unique column to cursor")
            if self._last in positions:
                raise Undeliverable(
                    f"the row at {', '.join(map(str, self._last or ()))} came again, because its "
                    f"{', '.join(self._cursor)} cannot be read exactly; cast it to another type in the query"
                )
            has_more, page = len(rows) > self._page_size, rows[: self._page_size]
            if page:
                self._last = positions[len(page) - 1]
                self.emit(page, on_settled=self._positions.step(self._key, self._last, len(page)))
                self._positions.wait_below_cap()

    def _bound(self, value: Any) -> Any:
        """PostgreSQL reads text as the column's type. As a double, 0.1 would be less than the `real` it came from."""
        return repr(value) if isinstance(value, float) and self._database.dialect == "postgresql" else value

    def _next_page(self) -> Any:
        alchemy = self._database.library
        source = self._query.columns(*map(alchemy.column, self._cursor)).subquery("source")
        columns = [source.c[name] for name in self._cursor]
        page = (
            alchemy.select(alchemy.literal_column("*"))
            .select_from(source)
            .where(*(column.is_not(None) for column in columns))
        )
        if self._last:
            bounds = [alchemy.bindparam(f"cursor_{index}") for index in range(len(columns))]
            later = [
                alchemy.and_(*(columns[tie] == bounds[tie] for tie in range(at)), columns[at] > bounds[at])
                for at in range(len(columns))
            ]
            # The first test says nothing new, but lets the database use an index.
            page = page.where(columns[0] >= bounds[0], alchemy.or_(*later))
        return page.order_by(*columns).limit(self._page_size + 1)


def _fetch(statement: Any, values: Row, connection: Any) -> list[Row]:
    result = connection.execute(statement, values)
    return as_mappings(result.keys(), result.all())
