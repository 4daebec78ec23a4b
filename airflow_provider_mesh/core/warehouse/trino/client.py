"""Sends SQL text to Trino."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sqlglot import exp

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.retrying import patiently
from airflow_provider_mesh.core.warehouse.base import Busy, Row, WarehouseError, is_busy

_RUNNING = "SELECT query_id FROM system.runtime.queries WHERE source = ? AND state NOT IN ('FINISHED', 'FAILED')"
_PATIENCE_SECONDS = 300


class Reply(NamedTuple):
    """What a statement returned, with each column's name and type."""

    columns: list[tuple[str, str]]
    rows: list[Row]
    written: int


class Client:
    """One connection through Trino's driver."""

    def __init__(self, catalog: str, method: str, credentials: Sequence[str], parameters: Mapping[str, Any]) -> None:
        try:
            from trino import auth, dbapi, exceptions
        except ImportError:
            raise MeshError("Trino needs its driver. Install the extra: airflow-provider-mesh[trino]") from None
        self.catalog, self.server = catalog, f"{parameters['host']}:{parameters['port']}"
        self._running: Any = None
        self.id = uuid.uuid4().hex[:12]
        """Trino lists it as the source of each query."""
        self._errors = (exceptions.Error, exceptions.HttpError, OSError)
        special = {"jwt": auth.JWTAuthentication, "certificate": auth.CertificateAuthentication}
        login = special.get(method, auth.BasicAuthentication)
        self._db = dbapi.connect(
            catalog=catalog,
            source=_source(self.id),
            timezone="UTC",
            auth=login(*credentials) if credentials else None,
            legacy_prepared_statements=False,
            **parameters,
        )

    def run(self, text: str, parameters: Sequence[Any] = ()) -> Reply:
        """Runs a statement. Raises `WarehouseError` if that fails."""
        cursor = self._running = self._db.cursor()
        try:
            rows = cursor.execute(text, list(parameters) or None).fetchall()
        except self._errors as error:
            raise WarehouseError(getattr(error, "message", None) or str(error)) from error
        except BaseException:
            # A timeout or a signal.
            self.interrupt()
            raise
        columns = [(column.name, column.type_code) for column in cursor.description or ()]
        return Reply(columns, [tuple(row) for row in rows], max(cursor.rowcount, 0))

    def interrupt(self) -> None:
        """Cancels the query that is running, if any."""
        with suppress(*self._errors):
            if self._running:
                self._running.cancel()

    def call(self, procedure: exp.Table, *arguments: str | int) -> None:
        """Calls a stored procedure."""
        listed = exp.Tuple(expressions=[*map(exp.convert, arguments)])
        self.run(f"CALL {procedure.sql('trino')}{listed.sql('trino')}")

    def end_queries_of(self, client_id: str) -> None:
        """Kills another client's queries and waits for them to end. They outlive a killed client, and may commit."""

        def kill_running() -> None:
            running = self.run(_RUNNING, [_source(client_id)]).rows
            for (query,) in running:
                # It may have just ended, or be past the point of no return.
                with suppress(WarehouseError):
                    self.call(exp.table_("kill_query", "runtime", "system"), query, "Its task has ended.")
            if running:
                raise Busy(f"the query {running[0][0]} of an earlier try is still running. Kill it.")

        if client_id != self.id:
            patiently(kill_running, is_busy, seconds=_PATIENCE_SECONDS, waiting_for="an earlier try to end")

    def close(self) -> None:
        """Ends the connection."""
        self._db.close()


def _source(client_id: str) -> str:
    return f"mesh-{client_id}"
