"""Notices when `plan` finds another DuckDB file than last time, because it has landed on another machine."""

import json
import logging
import socket
from typing import TYPE_CHECKING

from airflow.sdk import Context

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.variables import WAREHOUSE, Variables

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

log = logging.getLogger(__name__)


def require_same_file(session: "api.Session", dag_name: str, context: Context) -> None:
    """Raises if the DuckDB file is not the one that the DAG's last run used, and this is another host.

    The file and an Airflow Variable both count the DAG's plans, so a file that has missed one is another file. On the
    same host it was deleted or restored, which only earns a warning.
    """
    if not (file := (session.config.state_connection or session.config.connection).file):
        return
    variables, note = Variables(context["dag"].dag_id, dag_name), f"plans of {dag_name}"
    host = getattr(context["ti"], "hostname", None) or socket.gethostname()
    here = {"gateway": session.config.gateway, "file": file.name}
    last = json.loads(variables.get(WAREHOUSE) or "{}")
    plans = int(session.state.notes.get("", note) or 0)
    if here.items() <= last.items() and plans < last["plans"]:
        if host != last["host"]:
            raise MeshError(
                f"{file} on {host} is not the file that the last run used on {last['host']}. Workers on several "
                "machines cannot share a DuckDB file: use Postgres, or keep this DAG's tasks on one machine and its "
                "file on a volume that lasts. To go on with this file instead, delete the Airflow Variable "
                f"{variables.key(WAREHOUSE)}."
            )
        log.warning("%s was deleted or replaced since the last run. Going on with it as it is.", file)
    plans = max(plans, last.get("plans", 0)) + 1
    with session.store.update():
        session.state.notes.put("", note, str(plans))
    purpose = "Notices a second copy of a DuckDB file. Delete it to accept one."
    variables.set(WAREHOUSE, json.dumps(here | {"host": host, "plans": plans}), purpose)
