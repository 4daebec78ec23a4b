"""No failure is silent or loud twice, and `recovered` means that the rows which failed are right."""

from tests.simulator.checks.verdict import bad_rows, listed, stored_models, verdict


def alerts_are_true(record, turn):
    for alert in turn.alerts:
        model = record.code.get(alert.model)
        if alert.environment != "prod" or not model or not alert.audit or model.name not in turn.after.status:
            continue
        before, after = turn.before.status.get(model.name), turn.after.status[model.name]
        if alert.event == "recovered" and alert.audit == "accepted_range":
            still_bad = bad_rows(turn.after.rows[model.name], alert.span if model.kind == "time_range" else None)
            # A change that failed and was then taken back says nothing of the published rows.
            if model.name not in record.unpublished:
                yield verdict("recovered_is_true", model.name, not still_bad, f"still has {listed(still_bad)}")
        elif alert.event == "audit_failure" and before and before.held and model.name not in record.rebuilding:
            is_same = (before.held, before.failing) == (after.held, after.failing) and not turn.accepts
            key = model.name, turn.via
            was_sent = record.alerted.get(key) == alert and key in record.told_of_hold
            yield verdict("failure_is_alerted_once", model.name, not (is_same and was_sent), f"again: {alert}")


def failures_are_alerted(record, turn):
    if turn.environment != "prod":
        return
    told = {name for name, _ in record.alerted} | {alert.model for alert in turn.alerts if alert.event != "recovered"}
    for model, rows, status in stored_models(record, turn):
        name = model.name
        if status.held:
            yield verdict("hold_is_alerted", name, name in told, "is held, and nobody was told")
        if model.audit == "warning" and (new := bad_rows(rows)) and not bad_rows(turn.before.rows.get(name, ())):
            yield verdict("warning_is_alerted", name, name in told, f"has {listed(new)}, and nobody was told")
