"""Sends SQL text to Trino."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sqlglot import exp

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.retrying import patiently
from airflow_provider_mesh.core.common.secrets import remember
from airflow_provider_mesh.core.warehouse.base import Busy, Row, WarehouseError, is_busy

_RUNNING = "SELECT query_id FROM system.runtime.queries WHERE source LIKE ? AND state NOT IN ('FINISHED', 'FAILED')"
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
            from trino import dbapi, exceptions
        except ImportError:
            raise MeshError("Trino needs its driver. Install the extra: airflow-provider-mesh[trino]") from None
        self.catalog, self.server = catalog, f"{parameters['host']}:{parameters['port']}"
        self._running: Any = None
        self.id = uuid.uuid4().hex[:12]
        """It ends the source that Trino lists for each query."""
        self._errors = (exceptions.Error, exceptions.HttpError, OSError)
        given = {**parameters, "source": f"{parameters.get('source', 'mesh')}-{self.id}"}
        session = _http_session(given.pop("verify", True))
        try:
            self._db = dbapi.connect(
                catalog=catalog,
                timezone="UTC",
                auth=_login(method, credentials),
                http_session=session,
                legacy_prepared_statements=False,
                **given,
            )
        except (exceptions.Error, OSError, TypeError) as error:
            raise WarehouseError(f"cannot connect to Trino at {self.server}: {error}") from None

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

    def roll_back(self, table: exp.Table, snapshot: int) -> None:
        """Brings an Iceberg table back to a snapshot."""
        try:
            self.run(f"ALTER TABLE {table.sql('trino')} EXECUTE rollback_to_snapshot({snapshot:d})")
        except WarehouseError as error:
            if getattr(error.__cause__, "error_name", "") != "PROCEDURE_NOT_FOUND":
                raise
            # Before Trino 469 there is only the stored procedure, which is deprecated since.
            procedure = exp.table_("rollback_to_snapshot", "system", table.catalog or self.catalog, quoted=True)
            self.call(procedure, table.db, table.name, snapshot)

    def end_queries_of(self, client_id: str) -> None:
        """Kills another client's queries and waits for them to end. They outlive a killed client, and may commit."""

        def kill_running() -> None:
            running = self.run(_RUNNING, [f"%-{client_id}"]).rows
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


def _http_session(verify: bool | str) -> Any:
    from trino import client

    session = client.TrinoRequest.http.Session()
    session.verify = verify
    # Otherwise REQUESTS_CA_BUNDLE would win over the connection's own setting.
    session.request = partial(session.request, verify=verify)
    return session


def _login(method: str, credentials: Sequence[str]) -> Any:
    from trino import auth

    if method == "jwt-file":
        # For each connection, as such a file is renewed.
        remember(token := Path(*credentials).read_text(encoding="utf-8").strip())
        return auth.JWTAuthentication(token)
    special = {"jwt": auth.JWTAuthentication, "certificate": auth.CertificateAuthentication}
    return special.get(method, auth.BasicAuthentication)(*credentials) if credentials else None
