"""Turns a project's manifest into tasks. The DAG and the task group are two fronts on this."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, TaskGroup, get_parsing_context

from airflow_provider_mesh.compat import add_tasks_lazily, set_upstream
from airflow_provider_mesh.core.loaders.manifest import AuditShape, Node
from airflow_provider_mesh.dag.spec import ProjectSpec, task_id_of
from airflow_provider_mesh.operators.model import MeshModelOperator
from airflow_provider_mesh.operators.plan import MeshPlanOperator
from airflow_provider_mesh.operators.project import MeshAssetsOperator, MeshProjectOperator
from airflow_provider_mesh.operators.promote import MeshPromoteOperator
from airflow_provider_mesh.operators.report import MeshReportOperator
from airflow_provider_mesh.plugin.files import describe_files
from airflow_provider_mesh.sensors.audit import MeshAuditSensor

PLAIN_TIMEOUT = timedelta(hours=4)
_SENSOR_ONLY = ("timeout", "poke_interval", "mode", "exponential_backoff", "max_wait")


class TaskBuilder:
    """Adds a project's tasks to a task group."""

    def __init__(self, spec: ProjectSpec, group: TaskGroup) -> None:
        self._spec, self._group = spec, group
        self._schemas: dict[str, TaskGroup] = {}
        self._tasks: list[BaseOperator] = []
        self._model_args: dict[str, dict[str, Any]] = {}
        for selector, args in spec.model_args.items():
            for node in spec.matching([selector]):
                self._model_args.setdefault(node.name, {}).update(args)

    def build(self) -> None:
        """Adds `plan`, the models' tasks and sensors, `promote` and `report`; or in single mode `run` and `assets`."""
        if self._spec.mode == "single":
            run = self._step_with_assets(MeshProjectOperator, "run", doc_json=describe_files(self._spec))
            # A task that fails emits nothing. As a teardown, this one has no say in the run's state.
            run.set_downstream(self._step_with_assets(MeshAssetsOperator, "assets").as_teardown())
            return
        plan = self._step(MeshPlanOperator, "plan", doc_json=describe_files(self._spec))
        if not self._add_models_on_demand():
            self._add_models()
        promote = self._step_with_assets(MeshPromoteOperator, "promote", trigger_rule="all_done")
        report = self._step(MeshReportOperator, "report", trigger_rule="all_done", retries=0)
        for task in self._tasks:
            set_upstream(task, [] if task.upstream_task_ids else [plan])
        # Directly, as a task that is skipped, or not cleared with the others, does not wait for what is above it.
        set_upstream(promote, [plan, *self._tasks])
        set_upstream(report, [plan, *self._tasks, promote])

    def _add_models_on_demand(self) -> bool:
        """Adds only the tasks that are looked up, if this process runs a model's task. Returns whether it does.

        Every task parses the DAG's file again, and making all the other models' tasks would slow each one down.
        """
        running, dag = get_parsing_context(), self._group.dag
        if running.dag_id != dag.dag_id or not running.task_id or self._spec.group_by_schema:
            return False
        unmade = {self._spec.prefix + task_id_of(node.name): node for node in self._spec.nodes}

        def make(task_id: str) -> None:
            if node := unmade.pop(task_id.partition("-audit")[0], None):
                model = self._model_task(node, []) if node.builds else None
                for suffix, audits in self._spec.sensors_of(node).items():
                    self._sensor(node, suffix, audits, model, [model] if model else [])

        make(running.task_id)
        if self._tasks:
            add_tasks_lazily(self._group, make)
        return bool(self._tasks)

    def _add_models(self) -> None:
        spec, chosen = self._spec, {node.name for node in self._spec.nodes}
        # For each model, the tasks after which its rows may be read. One without a task stands for its parents.
        ready: dict[str, list[BaseOperator]] = {}
        late_sensors: list[tuple[BaseOperator, tuple[str, ...]]] = []
        for node in spec.manifest.nodes:
            ready[node.name] = _tasks_of(ready, (*node.parents, *node.after))
            if node.name not in chosen:
                continue
            model = self._model_task(node, ready[node.name]) if node.builds else None
            audited, blocking = [model] if model else ready[node.name], []
            for suffix, audits in spec.sensors_of(node).items():
                sensor = self._sensor(node, suffix, audits, model, audited)
                if audits[0].waits_for:
                    late_sensors.append((sensor, (node.name, *audits[0].waits_for)))
                elif any(audit.blocking for audit in audits):
                    blocking.append(sensor)
            ready[node.name] = blocking or audited
        for sensor, names in late_sensors:
            set_upstream(sensor, _tasks_of(ready, names))

    def _model_task(self, node: Node, upstream: list[BaseOperator]) -> BaseOperator:
        about = [
            node.description,
            node.kind and f"Kind: {node.kind}",
            f"Tags: {', '.join(node.tags)}" if node.tags else "",
            f"File: {node.path}",
        ]
        defaults: dict[str, Any] = {
            "task_display_name": node.display_name or node.name,
            "doc": "\n".join(filter(None, about)),
        }
        if node.plain and "execution_timeout" not in self._group.dag.default_args:
            defaults["execution_timeout"] = PLAIN_TIMEOUT
        args = {key: value for key, value in self._args(node, defaults).items() if key not in _SENSOR_ONLY}
        return self._add(MeshModelOperator(task_id=self._id(node, ""), **args), upstream)

    def _sensor(
        self,
        node: Node,
        suffix: str,
        audits: list[AuditShape],
        model: BaseOperator | None,
        upstream: list[BaseOperator],
    ) -> BaseOperator:
        title = f"{node.display_name or node.name}: {'audits' if suffix == '-audits' else audits[0].label}"
        sensor = MeshAuditSensor(
            task_id=self._id(node, suffix),
            audits={audit.label: audit.blocking for audit in audits},
            model_task_id=model.task_id if model else None,
            **self._args(node, {"task_display_name": title, "doc": ", ".join(audit.label for audit in audits)}),
        )
        return self._add(sensor, upstream)

    def _id(self, node: Node, suffix: str) -> str:
        task_id = task_id_of(node.name) + suffix
        # A schema's group adds no prefix of its own, and so drops that of the group around it.
        return self._spec.prefix + task_id if self._spec.group_by_schema else task_id

    def _args(self, node: Node, defaults: Mapping[str, Any]) -> dict[str, Any]:
        group = self._schema_group(node) if self._spec.group_by_schema else self._group
        args = {"trigger_rule": "none_failed", **({"owner": node.owner} if node.owner else {}), **defaults}
        args |= {**self._spec.operator_args, **self._model_args.get(node.name, {})}
        return args | {"spec": self._spec, "subject": node.name, "dag": group.dag, "task_group": group}

    def _schema_group(self, node: Node) -> TaskGroup:
        schema = re.sub(r"\W", "_", node.name.rpartition(".")[0])
        if schema not in self._schemas:
            group_id = f"{schema}-models" if schema in ("plan", "promote", "report") else schema
            self._schemas[schema] = TaskGroup(
                group_id, prefix_group_id=False, parent_group=self._group, dag=self._group.dag
            )
        return self._schemas[schema]

    def _add(self, task: BaseOperator, upstream: list[BaseOperator]) -> BaseOperator:
        set_upstream(task, upstream)
        self._tasks.append(task)
        return task

    def _step(self, operator: type[BaseOperator], name: str, **fixed: Any) -> BaseOperator:
        args = {key: value for key, value in self._spec.operator_args.items() if key not in _SENSOR_ONLY} | fixed
        return operator(
            task_id=name, spec=self._spec, subject=name, dag=self._group.dag, task_group=self._group, **args
        )

    def _step_with_assets(self, operator: type[BaseOperator], name: str, **fixed: Any) -> BaseOperator:
        task = self._step(operator, name, **fixed)
        task.outlets = [*task.outlets, self._spec.alias]
        return task


def _tasks_of(ready: Mapping[str, list[BaseOperator]], names: Sequence[str]) -> list[BaseOperator]:
    return list({task.task_id: task for name in names for task in ready.get(name, ())}.values())
