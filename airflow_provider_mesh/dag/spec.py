"""What the tasks of one project in one DAG share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from airflow.sdk import AssetAlias

from airflow_provider_mesh.core.common import selectors
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.loaders.manifest import AuditShape, Manifest, Node
from airflow_provider_mesh.hooks.mesh import MeshHook


def name_of(dag_id: str, group_id: str | None) -> str:
    """Returns the name under which the state and Airflow's Variables know a DAG, or a task group in one."""
    return f"{dag_id}.{group_id}" if group_id else dag_id


def task_id_of(name: str) -> str:
    """Returns a model's task id: its name if Airflow allows that, otherwise a cleaned name with a digest."""
    if re.fullmatch(r"\w+(\.\w+)+", name) and len(name) <= 180:
        return name
    readable = re.sub(r"[^\w.]+|\.{2,}", "_", name.replace('"', ""))
    return f"{readable[:170]}-{digest(name)[:6]}"


@dataclass(frozen=True, kw_only=True, repr=False)
class ProjectSpec:
    """The arguments of `MeshDag`, which describes them, with the project's manifest and the task ids that follow."""

    dag_id: str
    group_id: str | None
    prefix: str
    """What the task group puts before each task id."""
    root: Path
    manifest: Manifest
    environment: str
    gateway: str | None
    conn_id: str | None
    select: tuple[str, ...]
    exclude: tuple[str, ...]
    auto_apply: bool
    operator_args: Mapping[str, Any]
    model_args: Mapping[str, Mapping[str, Any]]
    sensor_per_audit: bool
    group_by_schema: bool
    mode: Literal["tasks", "single"]
    assets: tuple[str, ...] | None
    """None for every model."""
    reported: set[str] = field(default_factory=set, compare=False)
    """The runs whose failure this process has alerted. Under `airflow dags test`, the DAG's callback has only this."""

    @property
    def name(self) -> str:
        """The name of the DAG, or of the task group in it, in the state and in Airflow's Variables."""
        return name_of(self.dag_id, self.group_id)

    @property
    def alias(self) -> AssetAlias:
        """The outlet of all assets. A task emits all of its plain outlets or none; through an alias it chooses."""
        return AssetAlias(f"{self.name} models")

    @cached_property
    def nodes(self) -> list[Node]:
        """The selected models, parents first."""
        return self.matching(self.select, self.exclude)

    @cached_property
    def steps(self) -> dict[str, str]:
        """The task id of each step that belongs to no model."""
        if self.mode == "single":
            return {"run": f"{self.prefix}run", "report": f"{self.prefix}run", "assets": f"{self.prefix}assets"}
        return {step: self.prefix + step for step in ("plan", "promote", "report")}

    @cached_property
    def models(self) -> dict[str, str]:
        """The model that each task builds or audits, by task id."""
        return {
            self.prefix + task_id_of(node.name) + suffix: node.name
            for node in (self.nodes if self.mode == "tasks" else ())
            for suffix in (*([""] if node.builds else []), *self.sensors_of(node))
        }

    @cached_property
    def without_asset(self) -> frozenset[str]:
        """The models that emit no asset."""
        if self.assets is None:
            return frozenset()
        # One by one, so that a name that is gone does not take the others' assets with it.
        chosen = {node.name for selector in self.assets for node in self.matching([selector])}
        return frozenset(node.name for node in self.manifest.nodes) - chosen

    def sensors_of(self, node: Node) -> dict[str, list[AuditShape]]:
        """Returns the audits of each of a model's sensors, by the end of its task id."""
        alone = [audit for audit in node.audits if audit.waits_for or self.sensor_per_audit]
        together = [audit for audit in node.audits if audit not in alone]
        return ({"-audits": together} if together else {}) | {f"-audit-{audit.label}": [audit] for audit in alone}

    def is_sensor(self, task_id: str) -> bool:
        """Tells whether one of the tasks in `models` stands for audits, and is not the model's own."""
        return task_id != self.prefix + task_id_of(self.models[task_id])

    def matching(self, select: Sequence[str], exclude: Sequence[str] = ()) -> list[Node]:
        """Returns what the selectors choose, or nothing if they are wrong: a DAG that does not parse cannot alert."""
        try:
            chosen = self._choose(select, exclude)
        except MeshError:
            return []
        return [node for node in self.manifest.nodes if node.name in chosen]

    def check_selectors(self) -> None:
        """Raises if a selector among the arguments cannot be read, or matches no model."""
        arguments = [
            ("select", self.select, self.exclude),
            *(("model_args", (selector,), ()) for selector in self.model_args),
            ("assets", self.assets or (), ()),
        ]
        for argument, select, exclude in arguments:
            try:
                self._choose(select, exclude)
            except MeshError as error:
                raise MeshError(f"the argument `{argument}` of the DAG {self.name}: {error}") from None

    def hook(self) -> MeshHook:
        """Returns a hook on the project."""
        return MeshHook(self.root, gateway=self.gateway, conn_id=self.conn_id, environment=self.environment)

    def run_key(self, run_id: str) -> str:
        """Returns the id that a DAG run has in the state."""
        return f"{self.name}/{run_id}"

    def _choose(self, select: Sequence[str], exclude: Sequence[str]) -> set[str]:
        return selectors.choose(select, exclude, {node.name: node for node in self.manifest.nodes})

    def __deepcopy__(self, _memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"ProjectSpec({self.name})"
