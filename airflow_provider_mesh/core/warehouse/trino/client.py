"""Sends SQL text to Trino."""

import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sqlglot import exp

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.warehouse.base import Row, WarehouseError
from airflow_provider_mesh.core.warehouse.trino import TrinoConnection

_RUNNING = "SELECT query_id FROM system.runtime.queries WHERE source = ? AND state NOT IN ('FINISHED', 'FAILED')"
_PATIENCE_SECONDS = 300


class Result(NamedTuple):
    columns: list[tuple[str, str]]
    rows: list[Row]
    written: int


class Client:
    def __init__(self, connection: TrinoConnection) -> None:
        try:
            from trino import auth, dbapi, exceptions
        except ImportError:
            raise MeshError("Trino needs its driver. Install the extra: airflow-provider-mesh[trino]") from None
        self.id = uuid.uuid4().hex[:12]
        """Trino lists it as the source of each query."""
        self._errors = (exceptions.Error, exceptions.HttpError, OSError)
        special = {"jwt": auth.JWTAuthentication, "certificate": auth.CertificateAuthentication}
        login = special.get(connection.method, auth.BasicAuthentication)
        self._db = dbapi.connect(
            catalog=connection.catalog,
            source=_source(self.id),
            timezone="UTC",
            auth=login(*connection.credentials) if connection.credentials else None,
            legacy_prepared_statements=False,
            **connection.parameters,
        )

    def run(self, text: str, parameters: Sequence[Any] = ()) -> Result:
        cursor = self._db.cursor()
        try:
            rows = cursor.execute(text, list(parameters) or None).fetchall()
        except self._errors as error:
            raise WarehouseError(getattr(error, "message", None) or str(error)) from error
        except BaseException:
            # A timeout or a signal.
            with suppress(*self._errors):
                cursor.cancel()
            raise
        columns = [(column.name, column.type_code) for column in cursor.description or ()]
        return Result(columns, [tuple(row) for row in rows], max(cursor.rowcount, 0))

    def call(self, procedure: exp.Table, *arguments: str | int) -> None:
        listed = exp.Tuple(expressions=[*map(exp.convert, arguments)])
        self.run(f"CALL {procedure.sql('trino')}{listed.sql('trino')}")

    def end_queries_of(self, client_id: str) -> None:
        """A query outlives a client that was killed, and may still commit."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while client_id != self.id and (running := self.run(_RUNNING, [_source(client_id)]).rows):
            if time.monotonic() > deadline:
                raise WarehouseError(f"the query {running[0][0]} of an earlier try is still running. Kill it.")
            for (query,) in running:
                # It may have just ended, or be past the point of no return.
                with suppress(WarehouseError):
                    self.call(exp.table_("kill_query", "runtime", "system"), query, "Its task has ended.")
            time.sleep(0.5)

    def close(self) -> None:
        self._db.close()


def _source(client_id: str) -> str:
    return f"mesh-{client_id}"
