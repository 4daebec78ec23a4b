"""What the tasks of one project in one DAG share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from airflow.sdk import AssetAlias

from airflow_provider_mesh.core.loaders.manifest import Manifest
from airflow_provider_mesh.hooks.mesh import MeshHook


def name_of(dag_id: str, group_id: str | None) -> str:
    return f"{dag_id}.{group_id}" if group_id else dag_id


@dataclass(frozen=True, kw_only=True, repr=False)
class ProjectSpec:
    dag_id: str
    root: Path
    manifest: Manifest
    environment: str
    gateway: str | None
    conn_id: str | None
    select: tuple[str, ...]
    exclude: tuple[str, ...]
    auto_apply: bool
    group_id: str | None
    steps: dict[str, str] = field(default_factory=dict)
    """The task id of plan, promote and report."""
    models: dict[str, str] = field(default_factory=dict)
    """The model of each model's task and of each sensor, by task id."""
    without_asset: set[str] = field(default_factory=set)
    complaints: set[str] = field(default_factory=set)
    """What is wrong with the selectors among the DAG's arguments."""

    @property
    def name(self) -> str:
        return name_of(self.dag_id, self.group_id)

    @property
    def alias(self) -> AssetAlias:
        """A task emits all of its plain outlets or none. Through an alias it chooses."""
        return AssetAlias(f"{self.name} models")

    def hook(self) -> MeshHook:
        return MeshHook(self.root, gateway=self.gateway, conn_id=self.conn_id, environment=self.environment)

    def run_key(self, run_id: str) -> str:
        return f"{self.name}/{run_id}"

    def __deepcopy__(self, _memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"Deployment({self.name})"
