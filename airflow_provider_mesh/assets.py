"""Each model's asset."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import Asset, Context

from airflow_provider_mesh.core.time.spans import hull, instant

if TYPE_CHECKING:
    from airflow_provider_mesh.core.execution.job import Job
    from airflow_provider_mesh.core.inspection.journal import News
    from airflow_provider_mesh.deployment import Deployment

Extras = dict[str, dict[str, Any]]
"""What each model's event says."""


def model_asset(project: str, model: str, environment: str = "prod") -> Asset:
    """`project` is the config's `project`, or else the name of its folder. `model` is `schema.name`."""
    parts = (project, environment.replace("-", "_"), model.replace('"', ""))
    return Asset("mesh://" + "/".join(quote(part.lower(), safe="") for part in parts))


def extras_of(deployment: "Deployment", job: "Job", told: Mapping[str, "News"]) -> Extras:
    extras: Extras = {}
    for name, news in told.items():
        if name not in deployment.without_asset:
            start, end = (instant(at).isoformat() for at in hull(news.spans)) if news.spans else (None, None)
            extras[name] = {"start": start, "end": end, "rows": news.rows if job.model(name).kind.stores_rows else None}
    return extras


def emit(context: Context, deployment: "Deployment", extras: Extras) -> None:
    """Takes effect if the task succeeds."""
    events = context["outlet_events"][deployment.alias]
    for name, extra in extras.items():
        events.add(model_asset(deployment.manifest.project, name, deployment.environment), extra)
