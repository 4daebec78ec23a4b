"""Opens a project's warehouse from Airflow."""

import os
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook

from airflow_provider_mesh.compat import is_in_checkout, lasting_name
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.loaders.checkouts import folder_name, is_checkout
from airflow_provider_mesh.hooks.connections import find_connection, with_iam_token
from airflow_provider_mesh.hooks.masking import mask_secrets_in_airflow

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api


def mesh_home() -> Path:
    """Returns the folder in Airflow's home for cached manifests, and for DuckDB files that a project cannot keep."""
    return Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser().resolve() / "mesh"


class MeshHook(BaseHook):
    """Connects to the warehouse of the project in the folder `project`. `conn_id` replaces the gateway's connection."""

    def __init__(
        self, project: str | Path, *, gateway: str | None = None, conn_id: str | None = None, environment: str = "prod"
    ) -> None:
        super().__init__()
        self.root, self.gateway, self.conn_id, self.environment = Path(project).resolve(), gateway, conn_id, environment

    @cached_property
    def config(self) -> "api.Config":
        """The project's config, with the Airflow connection in it."""
        from airflow_provider_mesh.core import api

        mask_secrets_in_airflow()
        home = self._data_home()
        connection = _settings_of(self.conn_id)
        state = _settings_of(connection.pop("state_conn_id", None)) if connection else None
        return api.load_config(self.root, self.gateway, connection=connection, state_connection=state, data_home=home)

    def session(
        self, *, read_only: bool = False, announce: "api.Announce" = lambda *_: None
    ) -> AbstractContextManager["api.Session"]:
        """Opens a session on the warehouse and its state. It waits while another process has a DuckDB file open."""
        from airflow_provider_mesh.core import api

        return api.open_session(self.config, environment=self.environment, read_only=read_only, announce=announce)

    def get_records(self, sql: str, parameters: list[Any] | None = None) -> list[tuple[Any, ...]]:
        """Runs SQL in the warehouse, and returns its rows."""
        with self.session() as session:
            return session.warehouse.fetch(sql, parameters or ())

    def _data_home(self) -> Path | None:
        """Returns the folder for DuckDB files with relative paths, if the project's own cannot keep them."""
        from airflow_provider_mesh.core import api

        is_passing = is_in_checkout(self.root) or any(map(is_checkout, [self.root, *self.root.parents]))
        if not is_passing and os.access(self.root, os.W_OK):
            return None
        if named := api.load_config(self.root, self.gateway, for_shape=True).settings["project"].read(str, ""):
            return mesh_home() / named
        home = mesh_home() / lasting_name(self.root)
        if is_checkout(self.root):
            # Under git-sync, release 0.1.0 named this folder for the commit.
            earlier, home = home, mesh_home() / folder_name(self.root)
            with suppress(OSError):
                earlier.rename(home)
        return home


def _settings_of(conn_id: str | None) -> dict[str, Any] | None:
    from airflow_provider_mesh.core import api

    if not conn_id:
        return None
    found = find_connection(conn_id)
    try:
        adapter = api.adapter_for(found.type)
        return {"type": found.type} | adapter.from_airflow(with_iam_token(conn_id, found))
    except MeshError as error:
        raise MeshError(f"the connection {conn_id}: {error.message}") from None
