"""Whatever became of a deploy, what is published gets its new intervals."""

from airflow_provider_mesh.core import graph
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import Outcome
from airflow_provider_mesh.core.execution.walk import Listener, walk
from airflow_provider_mesh.core.planning import intervals, schedule
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import Binding, Run


def catch_up(session: Session, run: Run, failed: set[str], listen: Listener) -> list[Outcome]:
    """Builds the published versions that the run's tasks did not try, and what reads them."""
    job, planned = Job(session, run.id, published_only=True, is_late=True), session.state.lineup(run.lineup)
    tried = {name for name, binding in job.lineup.items() if binding == planned.get(name)}
    tried -= {*run.refused, *run.deferred}
    untried = graph.reach(graph.reverse(job.parents), job.lineup.keys() - tried)
    behind = set(filter(job.includes, untried)) - graph.reach(graph.reverse(job.waits_for), failed & tried)
    if not behind:
        return []
    with session.state.transaction():
        for name in behind & planned.keys():
            _take_back(job, name, planned[name])
        schedule.look_back_and_forecast(job, behind, run.wanted, run.now)
    return walk(job, behind, failed=failed & tried, listen=listen)


def _take_back(job: Job, name: str, planned: Binding) -> None:
    """A forward-only query writes into the live table. If it is not published after all, its batches are redone."""
    live, step = job.lineup[name], job.state.steps.get(job.run.id, name)
    is_other_query = planned.definition != live.definition and planned.stamp != live.stamp
    if step and planned.version == live.version and is_other_query and job.model(name).can_recompute:
        intervals.owe(job.state, job.version(name), step.built)
