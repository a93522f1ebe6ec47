import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from itertools import groupby
from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, PerEvent, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, FieldError, Retry, Undeliverable, unknown
from wishbone.actor.values import ATOMS, kind_of
from wishbone.module.output.base import Members, OutputModule
from wishbone.protocol.json import JsonEncoder
from wishbone.transport.sql import BadRow, Database, Setup, Timeout, Url, UrlParts

Row = dict[str, Any]
Convert = Callable[[Any], Any]

_QUOTED = r'"(?:[^"]|"")+"'
_TABLE = re.compile(rf'(?:({_QUOTED}|[^"]+)\.)?({_QUOTED}|[^".]+)')


class Sql(OutputModule):
    """Insert events into a table, all that are waiting in one transaction.

    The data is a mapping of column names to values, unless `columns` says otherwise. Values are bound,
    never put into the statement; a structure is stored as JSON. A row that the database refuses fails
    alone. With `key`, an event that comes again after a crash is stored once.

    A JSON column gets any value as JSON, also text and null; leave the column out for SQL's `NULL`. Except
    in SQLite, an array column takes a list, and a timestamp column takes epoch seconds, as UTC.

    ```yaml
    module: output.sql
    arguments:
      url: ${DATABASE_URL}
      setup: ["CREATE TABLE IF NOT EXISTS hosts (name TEXT PRIMARY KEY, status INTEGER)"]
      table: hosts
      columns: {name: "{{ data.host }}", status: "{{ data.status }}"}
      key: name
      on_conflict: update
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        url: Url,
        table: Annotated[str, Doc("The table, or `schema.table`. A name in double quotes may hold dots.")],
        columns: Annotated[PerEvent[dict[str, Any]], Doc("By column, a value or a template.")] = {},
        key: Annotated[
            str | list[str], Doc("The columns of a unique key, for `on_conflict`. For SQLite and PostgreSQL.")
        ] = [],
        on_conflict: Annotated[
            Literal["ignore", "update"], Doc("What to do if a row with that key is there.")
        ] = "ignore",
        batch_size: Annotated[Positive, Doc("The most events in a transaction.")] = 1000,
        connection: Annotated[UrlParts | None, Doc("Parts that complete or override `url`.")] = None,
        setup: Setup = [],
        timeout: Timeout = 30,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._database = Database(url, setup, timeout, connection)
        self._key = [key] if isinstance(key, str) else key
        if self._key and self._database.dialect not in ("sqlite", "postgresql"):
            raise ArgumentError("key works only with SQLite and PostgreSQL", "key")
        if on_conflict == "update" and not self._key:
            raise ArgumentError("on_conflict needs a key", "on_conflict")
        if not (names := _TABLE.fullmatch(table)):
            raise ArgumentError('write table, schema.table or "a.name", with "" for a quote in it', "table")
        self._schema, self._table = map(_unquoted, names.groups(""))
        self._columns = self.template(columns, "columns") if columns else None
        self._updates = on_conflict == "update"
        self.batch_size = batch_size
        self._json = JsonEncoder()
        # The table's columns are read again after any error, in case it has changed.
        self._names: set[str] = set()
        self._converters: dict[str, Convert] = {}

    def consume_batch(self, batch: Batch) -> None:
        if not self._names:
            types = self._database.run(self._reflect)
            self._names = set(types)
            self._converters = {name: convert for name, kind in types.items() if (convert := self._converter(kind))}
        values = self._columns.render_batch(batch) if self._columns else self.values(batch)
        parts = [batch.set_each("data", batch.compute(self._rows, values)).healthy()]
        while parts:
            part = parts.pop()
            try:
                self._database.run(partial(self._insert, [row for rows in part.payloads for row in rows]))
            except BadRow as error:
                if half := len(part) // 2:
                    parts += [part[half:], part[:half]]
                else:
                    part.fail_all(error)
            except (Retry, Undeliverable) as error:
                for rest in part, *parts:
                    rest.fail_all(error)
                break
        if batch.failures:
            self._names = set()

    def stop(self) -> None:
        self._database.close()

    def _reflect(self, connection: Any) -> dict[str, Any]:
        alchemy = self._database.library
        found = alchemy.inspect(connection).get_columns(self._table, self._schema or None)
        return {column["name"]: column["type"] for column in found}

    def _converter(self, kind: Any) -> Convert | None:
        """Say how values become those of a column's type, where the database does not see to it."""
        alchemy = self._database.library
        if isinstance(kind, alchemy.JSON):
            return lambda value: self._json.encode(value).decode()
        if isinstance(kind, alchemy.DateTime) and self._database.dialect != "sqlite":
            return partial(self._timestamp, kind.timezone)
        if isinstance(kind, alchemy.ARRAY):
            convert = self._converter(kind.item_type) or self._database.bindable
            return partial(_array, convert, not isinstance(kind.item_type, alchemy.JSON))
        return None

    def _timestamp(self, has_zone: bool, value: Any) -> Any:
        if type(value) not in (int, float):
            return self._database.bindable(value)
        try:
            moment = datetime.fromtimestamp(value, UTC)
        except (ValueError, OverflowError, OSError):
            raise FieldError(f"{value} is not a time in epoch seconds") from None
        return moment if has_zone else moment.replace(tzinfo=None)

    def _rows(self, value: Any) -> list[Row]:
        return [self._row(one) for one in value] if type(value) is Members else [self._row(value)]

    def _row(self, value: Any) -> Row:
        names, converters = self._names, self._converters
        if not isinstance(value, dict) or not value:
            raise FieldError(
                f"a row is a mapping with columns, not {kind_of(value) if value != {} else 'an empty one'}"
            )
        if not value.keys() <= names:
            raise FieldError(
                f"{self._table}: {unknown('column', next(name for name in value if name not in names), sorted(names))}"
            )
        if not ATOMS.issuperset(map(type, value.values())):
            return {name: converters.get(name, self._database.bindable)(item) for name, item in value.items()}
        if not converters:
            return value
        return value | {name: convert(value[name]) for name, convert in converters.items() if name in value}

    def _insert(self, rows: list[Row], connection: Any) -> None:
        for names, run in groupby(rows, dict.keys):
            connection.execute(self._statement(list(names)), list(run))

    def _statement(self, names: list[str]) -> Any:
        alchemy = self._database.library
        # Columns without types, so that the database itself reads text as a date or a number.
        table = alchemy.table(
            self._table, *map(alchemy.column, dict.fromkeys(names + self._key)), schema=self._schema or None
        )
        if not self._key:
            return alchemy.insert(table)
        statement = import_module(f"sqlalchemy.dialects.{self._database.dialect}").insert(table)
        if self._updates and (changes := {name: statement.excluded[name] for name in names if name not in self._key}):
            return statement.on_conflict_do_update(index_elements=self._key, set_=changes)
        return statement.on_conflict_do_nothing(index_elements=self._key)


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def _array(convert: Convert, may_nest: bool, value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return convert(value) if isinstance(value, dict) else value
    return [
        _array(convert, may_nest, item) if may_nest and isinstance(item, list | tuple) else _element(convert(item))
        for item in value
    ]


def _element(value: Any) -> str | bytes | None:
    """The driver refuses a list of mixed types, such as 1 and 1.5, but the database reads text as any type."""
    if value is None or isinstance(value, str | bytes):
        return value
    return str(value).lower() if isinstance(value, bool) else str(value)
