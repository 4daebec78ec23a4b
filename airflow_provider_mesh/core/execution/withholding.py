"""Which changes of a run cannot be published, and why."""

from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from airflow_provider_mesh.core import graph
from airflow_provider_mesh.core.execution.expiry import check_rebuild
from airflow_provider_mesh.core.execution.failures import audit_failure
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import Outcome
from airflow_provider_mesh.core.execution.walk import Listener
from airflow_provider_mesh.core.planning.acceptance import Waivers
from airflow_provider_mesh.core.planning.staleness import mark_stale
from airflow_provider_mesh.core.state.records import EXPIRY, Ledger, Verdict
from airflow_provider_mesh.core.time.spans import ALWAYS


def hold_what_would_lose_rows(job: Job, chosen: Collection[str], listen: Listener) -> list[Outcome]:
    """Compares these new versions with prod's tables. Returns a failure for each that an expired source has cut."""
    outcomes = []
    for name in filter(chosen.__contains__, job.order):
        waivers, (found, spans) = Waivers(job, name, job.run.id), check_rebuild(job, name)
        verdicts = [verdict for verdict in found if not waivers.excuses(verdict, ALWAYS)]
        if found or any(verdict.key == EXPIRY for verdict in job.ledger(name).failing):
            with job.state.transaction():
                job.amend(name, partial(_with_loss, verdicts=verdicts))
                # The next try then finds out whether the source's rows are back.
                mark_stale(job.state, job.version(name), spans if verdicts else ())
        if verdicts:
            outcomes.append(Outcome(model=name, failures=tuple(audit_failure(job, name, each) for each in verdicts)))
            listen(outcomes[-1])
    return outcomes


def _with_loss(ledger: Ledger, verdicts: list[Verdict]) -> Ledger:
    return replace(ledger, failing=(*(verdict for verdict in ledger.failing if verdict.key != EXPIRY), *verdicts))


def withheld_changes(job: Job, changed: set[str], failed: set[str]) -> dict[str, str]:
    """The fewest changes to keep back so that every published model reads the published version of its parents."""
    withheld = {}
    blocked = graph.reach(graph.reverse(job.waits_for), failed)
    for name in sorted(changed & job.lineup.keys()):
        old, new = job.live.get(name), job.lineup[name]
        is_itself_new = not old or (old.version, old.definition) != (new.version, new.definition)
        if name in job.refused and (job.is_candidate(name) or not old):
            withheld[name] = "it was refused"
        elif (is_itself_new and name in blocked and job.is_candidate(name)) or (
            name in failed and (is_itself_new or name in job.run.tried)
        ):
            withheld[name] = "it failed" if name in failed else "it waits for a model that failed"
        elif is_itself_new and (reason := job.shortfall(name)):
            withheld[name] = reason
    waiting = list(withheld)
    children = graph.reverse(job.parents)
    while waiting:
        name = waiting.pop()
        old = job.live.get(name)
        readers = children[name] if job.is_candidate(name) else []
        parents = (
            [p for p, stamp in old.reads.items() if stamp and p in job.lineup and job.is_candidate(p)] if old else []
        )
        for other in [*readers, *parents]:
            if other in changed and other not in withheld:
                withheld[other] = f"it goes together with {name}"
                waiting.append(other)
    return withheld
