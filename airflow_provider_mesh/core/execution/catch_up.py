"""Whatever became of a deploy, what is published gets its new intervals."""

from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.scheduler import Listener, build_models
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.planning.forecast import look_back_and_forecast
from airflow_provider_mesh.core.planning.switches import analyse_where_possible
from airflow_provider_mesh.core.state.records import Run


def catch_up(session: Session, run: Run, failed: set[str], listen: Listener) -> list[Outcome]:
    """Builds the published versions that the run's tasks did not try, and whatever has become stale behind them."""
    session.state.read_models()
    job, planned = RunContext(session, run.id, published_only=True), session.state.snapshots(run.snapshots_id)
    tried = {name for name, snapshot in job.snapshots.items() if snapshot == planned.get(name)}
    tried -= {*run.refused, *run.deferred}
    untried = reach(reverse(job.parents), job.snapshots.keys() - tried)
    overtaken = {
        name
        for name in filter(job.includes, tried - untried)
        if job.may_write(name)
        and job.model(name).kind.stores_rows
        and not job.table_state(name).holds
        and job.has_more_to_load(name)
    }
    behind = set(filter(job.includes, reach(reverse(job.parents), untried | overtaken)))
    behind -= reach(reverse(job.waits_for), failed & tried)
    if not behind:
        return []
    with session.state.transaction():
        analyse_where_possible(job, set(filter(job.may_write, job.snapshots)))
        look_back_and_forecast(job, behind)
    return build_models(job, behind, failed=failed & tried, listen=listen)
