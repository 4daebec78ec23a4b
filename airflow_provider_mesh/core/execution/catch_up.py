"""Whatever became of a deploy, what is published gets its new intervals."""

from airflow_provider_mesh.core import graph
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import Outcome
from airflow_provider_mesh.core.execution.walk import Listener, walk
from airflow_provider_mesh.core.planning.forecast import look_back_and_forecast
from airflow_provider_mesh.core.planning.switches import analyse_where_possible
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import Run


def catch_up(session: Session, run: Run, failed: set[str], listen: Listener) -> list[Outcome]:
    """Builds the published versions that the run's tasks did not try, and whatever has become stale behind them."""
    session.state.read_models()
    job, planned = Job(session, run.id, published_only=True), session.state.lineup(run.lineup)
    tried = {name for name, binding in job.lineup.items() if binding == planned.get(name)}
    tried -= {*run.refused, *run.deferred}
    untried = graph.reach(graph.reverse(job.parents), job.lineup.keys() - tried)
    overtaken = {
        name
        for name in filter(job.includes, tried - untried)
        if job.may_write(name)
        and job.model(name).kind.stores_rows
        and not job.ledger(name).holds
        and job.has_more_to_load(name)
    }
    behind = set(filter(job.includes, graph.reach(graph.reverse(job.parents), untried | overtaken)))
    behind -= graph.reach(graph.reverse(job.waits_for), failed & tried)
    if not behind:
        return []
    with session.state.transaction():
        analyse_where_possible(job, set(filter(job.may_write, job.lineup)))
        look_back_and_forecast(job, behind)
    return walk(job, behind, failed=failed & tried, listen=listen)
