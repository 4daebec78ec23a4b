"""Reads what a DAG run asks for from how it began."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import Context

from airflow_provider_mesh.compat import timetable_setting
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.cron import latest_tick
from airflow_provider_mesh.core.common.time.moments import read_window
from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.dag.spec import ProjectSpec


def request_of(context: Context, spec: ProjectSpec) -> Request:
    run, clock = context["dag_run"], int(time.time())
    form = (run.conf or {}).get(spec.group_id) or {} if spec.group_id else context["params"]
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
        dag=spec.name,
        user=getattr(run, "triggering_user_name", None) or "airflow",
        select=spec.select,
        exclude=spec.exclude,
        recompute_select=_selectors(form, "select"),
        accept=_selectors(form, "accept"),
    )
    if run.run_type == "scheduled":
        return request
    window = read_window(_text(form, "start"), _text(form, "end"), clock)
    if run.run_type == "backfill":
        window = window or _backfilled(context, until)
    if window:
        return recomputing(request, window, clock)
    moment = clock if run.run_type == "backfill" else min(_seconds(run.logical_date or run.run_after), clock)
    return replace(request, now=max(moment, until), repeat_latest=not request.accept)


def attempt_of(context: Context) -> int:
    """A retry and a clear both raise the try number, but only a clear raises max_tries."""
    return int((context["ti"].max_tries or 0) - (context["task"].retries or 0))


def recomputing(request: Request, window: Span, clock: int) -> Request:
    # Crons are ignored only for a window that has ended: it names its intervals itself.
    return replace(request, now=clock, until=min(window.end, clock), ignore_cron=window.end < clock, recompute=window)


def interval_of(context: Context) -> Span:
    """Empty for a run that has only a moment."""
    run = context["dag_run"]
    end = _seconds(run.data_interval_end or run.logical_date or run.run_after)
    start = run.data_interval_start
    return Span(int(start.timestamp()) if start and start != run.data_interval_end else end, end)


def _backfilled(context: Context, until: int) -> Span | None:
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
