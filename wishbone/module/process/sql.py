from functools import partial
from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, FieldPath, PerEvent, Positive
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Undeliverable
from wishbone.actor.event import Event
from wishbone.actor.module import ProcessModule
from wishbone.actor.template import is_template
from wishbone.transport.sql import Database, Setup, Timeout, Url


class Sql(ProcessModule):
    """Run a statement for each event, and put the rows, as mappings, in it.

    Values reach the statement only as bound `:name` parameters. One that gives no rows, such as an
    `UPDATE`, is committed, and leaves the data as it is.

    ```yaml
    module: process.sql
    arguments:
      url: ${DATABASE_URL}
      query: SELECT upper(:host) AS name
      parameters: {host: "{{ data.host }}"}
      rows: first
      destination: data.found
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        url: Url,
        query: Annotated[PerEvent[str], Doc("The statement. It cannot be a template.")],
        parameters: Annotated[PerEvent[dict[str, Any]], Doc("By name, a value or a template.")] = {},
        rows: Annotated[
            Literal["all", "first", "each"], Doc("Store their list, the first or null, or make an event of each.")
        ] = "all",
        destination: Annotated[FieldPath, Doc("The field that gets them.")] = "data",
        max_rows: Annotated[Positive, Doc("An event that gives more fails.")] = 100_000,
        setup: Setup = [],
        timeout: Timeout = 30,
    ) -> None:
        super().__init__(actor_config)
        if is_template(query):
            raise ArgumentError(
                "a query cannot be a template; write :name in it, and give the value in parameters", "query"
            )
        self._database = Database(url, setup, timeout)
        self._query = self._database.library.text(query)
        if unbound := self._query.compile().params.keys() - parameters.keys():
            raise ArgumentError(f"the query has :{min(unbound)}, but parameters does not", "query")
        self._parameters = self.template(parameters, "parameters")
        self._mode, self._destination, self._max_rows = rows, destination, max_rows

    def consume(self, event: Event) -> None:
        values = {name: self._database.bindable(value) for name, value in self._parameters.render(event).items()}
        rows = self._database.run(partial(self._execute, values))
        if rows is not None and self._mode == "each":
            for row in rows:
                one = event.clone()
                one.set(self._destination, row)
                self.outbox.send(one)
            return
        if rows is not None:
            event.set(self._destination, rows if self._mode == "all" else next(iter(rows), None))
        self.outbox.send(event)

    def stop(self) -> None:
        self._database.close()

    def _execute(self, values: dict[str, Any], connection: Any) -> list[dict[str, Any]] | None:
        with connection.execute(self._query, values) as result:
            if not result.returns_rows:
                return None
            rows = [
                dict(row) for row in result.mappings().fetchmany(1 if self._mode == "first" else self._max_rows + 1)
            ]
        if len(rows) > self._max_rows:
            raise Undeliverable(f"the query gave more than max_rows, {self._max_rows:,}")
        return rows
