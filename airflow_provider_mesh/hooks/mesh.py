"""Opens a project's warehouse from Airflow."""

import os
import tempfile
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook

from airflow_provider_mesh.compat import conf
from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.errors import MeshError

if TYPE_CHECKING:
    from airflow_provider_mesh.core.execution.session import Announce, Session
    from airflow_provider_mesh.core.loaders.config.config import Config


def mesh_home() -> Path:
    return Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser().resolve() / "mesh"


class MeshHook(BaseHook):
    """`project` is the project's folder. `conn_id`, if given, replaces the gateway's connection."""

    def __init__(
        self, project: str | Path, *, gateway: str | None = None, conn_id: str | None = None, environment: str = "prod"
    ) -> None:
        super().__init__()
        self.root, self.gateway, self.conn_id, self.environment = Path(project).resolve(), gateway, conn_id, environment

    @cached_property
    def config(self) -> "Config":
        from airflow_provider_mesh.core.loaders.config.config import load_config

        home = None if self._can_hold_data() else mesh_home() / self._lasting_name()
        connection = self._connection(self.conn_id)
        state = self._connection(connection.pop("state_conn_id", None)) if connection else None
        return load_config(self.root, self.gateway, connection=connection, state_connection=state, data_home=home)

    def session(
        self, *, read_only: bool = False, announce: "Announce" = lambda *_: None
    ) -> AbstractContextManager["Session"]:
        """Waits its turn for a DuckDB file."""
        from airflow_provider_mesh.core.execution.session import open_session

        return open_session(self.config, environment=self.environment, read_only=read_only, announce=announce)

    def get_records(self, sql: str, parameters: list[Any] | None = None) -> list[tuple[Any, ...]]:
        with self.session() as session:
            return session.warehouse.fetch(sql, parameters or ())

    def _can_hold_data(self) -> bool:
        default = Path(tempfile.gettempdir(), "airflow", "dag_bundles")
        checkouts = Path(conf.get("dag_processor", "dag_bundle_storage_path", fallback=None) or default).resolve()
        return os.access(self.root, os.W_OK) and not self.root.is_relative_to(checkouts)

    def _lasting_name(self) -> str:
        """A checkout's own folder is named for its commit, so a project at its top goes by the bundle's name."""
        from airflow_provider_mesh.core.loaders.config.config import load_config

        folder = self.root
        if folder.name == "tracking_repo" or folder.parent.name == "versions":
            folder = folder.parent if folder.name == "tracking_repo" else folder.parent.parent
        return load_config(self.root, self.gateway, for_shape=True).settings["project"].read(str, "") or folder.name

    def _connection(self, conn_id: str | None) -> dict[str, Any] | None:
        if not conn_id:
            return None
        found = self.get_connection(conn_id)
        secrets.remember(found.password)
        extra = found.extra_dejson
        if found.conn_type != "duckdb":
            given = {
                "host": found.host,
                "port": found.port,
                "user": found.login,
                "password": found.password,
                "database": found.schema,
            }
            if found.conn_type == "trino":
                # As Apache's Trino provider spells them. Models name their own schemas.
                given |= {
                    "database": None,
                    "http_scheme": extra.pop("protocol", None),
                    "method": extra.pop("auth", None),
                }
                given["jwt_token"] = extra.pop("jwt__token", None)
            return {"type": found.conn_type} | {key: value for key, value in given.items() if value} | extra
        if not (database := extra.get("database") or found.host):
            raise MeshError(f"the connection {conn_id} names no file. Put the warehouse's path in its host.")
        return {
            "type": "duckdb",
            "database": database,
            "extensions": extra.get("extensions"),
            "connector_config": extra.get("settings"),
        }
