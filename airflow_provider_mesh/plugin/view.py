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
from airflow_provider_mesh.core.reports.state_export import ExportedDefinitions, RunState, restore
from airflow_provider_mesh.core.reports.status import status
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import LastBuild
from airflow_provider_mesh.core.state.resolver import SchemaResolver
from airflow_provider_mesh.core.state.state import State

_NO_WAREHOUSE = SchemaResolver(ProjectFiles(Path(), "", State().file), "duckdb")


class Overview:
    """Describes a project's models, in the JSON that the page's scripts read."""

    def __init__(
        self, definitions: ExportedDefinitions, run_state: RunState, failures: Sequence[Failure], now: int
    ) -> None:
        self._definitions, self._run_state, self._failures = definitions, run_state, failures
        run = run_state.run
        self._state = state = restore(definitions, run_state.progress, run)
        self._live = state.published(run.environment)
        self._graph = ModelGraph(State(state), state.snapshots(run.snapshots_id) | self._live, run.environment)
        self._status = {entry.model: entry for entry in status(state, run.environment, now)}
        self._blocked_by = reverse({failure.subject: failure.blocked for failure in failures if failure.blocked})
        self.names = list(filter(run.includes, self._graph.snapshots))

    def summary(self, name: str) -> dict[str, Any]:
        """Returns a model's entry in the list and the graph. A name with no snapshot is a file that does not load."""
        about = {"name": name, "result": self._result(name), "parents": (), "tags": ()}
        if name not in self._graph.snapshots:
            return about | {"freshness": "unpublished"}
        model, model_status = self._graph.model(name), self._status.get(name)
        return about | {
            "title": model.display_name,
            "kind": model.kind.name,
            "owner": model.owner,
            "tags": model.tags,
            "parents": model.parents,
            "freshness": model_status.state if model_status else "" if name in self._live else "unpublished",
        }

    def details(self, name: str) -> dict[str, Any]:
        """Returns a model's summary with its errors, audits, columns, SQL and timeline."""
        last = self._run_state.last_builds.get(name, LastBuild())
        about = self.summary(name) | {
            "errors": self._errors(name),
            "blocked_by": self._blocked_by.get(name, ()),
            "warnings": last.warnings,
            "waits_for": self._status[name].waits_for if name in self._status else "",
            "withheld": self._run_state.withheld.get(name),
        }
        if name not in self._graph.snapshots:
            return about
        model, table, model_status = self._graph.model(name), self._graph.table_state(name), self._status.get(name)
        held = model_status.held if model_status else None
        results = {result.audit: result for result in (*table.failing, *(held.results if held else ()))}
        audits = [self._audit(name, audit, results.pop(audit.label, None)) for audit in model.audits]
        audits += [{"name": label, "state": "failed", "verdict": result} for label, result in results.items()]
        timeline = {
            "unit": model.unit,
            "done": table.done,
            "missing": model_status.gaps if model_status else (),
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
            "loaded_until": model_status and model_status.loaded_until,
            "next_due": model_status and model_status.next_due,
            "held": bool(held),
            "audits": audits,
            "timeline": timeline if model.windowed else None,
        }

    def preview(self, request: Request) -> dict[str, Any]:
        """Returns the intervals of each model that the request would build, and the planner's notes."""
        planned = plan(None, self._state, _NO_WAREHOUSE, request)
        forecast = planned.forecast
        builds: Mapping[str, Any] = {
            name: None if name in forecast.whole else ", ".join(map(str, spans))
            for name, spans in forecast.builds.items()
        }
        return {"builds": list(builds.items()), "notes": planned.notes}

    def _errors(self, name: str) -> list[Failure]:
        return [failure for failure in self._failures if failure.subject == name and not failure.audit]

    def _result(self, name: str) -> str:
        model_status = self._status.get(name)
        if self._errors(name):
            return "failed"
        if model_status and model_status.held:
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
        accepted = [acceptance for acceptance in table.accepted if acceptance.key == audit.key]
        return {
            "name": audit.label,
            "blocking": audit.blocking,
            "state": "failed" if result else "pending" if is_pending else "passed",
            "verdict": result,
            "accepted": accepted[-1] if accepted else None,
        }
