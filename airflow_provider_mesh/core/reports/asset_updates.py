"""What one DAG remembers of each model between runs: its last result, and the rows that nobody was told of yet."""

import time
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from airflow_provider_mesh.core.common.time.spans import Spans, union
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.reports.completeness import is_audited
from airflow_provider_mesh.core.state.records import Run, Step
from airflow_provider_mesh.core.state.state import State


class AssetUpdate(Struct, frozen=True, omit_defaults=True):
    spans: Spans = ()
    rows: int = 0
    emitted_by: str = field(default="", name="told_by")

    def __add__(self, other: "AssetUpdate") -> "AssetUpdate":
        return AssetUpdate(union(self.spans, other.spans), self.rows + other.rows)


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    run: str = ""
    at: int = 0
    step: Step = Step()
    is_late: bool = False
    """It was not the model's own task that built it."""
    news: AssetUpdate | None = None
    warnings: tuple[str, ...] = ()


Journal = dict[str, Entry]


def note_warnings(state: State, run: Run, changed: Iterable[str], warnings: Mapping[str, Sequence[str]]) -> None:
    """A model is checked only when it changes, so what was found has to outlast the run."""
    if checked := {*changed, *warnings}:
        journal = _read(state, run)
        for name in sorted(checked):
            journal[name] = replace(journal.get(name, Entry()), warnings=tuple(warnings.get(name, ())))
        _write(state, run, journal)


def close_run(job: RunContext, late: Iterable[Outcome], emitter: str) -> tuple[Journal, dict[str, AssetUpdate]]:
    """Enters what a promoted run built. Returns the journal, and the new rows that are now audited and visible.

    `job` has the published versions. The same `teller` gets the same news again, as its first try may have died.
    """
    job.state.table_states.all()
    before = _read(job.state, job.run)
    planned = job.state.snapshots(job.run.snapshots_id)
    journal = {name: entry for name, entry in before.items() if name in planned or name in job.snapshots}
    _enter_steps(job, journal, {outcome.model: outcome for outcome in late if outcome.built}, emitter)
    told: dict[str, AssetUpdate] = {}
    has_news = any(_pending(entry, emitter) for entry in journal.values())
    for name in job.order if has_news else ():
        entry = journal.get(name, Entry())
        news = _pending(entry, emitter)
        above = [AssetUpdate(told[parent].spans) for parent in job.parents[name] if parent in told]
        if above and not job.model(name).kind.stores_rows:
            news = sum(above, news or AssetUpdate())
        if news:
            if is_audited(job, name):
                told[name], news = news, replace(news, emitted_by=emitter)
            journal[name] = replace(entry, news=news)
    if journal != before:
        _write(job.state, job.run, journal)
    return journal, {name: news for name, news in told.items() if job.model(name).kind.has_relation}


def _enter_steps(job: RunContext, journal: Journal, late: Mapping[str, Outcome], emitter: str) -> None:
    run, state = job.run, job.state
    steps, planned, base = state.steps.within(run.id), state.snapshots(run.snapshots_id), state.snapshots(run.base)
    for name, snapshot in job.snapshots.items():
        step, entry = steps.get(name), journal.get(name, Entry())
        is_planned = name in planned and planned[name].version == snapshot.version
        is_new_table = is_planned and (name not in base or base[name].version != snapshot.version)
        if not is_planned:
            # The run's step counts the rows of a version that was withheld.
            own = late.get(name)
            step = Step(built=own.built, rows=own.rows, seconds=own.seconds) if own else None
        step = step or (Step() if is_new_table else None)
        if not step or (entry.run, entry.step) == (run.id, step):
            continue
        spans = job.table_state(name).loaded if is_new_table else step.built
        news = AssetUpdate(spans if job.model(name).windowed else (), step.rows)
        if earlier := _pending(entry, emitter):
            # Within a run, a step's rows are a running total.
            news += earlier if entry.run != run.id else replace(earlier, rows=max(earlier.rows - entry.step.rows, 0))
        journal[name] = replace(entry, run=run.id, at=int(time.time()), step=step, is_late=name in late, news=news)


def _pending(entry: Entry, emitter: str) -> AssetUpdate | None:
    return entry.news if entry.news and entry.news.emitted_by in ("", emitter) else None


def _read(state: State, run: Run) -> Journal:
    return msgspec.json.decode(state.notes.get(run.environment, _note(run)) or "{}", type=Journal)


def _write(state: State, run: Run, journal: Journal) -> None:
    with state.transaction():
        state.notes.put(run.environment, _note(run), msgspec.json.encode(journal).decode())


def _note(run: Run) -> str:
    return f"journal of {run.dag}"
