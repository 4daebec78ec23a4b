"""Lets any DAG wait for a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import BaseSensorOperator, Context

from airflow_provider_mesh.compat import AirflowException
from airflow_provider_mesh.core.common.environments import read_environment
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.dag.run_request import interval_of
from airflow_provider_mesh.hooks.mesh import MeshHook


class MeshModelSensor(BaseSensorOperator):
    """Waits until the published `model` is loaded and audited for the interval of this DAG's run.

    A relative `project` starts at the DAG's file. If `model` is a selector, it waits for every model that matches.
    """

    template_fields: Sequence[str] = ("model", "environment")
    ui_color = "#fef9c3"

    def __init__(
        self,
        *,
        project: str | Path,
        model: str,
        environment: str = "prod",
        gateway: str | None = None,
        conn_id: str | None = None,
        mode: str = "reschedule",
        **kwargs: Any,
    ) -> None:
        super().__init__(mode=mode, **kwargs)
        self.project, self.gateway, self.conn_id = project, gateway, conn_id
        self.model = model
        self.environment = environment

    def poke(self, context: Context) -> bool:
        try:
            reason = self._reason_to_wait(context)
        except MeshError as error:
            raise AirflowException(str(error)) from None
        self.log.info("%s.", f"Waiting, as {reason}" if reason else f"{self.model} is complete")
        return not reason

    def _reason_to_wait(self, context: Context) -> str:
        from airflow_provider_mesh.core import api

        root = Path(self.dag.fileloc).parent / Path(self.project).expanduser()
        environment = read_environment(self.environment)
        hook = MeshHook(root, gateway=self.gateway, conn_id=self.conn_id, environment=environment)
        with hook.session(read_only=True) as session:
            if not (snapshots := session.state.published(environment)):
                return f"nothing is published in {environment} yet"
            session.store.preload()
            graph, span = api.ModelGraph(session.state, snapshots, environment), interval_of(context)
            chosen = sorted(graph.select([self.model]))
            return next(filter(None, (api.why_incomplete(graph, name, span) for name in chosen)), "")
