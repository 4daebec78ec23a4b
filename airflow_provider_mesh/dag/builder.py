"""Turns a project's manifest into tasks. The DAG and the task group are two fronts on this."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from airflow.sdk import BaseOperator, TaskGroup, get_parsing_context

from airflow_provider_mesh.core.common import selectors
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.loaders.manifest import AuditShape, Node
from airflow_provider_mesh.dag.spec import ProjectSpec
from airflow_provider_mesh.on_demand import OnDemand
from airflow_provider_mesh.operators.model import MeshModelOperator
from airflow_provider_mesh.operators.plan import MeshPlanOperator
from airflow_provider_mesh.operators.project import MeshAssetsOperator, MeshProjectOperator
from airflow_provider_mesh.operators.promote import MeshPromoteOperator
from airflow_provider_mesh.operators.report import MeshReportOperator
from airflow_provider_mesh.sensors.audit import MeshAuditSensor

PLAIN_TIMEOUT = timedelta(hours=4)
_SENSOR_ONLY = ("timeout", "poke_interval", "mode", "exponential_backoff", "max_wait")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How the tasks are laid out. `docs/airflow.md` describes each field."""

    operator_args: Mapping[str, Any] = field(default_factory=dict)
    model_args: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    sensor_per_audit: bool = False
    group_by_schema: bool = False
    mode: Literal["tasks", "single"] = "tasks"
    assets: bool | str | Sequence[str] = True


def task_id_of(name: str) -> str:
    """The model's name, where Airflow allows it as an id."""
    if re.fullmatch(r"\w+(\.\w+)+", name) and len(name) <= 180:
        return name
    readable = re.sub(r"[^\w.]+|\.{2,}", "_", name.replace('"', ""))
    return f"{readable[:170]}-{digest(name)[:6]}"


def chosen_nodes(spec: ProjectSpec, select: Sequence[str], exclude: Sequence[str] = ()) -> list[Node]:
    nodes = spec.manifest.nodes
    parents, tags = ({node.name: getattr(node, part) for node in nodes} for part in ("parents", "tags"))
    try:
        chosen = selectors.choose(select, exclude, parents, tags)
    except MeshError as error:
        # A DAG that does not parse would neither run nor alert. `plan` tells of it.
        spec.complaints.add(str(error))
        return []
    return [node for node in nodes if node.name in chosen]


class TaskBuilder:
    def __init__(self, spec: ProjectSpec, layout: Layout, group: TaskGroup) -> None:
        if layout.mode not in ("tasks", "single"):
            raise ValueError(f"mode must be 'tasks' or 'single', not {layout.mode!r}.")
        self._spec, self._layout, self._group = spec, layout, group
        self._nodes = chosen_nodes(spec, spec.select, spec.exclude)
        self._prefix = f"{group.group_id}." if group.group_id and group.prefix_group_id else ""
        self._schemas: dict[str, TaskGroup] = {}
        self._tasks: list[BaseOperator] = []
        self._own_args: dict[str, dict[str, Any]] = {}
        for selector, args in layout.model_args.items():
            for node in chosen_nodes(spec, [selector]):
                self._own_args.setdefault(node.name, {}).update(args)

    def build(self) -> None:
        spec = self._spec
        spec.without_asset.update(self._without_asset())
        if self._layout.mode == "single":
            run = self._emitter(MeshProjectOperator, "run")
            spec.steps["report"] = run.task_id
            # A task that fails emits nothing. As a teardown, this one has no say in the run's state.
            run.set_downstream(self._emitter(MeshAssetsOperator, "assets").as_teardown())
            return
        plan = self._step(MeshPlanOperator, "plan")
        if not self._add_models_on_demand():
            self._add_models()
        promote = self._emitter(MeshPromoteOperator, "promote", trigger_rule="all_done")
        report = self._step(MeshReportOperator, "report", trigger_rule="all_done", retries=0)
        for task in self._tasks:
            _follow(task, [] if task.upstream_task_ids else [plan])
        # Directly, as a skipped task does not pass on the wait for what is above it.
        _follow(promote, [plan, *self._tasks])
        _follow(report, [promote])

    def _without_asset(self) -> set[str]:
        manifest, wanted = self._spec.manifest, self._layout.assets
        if wanted is True:
            return set()
        # One by one, so that a name that is gone does not take the others' assets with it.
        given = [wanted] if isinstance(wanted, str) else wanted or []
        chosen = [node for one in given for node in chosen_nodes(self._spec, [one])]
        return {node.name for node in manifest.nodes} - {node.name for node in chosen}

    def _add_models_on_demand(self) -> bool:
        """Only in the process of one model's task or sensor, where their order no longer matters."""
        running, dag = get_parsing_context(), self._group.dag
        if running.dag_id != dag.dag_id or not running.task_id or self._layout.group_by_schema:
            return False
        unmade = {self._prefix + task_id_of(node.name): node for node in self._nodes}

        def make(task_id: str) -> None:
            if node := unmade.pop(task_id.partition("-audit")[0], None):
                model = self._model_task(node, []) if node.builds else None
                for suffix, audits in self._sensor_shares(node):
                    self._sensor(node, suffix, audits, model, [model] if model else [])

        make(running.task_id)
        if self._tasks:
            dag.task_dict, self._group.children = OnDemand(dag.task_dict, make), OnDemand(self._group.children, make)
        return bool(self._tasks)

    def _add_models(self) -> None:
        spec, chosen = self._spec, {node.name for node in self._nodes}
        # For each model, the tasks after which its rows may be read. One without a task stands for its parents.
        ready: dict[str, list[BaseOperator]] = {}
        late: list[tuple[BaseOperator, tuple[str, ...]]] = []
        for node in spec.manifest.nodes:
            ready[node.name] = _ready(ready, (*node.parents, *node.after))
            if node.name not in chosen:
                continue
            model = self._model_task(node, ready[node.name]) if node.builds else None
            audited, blocking = [model] if model else ready[node.name], []
            for suffix, audits in self._sensor_shares(node):
                sensor = self._sensor(node, suffix, audits, model, audited)
                if audits[0].waits_for:
                    late.append((sensor, (node.name, *audits[0].waits_for)))
                elif any(audit.blocking for audit in audits):
                    blocking.append(sensor)
            ready[node.name] = blocking or audited
        for sensor, names in late:
            _follow(sensor, _ready(ready, names))

    def _sensor_shares(self, node: Node) -> list[tuple[str, list[AuditShape]]]:
        alone = [audit for audit in node.audits if audit.waits_for or self._layout.sensor_per_audit]
        together = [audit for audit in node.audits if audit not in alone]
        return [("audits", together)] * bool(together) + [(f"audit-{audit.label}", [audit]) for audit in alone]

    def _model_task(self, node: Node, upstream: list[BaseOperator]) -> BaseOperator:
        about = [
            node.description,
            f"Kind: {node.kind}" * bool(node.kind),
            f"Tags: {', '.join(node.tags)}" * bool(node.tags),
            f"File: {node.path}",
        ]
        own = {"task_display_name": node.display_name or node.name, "doc": "\n".join(filter(None, about))}
        if node.plain and "execution_timeout" not in self._group.dag.default_args:
            own["execution_timeout"] = PLAIN_TIMEOUT  # type: ignore[assignment]
        args = {key: value for key, value in self._args(node, own).items() if key not in _SENSOR_ONLY}
        return self._add(MeshModelOperator(task_id=self._id(node, ""), **args), node, upstream)

    def _sensor(
        self,
        node: Node,
        suffix: str,
        audits: list[AuditShape],
        model: BaseOperator | None,
        upstream: list[BaseOperator],
    ) -> BaseOperator:
        title = f"{node.display_name or node.name}: {'audits' if suffix == 'audits' else audits[0].label}"
        sensor = MeshAuditSensor(
            task_id=self._id(node, f"-{suffix}"),
            audits={audit.label: audit.blocking for audit in audits},
            model_task_id=model.task_id if model else None,
            **self._args(node, {"task_display_name": title, "doc": ", ".join(audit.label for audit in audits)}),
        )
        return self._add(sensor, node, upstream)

    def _id(self, node: Node, suffix: str) -> str:
        task_id = task_id_of(node.name) + suffix
        # A schema's group adds no prefix of its own, and so drops that of the group around it.
        return self._prefix + task_id if self._layout.group_by_schema else task_id

    def _args(self, node: Node, own: Mapping[str, Any]) -> dict[str, Any]:
        group = self._schema_group(node) if self._layout.group_by_schema else self._group
        args = {"trigger_rule": "none_failed", **({"owner": node.owner} if node.owner else {}), **own}
        args |= {**self._layout.operator_args, **self._own_args.get(node.name, {})}
        return args | {"spec": self._spec, "subject": node.name, "dag": group.dag, "task_group": group}

    def _schema_group(self, node: Node) -> TaskGroup:
        schema = re.sub(r"\W", "_", node.name.rpartition(".")[0])
        if schema not in self._schemas:
            group_id = f"{schema}-models" if schema in ("plan", "promote", "report") else schema
            self._schemas[schema] = TaskGroup(
                group_id, prefix_group_id=False, parent_group=self._group, dag=self._group.dag
            )
        return self._schemas[schema]

    def _add(self, task: BaseOperator, node: Node, upstream: list[BaseOperator]) -> BaseOperator:
        _follow(task, upstream)
        self._tasks.append(task)
        self._spec.models[task.task_id] = node.name
        return task

    def _step(self, kind: type[BaseOperator], name: str, **fixed: Any) -> BaseOperator:
        args = {key: value for key, value in self._layout.operator_args.items() if key not in _SENSOR_ONLY} | fixed
        task = kind(task_id=name, spec=self._spec, subject=name, dag=self._group.dag, task_group=self._group, **args)
        self._spec.steps[name] = task.task_id
        return task

    def _emitter(self, kind: type[BaseOperator], name: str, **fixed: Any) -> BaseOperator:
        task = self._step(kind, name, **fixed)
        task.outlets = [*task.outlets, self._spec.alias]
        return task


def _follow(task: BaseOperator, upstream: Sequence[BaseOperator]) -> None:
    """As `set_upstream`, which hashes the whole DAG at each call and so is quadratic."""
    for earlier in upstream:
        task.upstream_task_ids.add(earlier.task_id)
        earlier.downstream_task_ids.add(task.task_id)


def _ready(ready: Mapping[str, list[BaseOperator]], names: Sequence[str]) -> list[BaseOperator]:
    return list({task.task_id: task for name in names for task in ready.get(name, ())}.values())
