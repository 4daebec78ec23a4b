"""Turns a DAG run's type, interval and trigger form into a request to the planner."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import Context

from airflow_provider_mesh.compat import attempt_of, timetable_setting
from airflow_provider_mesh.core.common.environments import Policy
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.cron import latest_tick
from airflow_provider_mesh.core.common.time.moments import read_window
from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.planning.request import Deploy, RepeatLatest, Request, Restatement
from airflow_provider_mesh.dag.spec import ProjectSpec


def request_of(context: Context, spec: ProjectSpec) -> Request:
    """Returns what the DAG run asks for: the intervals that are due, a restatement, or the latest interval again."""
    run, clock = context["dag_run"], int(time.time())
    form = ((run.conf or {}).get(spec.group_id) or {}) if spec.group_id else context["params"]
    if not isinstance(form, Mapping):
        raise MeshError(f"the trigger's '{spec.group_id}' must be an object with start, end, select or accept.")
    until = min(interval_of(context).end, clock)
    request = Request(
        run_id=spec.run_key(run.run_id),
        now=until,
        until=until,
        attempt=attempt_of(context),
        is_retry=context["ti"].try_number > attempt_of(context) + 1,
        environment=spec.environment,
        policy=Policy.AUTOMATIC,
        change=Deploy() if spec.auto_apply else None,
        dag=spec.name,
        user=getattr(run, "triggering_user_name", None) or "airflow",
        select=spec.select,
        exclude=spec.exclude,
        accept=_selectors(form, "accept"),
    )
    if run.run_type == "scheduled":
        return request
    window = read_window(_text(form, "start"), _text(form, "end"), clock)
    if run.run_type == "backfill":
        window = window or _backfilled(context, until)
    if window:
        return restating(request, Restatement(window, _selectors(form, "select")), clock)
    moment = clock if run.run_type == "backfill" else min(_seconds(run.logical_date or run.run_after), clock)
    repeated = None if request.accept else RepeatLatest(_selectors(form, "select"))
    return replace(request, now=max(moment, until), restatement=repeated)


def restating(request: Request, restatement: Restatement, clock: int) -> Request:
    """Returns the request with a restatement. Crons are ignored if its span has ended, as that names its intervals."""
    end = restatement.span.end
    return replace(request, now=clock, until=min(end, clock), ignore_cron=end < clock, restatement=restatement)


def interval_of(context: Context) -> Span:
    """Returns the DAG run's data interval, which is empty if the run has only a logical date."""
    run = context["dag_run"]
    end = _seconds(run.data_interval_end or run.logical_date or run.run_after)
    start = run.data_interval_start
    return Span(int(start.timestamp()) if start and start != run.data_interval_end else end, end)


def _backfilled(context: Context, until: int) -> Span | None:
    """Returns the span that a backfill's run recomputes, if its interval or its timetable tells."""
    run = context["dag_run"]
    if run.data_interval_start and (start := int(run.data_interval_start.timestamp())) < until - 1:
        return Span(start, until)
    # A plain cron gives each run an empty interval. It stands for the time since the tick before.
    timetable = context["dag"].timetable
    if isinstance(cron := timetable_setting(timetable, "expression"), str):
        zone = timetable_setting(timetable, "timezone") or "UTC"
        return Span(latest_tick(cron, getattr(zone, "name", str(zone)), until - 1), until)
    delta = timetable_setting(timetable, "delta")
    return Span(until - int(delta.total_seconds()), until) if isinstance(delta, timedelta) else None


def _seconds(moment: datetime) -> int:
    return math.ceil(moment.timestamp())


def _text(form: Mapping[str, Any], name: str) -> str | None:
    if not isinstance(value := form.get(name), str | None):
        raise MeshError(f"the trigger's '{name}' must be text, such as 2024-01-31.")
    return value


def _selectors(form: Mapping[str, Any], name: str) -> tuple[str, ...]:
    given = form.get(name) or ()
    pieces = re.split(r"[,\n]", given) if isinstance(given, str) else given
    return tuple(filter(None, (str(piece).strip() for piece in pieces)))
