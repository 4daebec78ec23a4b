"""What it says is true: of success, of failure, and of each model's state."""

from tests.simulator import meaning, times
from tests.simulator.checks.verdict import stored_models, verdict
from tests.simulator.project import KEYED, SOURCES, UNSTORED, WINDOWED, ancestors, origin


def failures_have_a_cause(record, turn):
    last_words = " / ".join(turn.output.strip().splitlines()[-3:])[-400:]
    yield verdict("no_traceback", "", "Traceback (most recent call last)" not in turn.output, last_words)
    record.troubled |= "source_expired" in turn.output and any(_outlived_its_input(record, turn))
    lacks_rows = turn.precedes_loader and "number_of_rows" in turn.output
    if not (record.troubled or lacks_rows or _misses_history(record, turn)):
        yield verdict("nothing_fails_without_cause", "", turn.ok, last_words)


def _misses_history(record, turn):
    """A restatement is refused if its window is before the start of each model that it names, or is not over."""
    if "nothing to recompute in that window" not in turn.output:
        return False
    start, end = turn.window
    named = [model for name, model in record.code.items() if name in turn.recomputes and model.kind in WINDOWED]
    return all(end <= times.moment(model.start) or start >= times.floor(record.now, model.cron) for model in named)


def _outlived_its_input(record, turn):
    """A FULL parent forgets as a source does, so a rebuild of its reader may really lose an interval or a key."""
    for model, rows, status in stored_models(record, turn, {"time_range", *KEYED}):
        source, passed = origin(record.code, model.parent, {*UNSTORED, "full"})
        if source in SOURCES and any(step.kind == "full" for step in passed):
            fresh = record.current(source)
            for step in reversed(passed):
                fresh = meaning.query(step, fresh)
            for parent in (fresh, record.current(model.parent)):
                rebuilt = meaning.from_scratch(model, parent, status.until)
                yield meaning.parts(model, rows) - meaning.parts(model, rebuilt)


def status_is_true(record, turn):
    yield verdict("status_answers", "", turn.after.status or not record.code, "`mesh status` failed")
    for model, _, status in stored_models(record, turn, WINDOWED):
        loaded = f"is {status.state}, loaded until {times.text(status.until)}"
        if status.is_current:
            is_loaded = status.until >= times.horizon(record.now, model.cron, model.zone)
            yield verdict("complete_means_loaded", model.name, is_loaded and not status.held, loaded)
        yield verdict("only_ended_intervals_load", model.name, status.until <= record.now, loaded)


def success_loads_what_is_due(record, turn):
    if not turn.ok or turn.loads_until is None or turn.environment != "prod":
        return
    for model, _, status in stored_models(record, turn):
        name = model.name
        # A plan need not try again a held batch that its change does not touch, if it says so.
        is_left = turn.via == "cli" and turn.publishes and f"{name} is held" in turn.output
        yield verdict("success_holds_nothing", name, is_left or not status.held, "is held after a run that passed")
        is_due = (
            times.horizon(turn.loads_until, model.cron, model.zone) > status.until or turn.loads_until == record.now
        )
        if status.state != "behind" or status.held or not is_due:
            continue
        if _may_wait(record, turn, model):
            is_said = status.waits_for and "waits for" in turn.output
            yield verdict("waiting_is_said", name, is_said, f"is behind, and `waits_for` is {status.waits_for!r}")
        problem = f"is behind at {times.text(status.until)}, with nothing to wait for"
        yield verdict("success_loads_what_is_due", name, _may_wait(record, turn, model), problem)


def _may_wait(record, turn, model):
    """Whether a signal, or a parent that has not got further, can explain why the model stops where it does."""
    above = [record.code[name] for name in _awaited(record.code, model)]
    if record.signal_until < record.now and any(step.signal for step in (model, *above)):
        return True
    tables = [(step, turn.after.status[step.name]) for step in above if step.kind not in (*UNSTORED, "seed")]
    if model.kind not in WINDOWED:
        return any(status.state != "complete" for _, status in tables)
    until = turn.after.status[model.name].until
    for step, status in tables:
        if status.state == "behind" or times.floor(status.until, model.cron) <= until:
            return True
        # A whole table may have run before its own parents got this far. In the last run all of them are due.
        if step.kind not in WINDOWED and ancestors(record.code, step.name) - set(SOURCES) and not turn.is_last:
            return True
    return False


def _awaited(code, model):
    """All that a model reads, but for a dimension that it merely joins to a batch. A time range is no dimension."""
    joined = code.get(origin(code, model.joined)[0])
    is_dimension = model.kind in WINDOWED and not model.joins_by_time and not (joined and joined.kind == "time_range")
    parents = [model.parent] if is_dimension else model.parents
    return {name for parent in parents for name in (parent, *ancestors(code, parent)) if name in code}


def all_ends_well(record, turn):
    if turn.is_last:
        yield verdict("ends_well", "", turn.ok, " / ".join(turn.output.strip().splitlines()[-3:])[-400:])
