"""What a run that the page starts would do, worked out from the exported state."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from airflow_provider_mesh.core.common.time.spans import ALWAYS, intersect
from airflow_provider_mesh.core.planning.acceptance import blockers
from airflow_provider_mesh.core.planning.forecast import Forecast
from airflow_provider_mesh.core.planning.plan import plan
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.render.renderer import ProjectFiles
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.resolver import SchemaResolver
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.plugin.files import ParsedFiles

_NO_WAREHOUSE = SchemaResolver(ProjectFiles(Path(), "", State().file), "duckdb")


def preview_backfill(graph: ModelGraph, request: Request, failed: Collection[str]) -> dict[str, Any]:
    """Returns each model that the request would build, with its intervals and the models that may stop it.

    `failed` names the models whose query failed in the latest run.
    """
    planned = plan(None, graph.state, _NO_WAREHOUSE, request)
    forecast = planned.forecast
    obstacles = {name: "failed" for name in failed if name in forecast.builds}
    obstacles |= {name: "held" for name in graph.snapshots if _meets_hold(graph, forecast, name)}
    behind = {name: graph.held_up_by([name]) - {name} for name in obstacles}
    builds = [
        {
            "name": name,
            "intervals": None if name in forecast.whole else ", ".join(map(str, spans)),
            "waits_for": sorted(obstacle for obstacle in obstacles if name in behind[obstacle]),
        }
        for name, spans in forecast.builds.items()
    ]
    waits = [f"{name} waits for {reason}." for name, reason in forecast.waiting.items()]
    return {"builds": builds, "obstacles": obstacles, "notes": [*waits, *planned.notes]}


def preview_deploy(graph: ModelGraph, applied: Mapping[str, str], files: ParsedFiles) -> dict[str, Any] | None:
    """Returns the files that the next run will apply and the models that read them, or None if there are none.

    `applied` has the digest that each model had in the manifest when its file was last applied.
    """
    live, changes = graph.state.published(graph.environment), {}
    for name, definition in sorted(files.definitions):
        if not definition:
            changes[name] = "broken"
        elif name not in live:
            changes[name] = "new"
        elif definition != applied.get(name):
            changes[name] = "edited"
    readers = graph.downstream(name for name, how in changes.items() if how == "edited") - changes.keys()
    return {"changes": changes, "readers": graph.ordered(readers)} if changes else None


def _meets_hold(graph: ModelGraph, forecast: Forecast, name: str) -> bool:
    """Tells whether the run would have to pass an audit that holds the model. One of other intervals does not."""
    if not (results := blockers(graph, name)):
        return False
    if not graph.model(name).kind.stores_rows:
        return name in forecast.audits
    if name in forecast.whole:
        return name in forecast.builds
    return bool(intersect([result.span or ALWAYS for result in results], forecast.builds.get(name, ())))
