"""No bad batch is stored, and a hold ends only when its batch passes, is accepted or is withdrawn."""

from tests.simulator import times
from tests.simulator.checks.verdict import bad_rows, listed, stored_models, verdict
from tests.simulator.project import EVENTS, ancestors, origin


def no_bad_row_is_stored(record, turn):
    for model, rows, _ in stored_models(record, turn):
        name = model.name
        check = "bad_row_is_held" if model.audit == "blocking" else _gate(record, model)
        if not check or not record.troubled:
            continue
        if check != "bad_row_is_held" and turn.accepts in ancestors(record.code, name):
            continue
        known = turn.before.rows.get(name, ())
        if name in record.rebuilding:
            known = [row for shown, _ in record.shown[name] for row in shown]
        known = {row[:4] for row in known}
        new = [row for row in bad_rows(rows) if row[:4] not in known]
        if new and name in record.accepted:
            shown = record.accepted[name]
            problem = f"{shown} failing rows were shown, but it let through {listed(new)}"
            yield verdict("acceptance_is_of_rows_shown", name, len(new) <= shown, problem)
        else:
            yield verdict(check, name, not new, f"has stored {listed(new)}")


def _gate(record, model):
    """The check that applies if an audit on a view or a source stands between this model and bad rows."""
    source, views = origin(record.code, model.parent)
    if any(version.broken for step in (model, *views) for version in record.versions(step.name)):
        return None
    if any(view.audit == "blocking" for view in views):
        return "view_audit_gates_reader"
    return "source_audit_gates_reader" if source == EVENTS and record.declared == "audited" else None


def holds_last(record, turn):
    for model, rows, status in stored_models(record, turn):
        name, before = model.name, turn.before.status.get(model.name)
        if not before or not before.held or name in record.accepted or name in record.rebuilding:
            continue
        if "source_expired" in before.failing:
            continue
        start, end = before.held
        held = f"the hold on {times.text(start)} to {times.text(min(end, record.now))} is gone"
        if model.kind == "time_range":
            yield verdict("hold_lasts", name, status.held or status.until >= end, f"{held}, and it is not loaded")
        if "number_of_rows" in before.failing:
            has_passed_empty = status.until >= end and not status.held and not any(start <= row.t < end for row in rows)
            yield verdict("hold_keeps_its_bounds", name, not has_passed_empty, f"{held}, and it still has no rows")
