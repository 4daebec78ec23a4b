"""What the Models page shows, worked out from the exported state."""

from collections.abc import Sequence
from typing import Any

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.audits.results import AuditResult
from airflow_provider_mesh.core.common.graph import reverse
from airflow_provider_mesh.core.model.definition import Audit
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.reports.state_export import ExportedDefinitions, RunState, restore
from airflow_provider_mesh.core.reports.status import HeldStatus, status
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import LastBuild
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.plugin.files import ParsedFiles


class Overview:
    """Describes a project's models, in the JSON that the page's scripts read."""

    def __init__(
        self,
        definitions: ExportedDefinitions,
        run_state: RunState,
        failures: Sequence[Failure],
        now: int,
        files: ParsedFiles | None = None,
    ) -> None:
        self._definitions, self._run_state, self._failures = definitions, run_state, failures
        run = run_state.run
        state = restore(definitions, run_state.progress, run)
        self._live = state.published(run.environment)
        self.graph = ModelGraph(State(state), state.snapshots(run.snapshots_id) | self._live, run.environment)
        self._status = {entry.model: entry for entry in status(state, run.environment, now)}
        self.failed = list(dict.fromkeys(failure.subject for failure in failures if not failure.audit))
        self.names = list(dict.fromkeys([*filter(run.includes, self.graph.snapshots), *self.failed]))
        self._blocked_by = self._find_blockers()
        self._deleted = self._find_deleted(files.names()) if files else set()

    def summary(self, name: str) -> dict[str, Any]:
        """Returns a model's entry in the list and the graph. A name with no snapshot is a file that does not load."""
        about = {"name": name, "result": self._result(name), "parents": (), "tags": ()}
        if name not in self.graph.snapshots:
            return about | {"freshness": "unpublished"}
        model, model_status = self.graph.model(name), self._status.get(name)
        return about | {
            "title": model.display_name,
            "kind": model.kind.name,
            "owner": model.owner,
            "tags": model.tags,
            "parents": model.parents,
            "freshness": model_status.state if model_status else "" if name in self._live else "unpublished",
        }

    def details(self, name: str) -> dict[str, Any]:
        """Returns a model's summary with its errors, holds, audits, columns, SQL and timeline."""
        last, model_status = self._run_state.last_builds.get(name, LastBuild()), self._status.get(name)
        about = self.summary(name) | {
            "errors": [failure for failure in self._failures if failure.subject == name and not failure.audit],
            "holds": [_hold(held, result) for held in self.holds(name) for result in held.results],
            "blocked_by": self._blocked_by.get(name, []),
            "is_deleted": name in self._deleted,
            "warnings": last.warnings,
            "waits_for": model_status.waits_for if model_status else "",
            "withheld": self._run_state.withheld.get(name),
        }
        if name not in self.graph.snapshots:
            return about
        model, totals = self.graph.model(name), last.totals
        built = totals.built if model.windowed else ()
        return about | {
            "description": model.description,
            "path": model.at.path,
            "cron": model.cron if model.cron_tz == "UTC" else f"{model.cron} ({model.cron_tz})",
            "sql": model.query.text if model.query else "",
            "columns": list(self._definitions.columns.get(name, model.columns).items()),
            "last": {"at": last.at, "rows": totals.rows, "seconds": totals.seconds, "spans": built}
            if last.at
            else None,
            "has_rows": model.kind.stores_rows,
            "can_run": model.kind.has_relation,
            "loaded_until": model_status and model_status.loaded_until,
            "next_due": model_status and model_status.next_due,
            "audits": [self._audit(name, audit) for audit in model.audits],
            "timeline": self._timeline(name) if model.windowed else None,
        }

    def holds(self, name: str) -> list[HeldStatus]:
        """Returns what holds the model: its published version, a change to it, or both."""
        model_status = self._status.get(name)
        return [held for held in (model_status.held, model_status.held_change) if held] if model_status else []

    def _find_blockers(self) -> dict[str, list[str]]:
        """Returns, for each model that has work which it cannot do, the failed or held models that it waits for."""
        stopped = {name: set[str]() for name in (*self.failed, *filter(self.holds, self._status))}
        for failure in self._failures:
            if failure.subject in stopped:
                stopped[failure.subject].update(failure.blocked)
        behind = {name for name, entry in self._status.items() if entry.state == "behind"}
        for name in stopped:
            if any(held.of_published_version for held in self.holds(name)):
                stopped[name] |= behind & self.graph.held_up_by([name]) - {name}
        return reverse(stopped)

    def _find_deleted(self, in_files: set[str]) -> set[str]:
        return {name for name in self._live if in_files.isdisjoint([name, self.graph.model(name).at.path])}

    def _result(self, name: str) -> str:
        if name in self.failed:
            return "failed"
        if self.holds(name):
            return "held"
        if self._blocked_by.get(name):
            return "blocked"
        if name in self._deleted:
            return "deleted"
        if name not in self._live or not self.graph.table_state(name).created:
            return "none"
        own = {audit.key for audit in self.graph.model(name).audits}
        return "warned" if any(result.key in own for result in self.graph.table_state(name).failing) else "passed"

    def _timeline(self, name: str) -> dict[str, Any]:
        return {
            "unit": self.graph.model(name).unit,
            "done": self.graph.table_state(name).done,
            "missing": self._status[name].gaps if name in self._status else (),
            "held": sorted({result.span for held in self.holds(name) for result in held.results if result.span}),
        }

    def _audit(self, name: str, audit: Audit) -> dict[str, Any]:
        """Returns an audit's state. It is `accepted` while the table has rows that a person let past it."""
        table = self.graph.table_state(name)
        held = [result for hold in self.holds(name) for result in hold.results]
        failures = [result for result in (*held, *table.failing) if result.audit == audit.label]
        accepted = [acceptance for acceptance in table.accepted if acceptance.key == audit.key and acceptance.spent]
        is_pending = not table.loaded or audit.label in intervals.unchecked(self.graph.model(name), table)
        return {
            "name": audit.label,
            "blocking": audit.blocking,
            "state": "failed" if failures else "pending" if is_pending else "accepted" if accepted else "passed",
            "failure": failures[0] if failures else None,
            "accepted": [{"by": a.by, "at": a.at, "rows": a.rows, "span": a.span} for a in accepted],
        }


def _hold(held: HeldStatus, result: AuditResult) -> dict[str, Any]:
    return {"failure": result, "is_of_change": not held.of_published_version}
