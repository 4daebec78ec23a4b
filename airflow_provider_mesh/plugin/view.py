"""What the Models page shows, worked out from the exported state."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.audits.results import AuditResult
from airflow_provider_mesh.core.common.graph import reverse
from airflow_provider_mesh.core.model.definition import Audit
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.planning.plan import plan
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.render.renderer import ProjectFiles
from airflow_provider_mesh.core.reports.state_export import Definitions, RunState, restore
from airflow_provider_mesh.core.reports.status import status
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import LastBuild
from airflow_provider_mesh.core.state.resolver import SchemaResolver
from airflow_provider_mesh.core.state.state import State

_NO_WAREHOUSE = SchemaResolver(ProjectFiles(Path(), "", State().file), "duckdb")


class Overview:
    def __init__(self, definitions: Definitions, run_state: RunState, failures: Sequence[Failure], now: int) -> None:
        self._definitions, self._run_state, self._failures = definitions, run_state, failures
        run = run_state.run
        self._state = state = restore(definitions, run_state.progress, run)
        self._live = state.published(run.environment)
        self._graph = ModelGraph(State(state), state.snapshots(run.snapshots_id) | self._live, run.environment)
        self._status = {one.model: one for one in status(state, run.environment, now)}
        self._blocked_by = reverse({one.subject: one.blocked for one in failures if one.blocked})
        self.names = list(filter(run.includes, self._graph.snapshots))

    def summary(self, name: str) -> dict[str, Any]:
        """A name that is not in the lineup is that of a file that does not load."""
        about = {"name": name, "result": self._result(name), "parents": (), "tags": ()}
        if name not in self._graph.snapshots:
            return about | {"freshness": "unpublished"}
        model, found = self._graph.model(name), self._status.get(name)
        return about | {
            "title": model.display_name,
            "kind": model.kind.name,
            "owner": model.owner,
            "tags": model.tags,
            "parents": model.parents,
            "freshness": found.state if found else "" if name in self._live else "unpublished",
        }

    def details(self, name: str) -> dict[str, Any]:
        last = self._run_state.last_builds.get(name, LastBuild())
        about = self.summary(name) | {
            "errors": [one for one in self._failures if one.subject == name and not one.audit],
            "blocked_by": self._blocked_by.get(name, ()),
            "warnings": last.warnings,
            "waits_for": self._status[name].waits_for if name in self._status else "",
            "withheld": self._run_state.withheld.get(name),
        }
        if name not in self._graph.snapshots:
            return about
        model, table, found = self._graph.model(name), self._graph.table_state(name), self._status.get(name)
        held = found.held if found else None
        results = {one.audit: one for one in (*table.failing, *(held.results if held else ()))}
        audits = [self._audit(name, audit, results.pop(audit.label, None)) for audit in model.audits]
        audits += [{"name": label, "state": "failed", "verdict": one} for label, one in results.items()]
        timeline = {
            "unit": model.unit,
            "done": table.done,
            "missing": found.gaps if found else (),
            "held": [held.span] if held and held.span else [],
        }
        return about | {
            "description": model.description,
            "path": model.at.path,
            "cron": model.cron if model.cron_tz == "UTC" else f"{model.cron} ({model.cron_tz})",
            "sql": model.query.text if model.query else "",
            "columns": list(self._definitions.columns.get(name, model.columns).items()),
            "last": {"at": last.at, "rows": last.totals.rows, "seconds": last.totals.seconds} if last.at else None,
            "has_rows": model.kind.stores_rows,
            "can_run": model.kind.has_relation,
            "loaded_until": found and found.loaded_until,
            "next_due": found and found.next_due,
            "held": bool(held),
            "audits": audits,
            "timeline": timeline if model.windowed else None,
        }

    def preview(self, request: Request) -> dict[str, Any]:
        """What the planner makes of the request."""
        made = plan(None, self._state, _NO_WAREHOUSE, request)
        forecast = made.forecast
        builds: Mapping[str, Any] = {
            name: None if name in forecast.whole else ", ".join(map(str, spans))
            for name, spans in forecast.builds.items()
        }
        return {"builds": list(builds.items()), "notes": made.notes}

    def _result(self, name: str) -> str:
        found = self._status.get(name)
        if any(one.subject == name and not one.audit for one in self._failures):
            return "failed"
        if found and found.held:
            return "held"
        if self._blocked_by.get(name):
            return "blocked"
        if name not in self._live or not self._graph.table_state(name).created:
            return "none"
        own = {audit.key for audit in self._graph.model(name).audits}
        return "warned" if any(result.key in own for result in self._graph.table_state(name).failing) else "passed"

    def _audit(self, name: str, audit: Audit, result: AuditResult | None) -> dict[str, Any]:
        table = self._graph.table_state(name)
        is_pending = not table.loaded or audit.label in intervals.unchecked(self._graph.model(name), table)
        accepted = [one for one in table.accepted if one.key == audit.key]
        return {
            "name": audit.label,
            "blocking": audit.blocking,
            "state": "failed" if result else "pending" if is_pending else "passed",
            "verdict": result,
            "accepted": accepted[-1] if accepted else None,
        }
