"""Names each model's Airflow asset, and emits its events."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import Asset, Context

from airflow_provider_mesh.core.common.time.spans import hull, instant

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api
    from airflow_provider_mesh.dag.spec import ProjectSpec

Extras = dict[str, dict[str, Any]]
"""The `extra` of each asset event, by model."""


def model_asset(project: str, model: str, environment: str = "prod") -> Asset:
    """Returns the asset of the model `schema.name`. `project` is as in the config, or else its folder or bundle."""
    parts = (project, environment.replace("-", "_"), model.replace('"', ""))
    return Asset("mesh://" + "/".join(quote(part.lower(), safe="") for part in parts))


def extras_of(spec: "ProjectSpec", run: "api.RunContext", updates: Mapping[str, "api.AssetUpdate"]) -> Extras:
    """Returns the interval and the row count for the event of each updated model that has an asset."""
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
    """Adds an asset event for each model. Airflow records them only if the task succeeds."""
    if extras and spec.alias not in (outlets := context["task"].outlets):
        # A task that stands in for `promote`. In place: on Airflow 3.1 the outlets are read from a copy of the task.
        outlets.append(spec.alias)
    events = context["outlet_events"][spec.alias]
    for name, extra in extras.items():
        events.add(model_asset(spec.manifest.project, name, spec.environment), extra)
