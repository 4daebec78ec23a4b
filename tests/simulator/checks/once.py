"""Exactly once: a model that builds on its own rows gets each interval once, oldest first, from published code."""

from tests.simulator import meaning, times
from tests.simulator.checks.verdict import difference, stored_models, verdict
from tests.simulator.project import APPEND_ONLY, ORDERED

MOST_OUTCOMES = 2000


def each_interval_once(record, turn):
    for model, rows, status in stored_models(record, turn, ORDERED):
        outcomes = (_next_snapshots if model.kind == "scd2_snapshot" else _next_tables)(record, turn, model, status)
        if outcomes is not None:
            yield _verdict(model, rows, outcomes)


def _verdict(model, rows, outcomes):
    def problem():
        if not outcomes:
            return "has loaded an interval that its parent has never been refreshed past"
        return difference(rows, min(outcomes, key=lambda outcome: len(set(outcome) ^ set(rows))))

    check = "history_is_written_once" if model.kind in APPEND_ONLY else "totals_count_once"
    return verdict(check, model.name, rows in outcomes, problem)


def _versions(turn, model):
    """The code that was published at some point of this turn."""
    return {model, turn.code_before.get(model.name, model)}


def _next_snapshots(record, turn, model, status):
    name = model.name
    stored, before = turn.before.rows.get(name, ()), turn.before.status.get(name)
    has_advanced = before is None or status.until > before.until
    outcomes = set() if before and has_advanced else {stored}
    if has_advanced or times.latest_tick(record.now, model.cron, model.zone) > record.written_at.get(name, 0):
        states = record.states(model.parent, any_time=name in turn.redeployed)
        outcomes |= {
            meaning.write(model, stored, meaning.query(version, state.rows))
            for version in _versions(turn, model)
            for state in states
            if state.turn >= record.number - (name in turn.redeployed)
        }
    return outcomes


def _next_tables(record, turn, model, status):
    """Every table that the model may have now, or None if there are too many to list."""
    name, until = model.name, status.until
    stored = [(turn.before.rows[name], turn.before.status[name].until)] if name in turn.before.status else []
    if name not in record.rebuilding:
        return _loaded(record, [model], *stored[0], until, since=record.number)
    if model.kind in APPEND_ONLY and stored:
        return _loaded(record, _versions(turn, model), *stored[0], until)
    if turn.restates and name in turn.recomputes and turn.ok and status.is_current:
        return _loaded(record, [model], (), times.moment(model.start), until, since=record.number)

    # The table is new, or is an earlier one that has come back. A new one may have been built some turns ago.
    is_kept = model.revision in record.forward_only[name]
    beginnings = {((), times.moment(version.start)) for version in record.versions(name)}
    beginnings |= {
        (rows, loaded)
        for rows, loaded in record.shown[name]
        if loaded <= until and (is_kept or all(row.rev == model.revision for row in rows))
    }
    versions = record.versions(name) if is_kept else [model]
    outcomes = [_loaded(record, versions, rows, start, until) for rows, start in beginnings]
    return None if None in outcomes else set().union(*outcomes)


def _loaded(record, versions, stored, start, until, since=0):
    """The tables that come of loading [start, until) on top of `stored`, from the parent's states `since` a turn."""
    [model, *_] = versions
    inputs = [
        (state, meaning.batches(version, state.rows))
        for state in record.states(model.parent, any_time=not since)
        for version in versions
        if state.turn >= since
    ]
    outcomes = {stored}
    for first in sorted({first for _, batches in inputs for first in batches if start <= first < until}):
        end = times.ceiling(first, model.cron)
        choices = {batches.get(first, ()) for state, batches in inputs if state.until >= end}
        outcomes = {meaning.write(model, outcome, batch) for outcome in outcomes for batch in choices}
        if len(outcomes) > MOST_OUTCOMES:
            return None
    return outcomes
