"""`MeshDag` and `MeshTaskGroup`."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Param, TaskGroup

from airflow_provider_mesh.core.loaders.manifest import read_manifest
from airflow_provider_mesh.dag.builder import Layout, TaskBuilder, chosen_nodes
from airflow_provider_mesh.dag.spec import ProjectSpec, name_of
from airflow_provider_mesh.hooks.mesh import mesh_home
from airflow_provider_mesh.notifications.callbacks import RunFailed
from airflow_provider_mesh.timetable import MeshTimetable

PLAIN_MODELS_AT_ONCE = 4
_TRIGGER_FORM = {
    "start": ("Start", "Recompute from this day or time, such as 2024-01-31."),
    "end": ("End", "Recompute up to and including this day."),
    "select": ("Models", "What to recompute, such as shop.orders or tag:finance. What reads them follows."),
    "accept": ("Accept", "Publish the held batches of these models as they are."),
}


class MeshDag(DAG):
    """A DAG for the project in the folder `project`, which counts from the file that makes the DAG.

    It takes a DAG's own arguments, those of `_deploy`, and the fields of `Layout`.
    """

    def __init__(self, dag_id: str, project: str | Path, **kwargs: Any) -> None:
        file = _calling_file()
        spec, layout = _deploy(dag_id, None, file, project, **_take_ours(kwargs))
        nodes = chosen_nodes(spec, spec.select, spec.exclude)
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
        _populate(self.task_group, spec, layout)
        # Last, as each task would take three deep copies of them.
        self.params.update({name: field for name, field in _trigger_form().items() if name not in self.params})


class MeshTaskGroup(TaskGroup):
    """The same tasks inside a DAG of the user's, on that DAG's schedule."""

    def __init__(self, group_id: str = "mesh", *, project: str | Path, **kwargs: Any) -> None:
        ours = _take_ours(kwargs)
        super().__init__(group_id, **kwargs)
        _populate(self, *_deploy(self.dag.dag_id, self.group_id, _calling_file(), project, **ours))


def _deploy(
    dag_id: str,
    group_id: str | None,
    file: Path,
    project: str | Path,
    *,
    environment: str = "prod",
    gateway: str | None = None,
    conn_id: str | None = None,
    select: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    auto_apply: bool = True,
    **layout: Any,
) -> tuple[ProjectSpec, Layout]:
    if not re.fullmatch(r"[\w-]{1,40}", environment):
        raise ValueError(f"{environment!r} cannot name an environment. Use 1 to 40 letters, digits and underscores.")
    root = (file.parent / Path(project).expanduser()).resolve()
    manifest = read_manifest(root, gateway, mesh_home() / ".manifests" / name_of(dag_id, group_id))
    if not manifest.nodes and not root.is_dir():
        raise FileNotFoundError(
            f"The project's folder {root} does not exist. A relative path counts from {file.parent}."
        )
    spec = ProjectSpec(
        dag_id=dag_id,
        root=root,
        manifest=manifest,
        environment=environment.lower().replace("-", "_"),
        gateway=gateway,
        conn_id=conn_id,
        select=(select,) if isinstance(select, str) else tuple(select),
        exclude=(exclude,) if isinstance(exclude, str) else tuple(exclude),
        auto_apply=auto_apply,
        group_id=group_id,
    )
    return spec, Layout(**layout)


_OURS = {*(_deploy.__kwdefaults__ or ()), *(field.name for field in fields(Layout))}


def _take_ours(kwargs: dict[str, Any]) -> dict[str, Any]:
    taken = {name: kwargs.pop(name) for name in _OURS & kwargs.keys()}
    return {name: value for name, value in taken.items() if value is not None}


def _populate(group: TaskGroup, spec: ProjectSpec, layout: Layout) -> None:
    TaskBuilder(spec, layout, group).build()
    dag, own = group.dag, group.dag.on_failure_callback or []
    dag.on_failure_callback = [RunFailed(spec), *(own if isinstance(own, list) else [own])]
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
    """The nearest caller that is neither this package, Airflow, nor a subclass's constructor."""
    frame = inspect.currentframe()
    while frame and frame.f_back:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("airflow", __package__) and frame.f_code.co_name != "__init__":
            break
        frame = frame.f_back
    return Path(frame.f_code.co_filename if frame else "").absolute()
