"""Turns a DAG run's type, interval and trigger form into a request to the planner."""

import difflib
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
from airflow_provider_mesh.core.common.errors import did_you_mean
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.time.cron import latest_tick, next_tick
from airflow_provider_mesh.core.common.time.moments import read_inclusive_window
from airflow_provider_mesh.core.common.time.spans import DAY, Span
from airflow_provider_mesh.core.planning.request import (
    Deploy,
    RepeatLatest,
    Request,
    RequestError,
    Restatement,
    blamed_on_request,
)
from airflow_provider_mesh.dag.spec import ProjectSpec
from airflow_provider_mesh.timetable import MeshTimetable, named_by_date

_FIELDS = ("start", "end", "select", "accept")
_NEAR_MISSES = (*_FIELDS, "strat", "start_date", "end_date", "model", "models")
# The form's logical date is the moment when it was opened.
_STILL_NOW = 3600


def request_of(context: Context, spec: ProjectSpec) -> Request:
    """Returns what the DAG run asks for: the intervals that are due, a restatement, or the latest interval again."""
    run, clock = context["dag_run"], int(time.time())
    form = _form(context, spec)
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
        accept_as_of=_seconds(run.run_after),
    )
    if run.run_type == "scheduled":
        return request
    with blamed_on_request():
        window = read_inclusive_window(_text(form, "start"), _text(form, "end"), clock)
    select, is_backfill = _selectors(form, "select"), run.run_type == "backfill"
    if span := window or (_backfilled(context, until) if is_backfill else _named_by_trigger(context)):
        is_one_tick = is_backfill and not window and not isinstance(context["dag"].timetable, MeshTimetable)
        return restating(request, Restatement(span, select, may_miss=is_one_tick), clock)
    moment = clock if is_backfill else min(_seconds(run.logical_date or run.run_after), clock)
    repeated = RepeatLatest(select) if select or not request.accept else None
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
    # A plain cron gives each run an empty interval. The DAG's other tasks take that for the time since the tick before,
    # and whoever typed the date for the time after it.
    timetable = context["dag"].timetable
    if isinstance(cron := timetable_setting(timetable, "expression"), str):
        zone = timetable_setting(timetable, "timezone") or "UTC"
        name = getattr(zone, "name", str(zone))
        return Span(latest_tick(cron, name, until - 1), next_tick(cron, name, until))
    delta = timetable_setting(timetable, "delta")
    return Span(until - (step := int(delta.total_seconds())), until + step) if isinstance(delta, timedelta) else None


def _named_by_trigger(context: Context) -> Span | None:
    """Returns the past that a person has named by a data interval or a logical date. None if they mean "now"."""
    run, timetable, interval = context["dag_run"], context["dag"].timetable, interval_of(context)
    if not run.logical_date:
        return None
    date, asked_at = int(run.logical_date.timestamp()), int(run.run_after.timestamp())
    if isinstance(timetable, MeshTimetable):
        is_given, of_run = interval not in map(timetable.last_interval, (date, asked_at)), None
        present = timetable.last_interval(asked_at).end
    else:
        # An interval that Airflow has inferred for now is the latest of its length.
        is_given = asked_at - interval.end >= interval.end - interval.start
        of_run = interval if interval.start < interval.end else None
        present = asked_at // DAY * DAY
    if is_given and interval.start < interval.end:
        return interval
    named = named_by_date(date, date)
    return (of_run or named) if named.end <= asked_at and date < min(present, asked_at - _STILL_NOW) else None


def _form(context: Context, spec: ProjectSpec) -> Mapping[str, Any]:
    """Returns the trigger's fields. They come from the conf, as Airflow can be set not to copy that into `params`."""
    conf = context["dag_run"].conf or {}
    given = (conf.get(spec.group_id) or {}) if spec.group_id else conf
    if not isinstance(given, Mapping):
        raise RequestError(f"the trigger's '{spec.group_id}' must be an object with start, end, select or accept.")
    for key in given.keys() - {*_FIELDS, *(() if spec.group_id else context["dag"].params)}:
        # Left out in silence, a misspelt `select` would recompute every model.
        is_near = key.lower() in _NEAR_MISSES or difflib.get_close_matches(key, ("select", "accept"), cutoff=0.8)
        if spec.group_id or is_near:
            raise RequestError(f"the trigger has no field '{key}'. {did_you_mean(key, _FIELDS)}")
        log.warning("The trigger's '%s' has no effect on the models. Their fields are %s.", key, ", ".join(_FIELDS))
    return given if spec.group_id else {name: given.get(name, context["params"].get(name)) for name in _FIELDS}


def _seconds(moment: datetime) -> int:
    return math.ceil(moment.timestamp())


def _text(form: Mapping[str, Any], name: str) -> str | None:
    if not isinstance(value := form.get(name), str | None):
        raise RequestError(f"the trigger's '{name}' must be text, such as 2024-01-31.")
    return value and value.strip()


def _selectors(form: Mapping[str, Any], name: str) -> tuple[str, ...]:
    given = form.get(name) or ()
    if not isinstance(given, str | list | tuple):
        raise RequestError(f"the trigger's '{name}' must be a model's name, or a list of them.")
    pieces = re.split(r"[,\n]", given) if isinstance(given, str) else given
    return tuple(filter(None, (str(piece).strip() for piece in pieces)))
