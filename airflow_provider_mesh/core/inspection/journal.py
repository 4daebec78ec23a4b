"""What one DAG remembers of each model between runs: its last result, and the rows that nobody was told of yet."""

import time
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import Outcome
from airflow_provider_mesh.core.inspection.completeness import is_audited
from airflow_provider_mesh.core.state.records import Run, Step
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.time.spans import Spans, union


class News(Struct, frozen=True, omit_defaults=True):
    spans: Spans = ()
    rows: int = 0
    told_by: str = ""

    def __add__(self, other: "News") -> "News":
        return News(union(self.spans, other.spans), self.rows + other.rows)


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    run: str = ""
    at: int = 0
    step: Step = Step()
    is_late: bool = False
    """It was not the model's own task that built it."""
    news: News | None = None
    warnings: tuple[str, ...] = ()


Journal = dict[str, Entry]


def note_warnings(state: State, run: Run, changed: Iterable[str], warnings: Mapping[str, Sequence[str]]) -> None:
    """A model is checked only when it changes, so what was found has to outlast the run."""
    if checked := {*changed, *warnings}:
        journal = _read(state, run)
        for name in sorted(checked):
            journal[name] = replace(journal.get(name, Entry()), warnings=tuple(warnings.get(name, ())))
        _write(state, run, journal)


def close_run(job: Job, late: Iterable[Outcome], teller: str) -> tuple[Journal, dict[str, News]]:
    """Enters what a promoted run built. Returns the journal, and the new rows that are now audited and visible.

    `job` has the published versions. The same `teller` gets the same news again, as its first try may have died.
    """
    job.state.ledgers.all()
    before = _read(job.state, job.run)
    planned = job.state.lineup(job.run.lineup)
    journal = {name: entry for name, entry in before.items() if name in planned or name in job.lineup}
    _enter_steps(job, journal, {outcome.model: outcome for outcome in late if outcome.built}, teller)
    told: dict[str, News] = {}
    has_news = any(_untold(entry, teller) for entry in journal.values())
    for name in job.order if has_news else ():
        entry = journal.get(name, Entry())
        news = _untold(entry, teller)
        above = [News(told[parent].spans) for parent in job.parents[name] if parent in told]
        if above and not job.model(name).kind.stores_rows:
            news = sum(above, news or News())
        if news:
            if is_audited(job, name):
                told[name], news = news, replace(news, told_by=teller)
            journal[name] = replace(entry, news=news)
    if journal != before:
        _write(job.state, job.run, journal)
    return journal, {name: news for name, news in told.items() if job.model(name).kind.has_relation}


def _enter_steps(job: Job, journal: Journal, late: Mapping[str, Outcome], teller: str) -> None:
    run, state = job.run, job.state
    steps, planned, base = state.steps.within(run.id), state.lineup(run.lineup), state.lineup(run.base)
    for name, binding in job.lineup.items():
        step, entry = steps.get(name), journal.get(name, Entry())
        is_planned = name in planned and planned[name].version == binding.version
        is_new_table = is_planned and (name not in base or base[name].version != binding.version)
        if not is_planned:
            # The run's step counts the rows of a version that was withheld.
            own = late.get(name)
            step = Step(built=own.built, rows=own.rows, seconds=own.seconds) if own else None
        step = step or (Step() if is_new_table else None)
        if not step or (entry.run, entry.step) == (run.id, step):
            continue
        spans = job.ledger(name).loaded if is_new_table else step.built
        news = News(spans if job.model(name).windowed else (), step.rows)
        if earlier := _untold(entry, teller):
            # Within a run, a step's rows are a running total.
            news += earlier if entry.run != run.id else replace(earlier, rows=max(earlier.rows - entry.step.rows, 0))
        journal[name] = replace(entry, run=run.id, at=int(time.time()), step=step, is_late=name in late, news=news)


def _untold(entry: Entry, teller: str) -> News | None:
    return entry.news if entry.news and entry.news.told_by in ("", teller) else None


def _read(state: State, run: Run) -> Journal:
    return msgspec.json.decode(state.notes.get(run.environment, _note(run)) or "{}", type=Journal)


def _write(state: State, run: Run, journal: Journal) -> None:
    with state.transaction():
        state.notes.put(run.environment, _note(run), msgspec.json.encode(journal).decode())


def _note(run: Run) -> str:
    return f"journal of {run.dag}"
