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
    context, planned = RunContext.open(session, run.id, published_only=True), session.state.snapshots(run.snapshots_id)
    graph = context.graph
    tried = {name for name, snapshot in graph.snapshots.items() if snapshot == planned.get(name)}
    tried -= {*run.refused, *run.deferred}
    untried = reach(reverse(graph.parents), graph.snapshots.keys() - tried)
    overtaken = {
        name
        for name in filter(graph.includes, tried - untried)
        if graph.may_write(name)
        and graph.model(name).kind.stores_rows
        and not graph.table_state(name).holds
        and graph.has_more_to_load(name)
    }
    behind = set(filter(graph.includes, reach(reverse(graph.parents), untried | overtaken)))
    behind -= reach(reverse(graph.waits_for), failed & tried)
    if not behind:
        return []
    with session.store.update():
        analyse_where_possible(graph, context.schemas, set(filter(graph.may_write, graph.snapshots)))
        look_back_and_forecast(graph, behind)
    return build_models(context, behind, failed=failed & tried, listen=listen)
