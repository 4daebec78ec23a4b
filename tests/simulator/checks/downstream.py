"""Downstream follows: a model that is called complete has its query's rows over its parents as they now stand."""

from functools import partial

from tests.simulator import meaning, times
from tests.simulator.checks.verdict import difference, listed, stored_models, verdict
from tests.simulator.project import SOURCES, WINDOWED, origin


def views_show_their_query(record, turn):
    for model, rows, _ in stored_models(record, turn, {"view", "seed"}):
        expected = _whole(record, model)
        yield verdict("view_or_seed_is_right", model.name, rows == expected, difference(rows, expected))


def whole_tables_follow(record, turn):
    for model, rows, status in stored_models(record, turn, {"full"}):
        if status.state == "complete":
            yield _whole_table_verdict(record, model, rows)


def intervals_follow(record, turn):
    for model, rows, status in stored_models(record, turn, {"time_range", "unique_key", "by_partition"}):
        if status.is_current:
            yield from _interval_verdicts(record, model, rows, status)
            if model.kind != "time_range":
                yield _leftovers_verdict(record, model, rows)


def readers_wait(record, turn):
    """A reader that went ahead and later caught up would pass the other checks, but showed wrong rows meanwhile."""
    for model, _, status in stored_models(record, turn, WINDOWED):
        if model.name in turn.redeployed:
            continue
        has_advanced = status.until > turn.before.status[model.name].until
        if model.signal and record.signal_until < times.horizon(record.now, model.cron, model.zone):
            has_waited = not has_advanced or status.until <= record.signal_until
            yield verdict("waits_for_signal", model.name, has_waited, f"is loaded until {times.text(status.until)}")
        if not has_advanced:
            continue
        parent, views = origin(record.code, model.parent)
        if parent in SOURCES or record.code[parent].kind not in WINDOWED or any(view.shape != "copy" for view in views):
            continue
        covered = turn.after.status[parent].until
        problem = f"is loaded until {times.text(status.until)}, but {parent} only until {times.text(covered)}"
        yield verdict("waits_for_parent", model.name, status.until <= covered, problem)


def _whole(record, model):
    rows = meaning.from_scratch(model, record.current(model.parent), record.now)
    return meaning.joined(model, rows, record.current(model.joined)) if model.joined else rows


def _whole_table_verdict(record, model, rows):
    tick = times.latest_tick(record.now, model.cron, model.zone)

    def inputs(name):
        if origin(record.code, name)[0] in SOURCES:
            return [state.rows for state in record.states(name) if state.until >= tick] or [record.current(name)]
        return [record.current(name)]

    holds = meaning.without_join(rows) in [meaning.query(model, parent) for parent in inputs(model.parent)]
    if holds and model.joined:
        holds = any(meaning.joined(model, rows, other) == rows for other in inputs(model.joined))
    if kept := record.kept.get(model.name):
        holds = holds or (rows == kept.rows and all(kept.parents[name] in inputs(name) for name in model.parents))
    check = "ticks_refresh" if origin(record.code, model.parent)[0] in SOURCES else "whole_table_follows"
    return verdict(check, model.name, holds, lambda: difference(rows, _whole(record, model)))


def _interval_verdicts(record, model, rows, status):
    inputs = [
        (state, meaning.batches(model, state.rows)) for state in record.states(model.parent, model.disable_restatement)
    ]
    stored = meaning.by_interval(model, rows)
    starts = {*stored, *(start for _, batches in inputs for start in batches)}
    check = "reads_source" if origin(record.code, model.parent)[0] in SOURCES else "interval_follows"
    for start in sorted(start for start in starts if times.moment(model.start) <= start < status.until):
        end, oldest = times.ceiling(start, model.cron), record.oldest_turn(model.name, start)
        allowed = [
            meaning.carried(model, batches.get(start, ()), rows)
            for state, batches in inputs
            if state.until >= end and state.turn >= oldest
        ]
        found = stored.get(start, ())
        if _is_kept(record, model, rows, start):
            continue
        holds = any(_shows(model, rows, found, batch) for batch in allowed)
        yield verdict(check, model.name, holds, partial(_interval_problem, start, meaning.without_join(found), allowed))
        if model.joined and found:
            yield _join_verdict(record, model, found, end)


def _interval_problem(start, found, allowed):
    if not allowed:
        return f"{times.text(start)} is loaded, though its parent has never been refreshed past it"
    return f"{times.text(start)} {difference(found, allowed[-1])}"


def _shows(model, rows, found, batch):
    """Whether the table is as that batch would leave it. Only a time range deletes."""
    if model.kind == "unique_key":
        latest = {row.id: row for row in rows}
        return all(row.id in latest and (latest[row.id] == row or latest[row.id].t > row.t) for row in batch)
    if model.kind == "by_partition":
        partitions = {row.t for row in batch}
        return tuple(row for row in found if row.t in partitions) == batch
    return meaning.without_join(found) == batch


def _is_kept(record, model, rows, start):
    """Whether an interval is from before a forward-only change, and has had no reason to be redone since."""
    kept = record.kept.get(model.name)
    if not kept or start >= kept.until or record.oldest_turn(model.name, start) > kept.turn:
        return False
    found, old = (meaning.by_interval(model, table).get(start, ()) for table in (rows, kept.rows))
    if not (set(found) <= set(old) if model.kind == "unique_key" else found == old):
        return False
    if model.disable_restatement or origin(record.code, model.parent, {"view", "embedded", "full"})[0] in SOURCES:
        return True
    read = meaning.batches(model, kept.parents[model.parent]).get(start)
    return any(meaning.batches(model, state.rows).get(start) == read for state in record.states(model.parent))


def _join_verdict(record, model, found, end):
    if model.joins_by_time:
        states = [state for state in record.states(model.joined, model.disable_restatement) if state.until >= end]
    else:
        states = [
            state for state in record.states(model.joined, any_time=True) if state.turn >= record.turn_before(end)
        ]
    holds = any(meaning.joined(model, found, state.rows) == found for state in states)
    check = "join_follows" if model.joins_by_time else "dimension_is_as_of_batch"
    expected = [meaning.joined(model, found, states[-1].rows)] if states else []
    return verdict(check, model.name, holds, lambda: _interval_problem(found[0].t, found, expected))


def _leftovers_verdict(record, model, rows):
    """These kinds delete nothing, so a row may outlive its input. Still, its query must once have given it."""
    given = {
        row
        for version in record.versions(model.name)
        for state in record.states(model.parent, any_time=True)
        for batch in meaning.batches(version, state.rows).values()
        for row in batch
    }
    strays = [row for row in rows if row not in given]
    if model.kind == "unique_key":
        strays += [row for same in meaning.grouped(rows, lambda row: row.id).values() for row in same[1:]]
    return verdict("no_stray_rows", model.name, not strays, f"has {listed(strays)}")
