import re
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

_QUOTED = r'"(?:[^"]|"")+"'
_TABLE = re.compile(rf'(?:({_QUOTED}|[^"]+)\.)?({_QUOTED}|[^".]+)')


class Sql(OutputModule):
    """Insert events into a table, all that are waiting in one transaction.

    The data is a mapping of column names to values, unless `columns` says otherwise. Values are bound,
    never put into the statement; a structure is stored as JSON. A row that the database refuses fails
    alone. With `key`, an event that comes again after a crash is stored once.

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
        # By column, whether it holds JSON. It is read again after any error, in case the table has changed.
        self._is_json: dict[str, bool] | None = None

    def consume_batch(self, batch: Batch) -> None:
        self._is_json = self._is_json or self._database.run(self._reflect)
        values = self._columns.render_batch(batch) if self._columns else self.values(batch)
        parts = [batch.set_each("data", batch.compute(self._rows, values)).healthy()]
        while parts:
            part = parts.pop()
            try:
                self._database.run(partial(self._insert, [row for rows in part.payloads for row in rows]))
            except BadRow as error:
                parts += [part[len(part) // 2 :], part[: len(part) // 2]] if len(part) > 1 else []
                if len(part) == 1:
                    part.fail_all(error)
            except (Retry, Undeliverable) as error:
                for rest in part, *parts:
                    rest.fail_all(error)
                break
        if batch.failures:
            self._is_json = None

    def stop(self) -> None:
        self._database.close()

    def _reflect(self, connection: Any) -> dict[str, bool]:
        alchemy = self._database.library
        found = alchemy.inspect(connection).get_columns(self._table, self._schema or None)
        return {column["name"]: isinstance(column["type"], alchemy.JSON) for column in found}

    def _rows(self, value: Any) -> list[Row]:
        return [self._row(one) for one in value] if type(value) is Members else [self._row(value)]

    def _row(self, value: Any) -> Row:
        is_json = self._is_json or {}
        if not isinstance(value, dict) or not value:
            raise FieldError(
                f"a row is a mapping with columns, not {kind_of(value) if value != {} else 'an empty one'}"
            )
        if not value.keys() <= is_json.keys():
            raise FieldError(
                f"{self._table}: {unknown('column', next(name for name in value if name not in is_json), is_json)}"
            )
        if ATOMS.issuperset(map(type, value.values())) and not any(is_json.values()):
            return value
        return {
            name: self._json.encode(item).decode()
            if is_json[name] and item is not None
            else self._database.bindable(item)
            for name, item in value.items()
        }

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
