"""Each model's asset."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import Asset, Context

from airflow_provider_mesh.core.common.time.spans import hull, instant

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api
    from airflow_provider_mesh.dag.spec import ProjectSpec

Extras = dict[str, dict[str, Any]]
"""What each model's event says."""


def model_asset(project: str, model: str, environment: str = "prod") -> Asset:
    """`project` is the config's `project`, or else the name of its folder. `model` is `schema.name`."""
    parts = (project, environment.replace("-", "_"), model.replace('"', ""))
    return Asset("mesh://" + "/".join(quote(part.lower(), safe="") for part in parts))


def extras_of(spec: "ProjectSpec", run: "api.RunContext", updates: Mapping[str, "api.AssetUpdate"]) -> Extras:
    extras: Extras = {}
    for name, update in updates.items():
        if name not in spec.without_asset:
            start, end = (instant(at).isoformat() for at in hull(update.spans)) if update.spans else (None, None)
            extras[name] = {
                "start": start,
                "end": end,
                "rows": update.rows if run.graph.model(name).kind.stores_rows else None,
            }
    return extras


def emit(context: Context, spec: "ProjectSpec", extras: Extras) -> None:
    """Takes effect if the task succeeds."""
    events = context["outlet_events"][spec.alias]
    for name, extra in extras.items():
        events.add(model_asset(spec.manifest.project, name, spec.environment), extra)
