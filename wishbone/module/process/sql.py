from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, FieldPath, PerEvent, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Undeliverable
from wishbone.actor.module import ProcessModule
from wishbone.actor.retries import UNTRIED
from wishbone.actor.template import is_template
from wishbone.transport.sql import Database, Setup, Timeout, Url, as_mappings

Row = dict[str, Any]

# Statements share a transaction and a trip to the thread, but for no longer than this.
_TRANSACTION_SECONDS = 0.05


class Sql(ProcessModule):
    """Run a statement for each event, and put the rows, as mappings, in it.

    Values reach the statement only as bound `:name` parameters. One that gives no rows, such as an
    `UPDATE`, is committed, and leaves the data as it is. Rows have the form that `input.sql` gives them.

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

    reaches_outside = True
    batch_size = 250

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

    def consume_batch(self, batch: Batch) -> Batch:
        bound = batch.set_each("data", batch.compute(self._bound, self._parameters.render_batch(batch))).healthy()
        results = self._run(bound)
        bound[len(results) :].fail_all(UNTRIED)
        done = batch.healthy()
        found = [rows for rows in results if rows is not None]
        if found and self._mode == "each":
            self.outbox.send_batch(done.expand(found, self._destination))
            return done
        if found:
            done = done.set_each(
                self._destination, found if self._mode == "all" else [next(iter(rows), None) for rows in found]
            )
        self.outbox.send_batch(done)
        return done

    def _bound(self, values: Row) -> Row:
        return {name: self._database.bindable(value) for name, value in values.items()}

    def _run(self, batch: Batch) -> list[list[Row] | None]:
        """Return the results of the first events. One that is refused fails when it is the first."""
        values = batch.payloads
        while values:
            results: list[list[Row] | None] = []
            try:
                self._database.run(partial(self._execute_some, values, results))
                return results
            except Undeliverable as error:
                # The transaction took back those before it, so they run again without it.
                values = values[: min(len(results), len(values) - 1)]
                if not values:
                    batch.fail(0, error)
        return []

    def _execute_some(self, values: Sequence[Row], results: list[list[Row] | None], connection: Any) -> None:
        started = perf_counter()
        for one in values:
            results.append(self._execute(one, connection))
            if perf_counter() - started > _TRANSACTION_SECONDS:
                break

    def stop(self) -> None:
        self._database.close()

    def _execute(self, values: Row, connection: Any) -> list[Row] | None:
        with connection.execute(self._query, values) as result:
            if not result.returns_rows:
                return None
            rows = as_mappings(result.keys(), result.fetchmany(1 if self._mode == "first" else self._max_rows + 1))
        if len(rows) > self._max_rows:
            raise Undeliverable(f"the query gave more than max_rows, {self._max_rows:,}")
        return rows
