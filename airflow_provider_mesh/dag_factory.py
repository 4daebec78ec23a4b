"""The two ways to put a project into Airflow: `MeshDag` and `MeshTaskGroup`."""

import inspect
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from airflow.sdk import DAG, Param, TaskGroup

from airflow_provider_mesh.core.common.environments import read_environment
from airflow_provider_mesh.core.loaders.manifest import PLAIN_MODELS_AT_ONCE
from airflow_provider_mesh.core.loaders.manifest_cache import read_manifest
from airflow_provider_mesh.dag.builder import TaskBuilder
from airflow_provider_mesh.dag.spec import ProjectSpec, name_of
from airflow_provider_mesh.hooks.mesh import mesh_home
from airflow_provider_mesh.notifications.callbacks import RunFailed
from airflow_provider_mesh.timetable import MeshTimetable

Selectors = str | Sequence[str]
_TRIGGER_FORM = {
    "start": ("Start", "Recompute from this day or time, such as 2024-01-31."),
    "end": ("End", "Recompute up to and including this day, or this hour."),
    "select": (
        "Models",
        "What to recompute, such as shop.orders or tag:finance. What reads them follows. In a backfill, also tick "
        "'Override parameters on existing runs': without it Airflow drops these fields, and every model is recomputed.",
    ),
    "accept": ("Accept", "Publish the held batches of these models as they are."),
}


class MeshDag(DAG):
    """A DAG that builds, audits and publishes a project's models, on the schedule of their crons.

    :param dag_id: The DAG's id.
    :param project: The project's folder. A relative path counts from the file that makes the DAG.
    :param environment: The environment to build.
    :param gateway: The gateway to use, in place of the config's default.
    :param conn_id: An Airflow connection, in place of the gateway's.
    :param select: Selectors for the models to run, such as `"tag:finance"` or `"+shop.orders+"`. By default all.
    :param exclude: Selectors for the models to leave out.
    :param auto_apply: Whether each run applies the files that have changed. Otherwise only `mesh plan` does.
    :param operator_args: Arguments for every task. `timeout`, `poke_interval` and `mode` go to the sensors alone.
    :param model_args: Arguments by selector, such as `{"tag:large": {"pool": "heavy"}}`.
    :param sensor_per_audit: Whether each audit gets a sensor, in place of one for each model.
    :param group_by_schema: Whether each schema gets a task group.
    :param mode: `"tasks"` for a task for each model, or `"single"` for one task that builds them all.
    :param assets: Which models emit an asset: selectors, `True` for all or `False` for none.
    :param kwargs: Any other argument of `DAG`. With `schedule`, the DAG runs on that and not on the crons.
    """

    def __init__(
        self,
        dag_id: str,
        project: str | Path,
        *,
        environment: str = "prod",
        gateway: str | None = None,
        conn_id: str | None = None,
        select: Selectors | None = None,
        exclude: Selectors | None = None,
        auto_apply: bool = True,
        operator_args: Mapping[str, Any] | None = None,
        model_args: Mapping[str, Mapping[str, Any]] | None = None,
        sensor_per_audit: bool = False,
        group_by_schema: bool = False,
        mode: Literal["tasks", "single"] = "tasks",
        assets: bool | Selectors = True,
        **kwargs: Any,
    ) -> None:
        file = _calling_file()
        spec = _make_spec(
            dag_id,
            None,
            file.parent / Path(project).expanduser(),
            environment=environment,
            gateway=gateway,
            conn_id=conn_id,
            select=select,
            exclude=exclude,
            auto_apply=auto_apply,
            operator_args=operator_args,
            model_args=model_args,
            sensor_per_audit=sensor_per_audit,
            group_by_schema=group_by_schema,
            mode=mode,
            assets=assets,
        )
        nodes = spec.nodes
        if "schedule" not in kwargs:
            if kwargs.setdefault("catchup", False):
                raise ValueError("A MeshDag needs no catchup: its next run loads every interval that is missing.")
            kwargs["schedule"] = MeshTimetable(
                [node.cron for node in nodes if node.cron] or [("@daily", "UTC")],
                [(*node.cron, node.unit) for node in nodes if node.cron and node.unit],
            )
        if nodes and all(node.plain for node in nodes if node.kind):
            kwargs.setdefault("max_active_tasks", PLAIN_MODELS_AT_ONCE)
        kwargs.setdefault("max_active_runs", 1)
        # Otherwise clearing an old run would bring back the files of its day.
        kwargs.setdefault("disable_bundle_versioning", True)
        super().__init__(dag_id, **kwargs)
        self.fileloc = str(file)
        _add_tasks(self.task_group, spec)
        # Last, as each task would take three deep copies of them.
        self.params.update({name: field for name, field in _trigger_form().items() if name not in self.params})


class MeshTaskGroup(TaskGroup):
    """The tasks of a `MeshDag` inside a DAG of your own, on that DAG's schedule.

    :param group_id: The group's id.
    :param project: The project's folder. A relative path counts from the file that makes the DAG.
    :param environment: The environment to build.
    :param gateway: The gateway to use, in place of the config's default.
    :param conn_id: An Airflow connection, in place of the gateway's.
    :param select: Selectors for the models to run, such as `"tag:finance"` or `"+shop.orders+"`. By default all.
    :param exclude: Selectors for the models to leave out.
    :param auto_apply: Whether each run applies the files that have changed. Otherwise only `mesh plan` does.
    :param operator_args: Arguments for every task. `timeout`, `poke_interval` and `mode` go to the sensors alone.
    :param model_args: Arguments by selector, such as `{"tag:large": {"pool": "heavy"}}`.
    :param sensor_per_audit: Whether each audit gets a sensor, in place of one for each model.
    :param group_by_schema: Whether each schema gets a task group.
    :param mode: `"tasks"` for a task for each model, or `"single"` for one task that builds them all.
    :param assets: Which models emit an asset: selectors, `True` for all or `False` for none.
    :param kwargs: Any other argument of `TaskGroup`.
    """

    def __init__(
        self,
        group_id: str = "mesh",
        *,
        project: str | Path,
        environment: str = "prod",
        gateway: str | None = None,
        conn_id: str | None = None,
        select: Selectors | None = None,
        exclude: Selectors | None = None,
        auto_apply: bool = True,
        operator_args: Mapping[str, Any] | None = None,
        model_args: Mapping[str, Mapping[str, Any]] | None = None,
        sensor_per_audit: bool = False,
        group_by_schema: bool = False,
        mode: Literal["tasks", "single"] = "tasks",
        assets: bool | Selectors = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(group_id, **kwargs)
        folder = _calling_file().parent / Path(project).expanduser()
        spec = _make_spec(
            self.dag.dag_id,
            self,
            folder,
            environment=environment,
            gateway=gateway,
            conn_id=conn_id,
            select=select,
            exclude=exclude,
            auto_apply=auto_apply,
            operator_args=operator_args,
            model_args=model_args,
            sensor_per_audit=sensor_per_audit,
            group_by_schema=group_by_schema,
            mode=mode,
            assets=assets,
        )
        _add_tasks(self, spec)


def _make_spec(
    dag_id: str,
    group: TaskGroup | None,
    folder: Path,
    *,
    environment: str,
    gateway: str | None,
    select: Selectors | None,
    exclude: Selectors | None,
    operator_args: Mapping[str, Any] | None,
    model_args: Mapping[str, Mapping[str, Any]] | None,
    assets: bool | Selectors,
    **arguments: Any,
) -> ProjectSpec:
    if not re.fullmatch(r"[\w-]{1,40}", environment):
        raise ValueError(f"{environment!r} cannot name an environment. Use 1 to 40 letters, digits and underscores.")
    if arguments["mode"] not in ("tasks", "single"):
        raise ValueError(f"mode must be 'tasks' or 'single', not {arguments['mode']!r}.")
    root, group_id = folder.resolve(), None if group is None else group.group_id
    manifest = read_manifest(root, gateway, mesh_home() / ".manifests" / name_of(dag_id, group_id))
    if not manifest.nodes and not root.is_dir():
        raise FileNotFoundError(
            f"The project's folder {root} does not exist. A relative path counts from {_calling_file().parent}."
        )
    return ProjectSpec(
        dag_id=dag_id,
        group_id=group_id,
        prefix=f"{group_id}." if group is not None and group.prefix_group_id else "",
        root=root,
        manifest=manifest,
        environment=read_environment(environment),
        gateway=gateway,
        select=_as_tuple(select),
        exclude=_as_tuple(exclude),
        operator_args=operator_args or {},
        model_args=model_args or {},
        assets=None if assets is True else _as_tuple(assets or None),
        **arguments,
    )


def _as_tuple(selectors: Selectors | None) -> tuple[str, ...]:
    return (selectors,) if isinstance(selectors, str) else tuple(selectors or ())


def _add_tasks(group: TaskGroup, spec: ProjectSpec) -> None:
    TaskBuilder(spec, group).build()
    dag, callbacks = group.dag, group.dag.on_failure_callback or []
    dag.on_failure_callback = [RunFailed(spec), *(callbacks if isinstance(callbacks, list) else [callbacks])]
    dag.has_on_failure_callback = True


def _trigger_form() -> dict[str, Param]:
    return {
        name: Param(
            None,
            type=["null", "string", *(["array"] if name in ("select", "accept") else [])],
            title=title,
            description=about,
        )
        for name, (title, about) in _TRIGGER_FORM.items()
    }


def _calling_file() -> Path:
    """Returns the file of the nearest caller that is neither this package, Airflow, nor a subclass's constructor."""
    frame = inspect.currentframe()
    while frame and frame.f_back:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("airflow", __package__) and frame.f_code.co_name != "__init__":
            break
        frame = frame.f_back
    return Path(frame.f_code.co_filename if frame else "").absolute()
