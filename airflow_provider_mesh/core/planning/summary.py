"""A plan in words, for a terminal and a task's log alike, and as data for a pull request."""

from collections.abc import Iterator
from typing import Any

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.time.spans import Spans, describe, instant
from airflow_provider_mesh.core.planning.plan import Plan

_HEADINGS = {"added": "Added", "removed": "Removed", "direct": "Directly modified", "indirect": "Indirectly modified"}


def summary_lines(plan: Plan) -> Iterator[tuple[str, str]]:
    """Yields each line of the plan after its role, such as heading, added, removed or warning."""
    run = plan.run
    if not plan.model_changes:
        is_new = not run.revision and run.environment != PROD
        line = f"{run.environment} is new, and shows what prod does." if is_new else f"No changes to {run.environment}."
        yield "", line
    for how, heading in _HEADINGS.items():
        if changes := [change for change in plan.model_changes if change.how == how]:
            yield "heading", f"{heading}:"
        for change in changes:
            yield how, f"  {change.model}" + (f" ({change.category})" if how in ("direct", "indirect") else "")
            for line in change.diff.splitlines():
                yield {"+": "added", "-": "removed"}.get(line[:1], ""), f"      {line}"
    yield from _work_lines(plan)
    for note in [*plan.notes, *dict.fromkeys(run.refused.values())]:
        yield "warning", note


def _work_lines(plan: Plan) -> Iterator[tuple[str, str]]:
    run, maybe = plan.run, sorted(plan.forecast.may_build - plan.forecast.builds.keys())
    if plan.forecast.builds:
        yield "heading", "To compute:"
    elif not maybe:
        yield "", "Nothing to compute."
    for name, spans in plan.forecast.builds.items():
        work = "the whole table" if spans and name in plan.forecast.whole else describe(spans) or "no rows"
        yield "", f"  {name}: {work}"
    if maybe:
        yield "", f"To compute where the rows that they read turn out to differ: {', '.join(maybe)}"
    if tried := [name for name in run.tried if name in run.deferred]:
        yield "", f"To try on copies first: {', '.join(tried)}"
    for name, reason in plan.forecast.waiting.items():
        yield "warning", f"{name} waits for {reason}."
    if audits := sorted(plan.forecast.audits - plan.forecast.builds.keys()):
        yield "", f"To audit: {', '.join(audits)}"


def as_data(plan: Plan) -> dict[str, Any]:
    """Returns the plan as data that can be written as JSON."""
    return {
        "environment": plan.run.environment,
        "changes": [
            {"model": change.model, "change": change.how, "category": str(change.category), "diff": change.diff}
            for change in plan.model_changes
        ],
        "compute": [
            {
                "model": name,
                "whole": name in plan.forecast.whole,
                "intervals": [] if name in plan.forecast.whole else _intervals(spans),
            }
            for name, spans in plan.forecast.builds.items()
        ],
        "may_compute": sorted(plan.forecast.may_build - plan.forecast.builds.keys()),
        "waits_for": plan.forecast.waiting,
        "audit": sorted(plan.forecast.audits),
        "notes": list(plan.notes),
    }


def _intervals(spans: Spans) -> list[list[str]]:
    return [[instant(at).isoformat() for at in span] for span in spans]
