"""Writes a project's files as a user would. `meaning.py` says what the same queries give."""

from tests.simulator import times
from tests.simulator.meaning import seed_rows
from tests.simulator.project import EVENTS, SCD2, WINDOWED

KINDS = {
    "view": "VIEW",
    "embedded": "EMBEDDED",
    "full": "FULL",
    "seed": "SEED (path '../seeds/{name}.csv')",
    "time_range": "INCREMENTAL_BY_TIME_RANGE (time_column t)",
    "unique_key": "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)",
    "self_keyed": "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)",
    "accumulating": "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, when_matched (WHEN MATCHED THEN UPDATE SET "
    "target.v = target.v + source.v, target.t = source.t, target.u = source.u, target.rev = source.rev))",
    "by_partition": "INCREMENTAL_BY_PARTITION, partitioned_by t",
    "unmanaged": "INCREMENTAL_UNMANAGED",
    "scd2_by_time": "SCD_TYPE_2_BY_TIME (unique_key id, updated_at_name t)",
    "scd2_by_column": "SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v])",
    "scd2_snapshot": "SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v], invalidate_hard_deletes true)",
}
AUDITS = {
    "blocking": "accepted_range(column := v, min_v := 0)",
    "warning": "accepted_range(column := v, min_v := 0, blocking := false)",
    "not_empty": "number_of_rows(threshold := 0)",
}
FILTERS = {
    "timestamps": "{0} BETWEEN @start_dtntz AND @end_dtntz",
    "comparisons": "{0} >= @start_dt AND {0} <= @end_dt",
    "dates": "CAST({0} AS DATE) BETWEEN @start_date AND @end_date",
}
QUERIES = {
    "copy": "SELECT p.id, p.t, p.u, p.v + {offset} AS v, {rest}\nFROM {parent} AS p{join}{where}",
    "other_date": "SELECT p.id, p.u AS t, p.t AS u, p.v + {offset} AS v, {rest}\nFROM {parent} AS p{where}",
    "daily": "SELECT p.id % 2 AS id, DATE_TRUNC('day', p.t) AS t, MAX(p.u) AS u, SUM(p.v + {offset})::BIGINT AS v, "
    "{rest}\nFROM {parent} AS p{where}\nGROUP BY 1, 2",
    "rolling": "SELECT p.id, p.t, p.u,\n"
    "  (SUM(p.v + {offset}) OVER (ORDER BY p.t RANGE INTERVAL '2 days' PRECEDING))::BIGINT AS v, {rest}\n"
    "FROM {parent} AS p{where}",
    "running": "SELECT 0 AS id, @start_dtntz AS t, MAX(p.u) AS u, (SUM(p.v + {offset}) + COALESCE(\n"
    "  (SELECT own.v FROM {name} AS own WHERE own.t < @start_dtntz ORDER BY own.t DESC LIMIT 1), 0))::BIGINT AS v, "
    "{rest}\nFROM {parent} AS p{where}\nHAVING COUNT(*) > 0",
    "latest": "SELECT id, t, u, v + {offset} AS v, {rest}\nFROM (SELECT p.id, p.t, p.u, p.v,\n"
    "  ROW_NUMBER() OVER (PARTITION BY p.id ORDER BY p.t DESC, p.v DESC, p.u DESC) AS place\n"
    "FROM {parent} AS p{where}) AS ranked\nWHERE place = 1",
    "totals": "SELECT p.id, MAX(p.t) AS t, MAX(p.t) AS u, SUM(p.v + {offset})::BIGINT AS v, {rest}\n"
    "FROM {parent} AS p{where}\nGROUP BY p.id",
    "own_totals": "SELECT p.id, MAX(p.t) AS t, MAX(p.t) AS u,\n"
    "  (SUM(p.v + {offset}) + COALESCE(MAX(own.v), 0))::BIGINT AS v, {rest}\n"
    "FROM {parent} AS p LEFT JOIN {name} AS own ON own.id = p.id{where}\nGROUP BY p.id",
}
TYPES = {"id": "INT", "t": "TIMESTAMP", "u": "TIMESTAMP", "v": "BIGINT", "rev": "INT"}

CONFIG = """\
project: simulated
gateways:
  local:
    connection: {connection}
model_defaults: {{dialect: duckdb}}
notification_targets:
  - {{type: generic, class: tests.simulator.installation.Inbox}}
alerts: {{remind_every: never}}
"""
SIGNAL = """\
from pathlib import Path

from sqlmesh import signal


@signal()
def landed(batch):
    until = int(Path("landed.txt").read_text())
    return [interval for interval in batch if interval[1].timestamp() <= until]
"""
PYTHON = """\
from sqlmesh import model


@model({name!r}, **{properties!r})
def execute(context, start, end, **kwargs):
    parent = context.resolve_table({parent!r})
    frame = context.fetchdf(f"{query}")
    if len(frame):
        yield frame
"""
PYTHON_FILTER = "p.t BETWEEN '{start:%Y-%m-%d %H:%M:%S}' AND '{end:%Y-%m-%d %H:%M:%S}'"


def project_files(models, declared):
    """Text by path. `declared` is "", or says that the source is listed with its "columns", or also "audited"."""
    files = {"signals/landed.py": SIGNAL} if any(model.signal for model in models.values()) else {}
    if declared:
        files["external_models.yaml"] = (
            f"- name: {EVENTS}\n  columns: {{id: int, t: timestamp, u: timestamp, v: bigint}}\n"
            + "  audits: [{name: accepted_range, column: v, min_v: 0}]\n" * (declared == "audited")
        )
    for model in models.values():
        stem = model.name.partition(".")[2]
        if model.python:
            files[f"models/{stem}.py"] = _python_file(model, models)
        else:
            files[f"models/{stem}.sql"] = _sql_file(model, models)
        if model.kind == "seed":
            files[f"seeds/{model.name}.csv"] = _csv(model)
    return files


def _sql_file(model, models):
    needs_types = model.kind == "seed" or model.shape in ("running", "own_totals")
    properties = {
        "name": model.name,
        "kind": KINDS[model.kind].format(name=model.name),
        "start": f"'{model.start}'",
        "cron": model.cron != "@daily" and f"'{model.cron}'",
        "cron_tz": model.zone != "UTC" and f"'{model.zone}'",
        "lookback": model.lookback,
        "batch_size": model.batch_size,
        "disable_restatement": model.disable_restatement and "true",
        "owner": model.owner,
        "signals": model.signal and "(landed())",
        "audits": model.audit and f"({AUDITS[model.audit]})",
        "columns": needs_types and f"({', '.join(map(' '.join, _types(model).items()))})",
    }
    statements = [f"MODEL ({', '.join(f'{key} {value}' for key, value in properties.items() if value)})"]
    if model.kind != "seed":
        parent = f"(SELECT * FROM {model.parent})" if model.star else model.parent
        statements.append(_query(model, models, parent, _time_filter(model)))
    if model.indexed:
        statements.append(f"CREATE INDEX IF NOT EXISTS {model.name.replace('.', '_')}_t ON @this_model (t)")
    return "".join(f"{statement};\n" for statement in statements)


def _python_file(model, models):
    by_time = model.kind == "time_range"
    properties = {
        "kind": {"name": "INCREMENTAL_BY_TIME_RANGE", "time_column": "t"} if by_time else "FULL",
        "start": model.start,
        "cron": model.cron,
        "cron_tz": model.zone,
        "owner": model.owner,
        "columns": _types(model),
    }
    query = _query(model, models, "{parent}", PYTHON_FILTER if by_time else "").replace("\n", " ")
    return PYTHON.format(name=model.name, properties=properties, parent=model.parent, query=query)


def _csv(model):
    lines = [",".join(_types(model))]
    for row in seed_rows(model):
        values = [row.id, times.text(row.t) + ":00", times.text(row.u) + ":00", row.v, row.rev]
        lines.append(",".join(map(str, values + [7] * model.extra_column)))
    return "\n".join(lines) + "\n"


def _types(model):
    return TYPES | ({"x": "INT"} if model.extra_column else {})


def _time_filter(model):
    if model.kind not in WINDOWED:
        return ""
    if model.shape == "rolling":
        if model.filters_on == "dates":
            return "CAST(p.t AS DATE) BETWEEN @start_date - 2 AND @end_date"
        return "p.t BETWEEN @start_dtntz - INTERVAL '2 days' AND @end_dtntz"
    return FILTERS[model.filters_on].format("p.u" if model.shape == "other_date" else "p.t")


def _query(model, models, parent, time_filter):
    return QUERIES[model.shape].format(
        name=model.name,
        parent=parent,
        offset=f"{model.offset}{' + 0' * model.padding}",
        rest=f"{model.revision} AS rev{', j.w' * bool(model.joined)}{', 7 AS x' * model.extra_column}",
        join=_join(model, models),
        where=_where("\n", models.get(model.parent), time_filter),
    )


def _join(model, models):
    if not model.joined:
        return ""
    key = "t" if model.joins_by_time else "id % 2"
    where = _where(" ", models.get(model.joined), FILTERS[model.filters_on].format("t") * model.joins_by_time)
    totals = f"SELECT {key} AS k, SUM(v)::BIGINT AS w FROM {model.joined}{where} GROUP BY 1"
    return f"\nLEFT JOIN ({totals}) AS j ON j.k = p.{key}"


def _where(gap, parent, time_filter):
    conditions = [time_filter, "valid_to IS NULL" if parent and parent.kind in SCD2 else ""]
    return f"{gap}WHERE {' AND '.join(filter(None, conditions))}" if any(conditions) else ""
