"""Nothing is lost or changed unasked."""

from tests.simulator import meaning, times
from tests.simulator.checks.verdict import difference, listed, stored_models, verdict
from tests.simulator.project import EVENTS, KEYED, origin


def views_have_published_columns(record, turn):
    for name, model in record.code.items():
        if model.kind != "embedded":
            found = turn.after.columns.get(name, ())
            problem = f"has the columns {sorted(found)}, not {sorted(model.columns)}"
            yield verdict("columns_are_published", name, set(found) == model.columns, problem)


def only_published_code_writes(record, turn):
    for model, rows, _ in stored_models(record, turn):
        published = {version.revision for version in record.versions(model.name)}
        strays = [row for row in rows if row.rev not in published]
        yield verdict("rows_are_of_published_code", model.name, not strays, f"has {listed(strays)}")


def previews_leave_prod_alone(record, turn):
    if turn.environment == "prod":
        return
    before, after = turn.before, turn.after
    for name, rows in before.rows.items():
        found = after.rows.get(name, ())
        yield verdict("dev_leaves_rows", name, found == rows, difference(found, rows))
    for old, new in zip(before.report, after.report, strict=False):
        changed = {key: (old[key], new[key]) for key in old if old[key] != new[key]}
        yield verdict("dev_leaves_status", old["model"], not changed, f"changed: {changed}")
    sent = [alert for alert in turn.alerts if alert.environment == "prod"]
    yield verdict("dev_leaves_alerts", "", not sent, f"sent {sent}")


def expired_rows_are_kept(record, turn):
    if not record.expired:
        return
    for model, rows, _ in stored_models(record, turn, {"time_range", *KEYED}):
        name = model.name
        if name in record.may_lose or origin(record.code, model.parent)[0] != EVENTS:
            continue
        part = (lambda row: row.id) if model.kind in KEYED else (lambda row, cron=model.cron: times.floor(row.t, cron))
        # The latest interval and its lookback may be loaded again at any time.
        settled = times.back(turn.before.status[name].until, model.cron, model.lookback + 1)
        gone = {part(row) for row in _from_expired_rows(record, model)} - {part(row) for row in rows}
        lost = [
            row for row in turn.before.rows[name] if part(row) in gone and times.moment(model.start) <= row.t < settled
        ]
        yield verdict("expired_rows_are_kept", name, not lost, f"has lost {listed(lost)}")


def _from_expired_rows(record, model):
    rows = meaning.table(record.expired)
    for step in [*reversed(origin(record.code, model.parent)[1]), model]:
        rows = meaning.query(step, rows)
    return rows
