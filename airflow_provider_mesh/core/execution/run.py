"""A whole run in one process: builds, audits, and then promotes."""

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common.environments import Policy
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.promote import ANOTHER_FAILED, Promotion, promote
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.scheduler import Listener, build_models
from airflow_provider_mesh.core.execution.session import Session

STALE = "another plan changed the environment while this one ran, so nothing was published. Plan again."


def run(session: Session, run_id: str, listen: Listener) -> tuple[list[Outcome], Promotion]:
    """For a run that has started, or that stopped short of promotion."""
    context = RunContext.open(session, run_id)
    graph = context.graph
    outcomes = build_models(context, filter(graph.includes, graph.snapshots), listen=listen)
    promotion = promote(
        session, run_id, failed={outcome.model for outcome in outcomes if outcome.failed}, listen=listen
    )
    outcomes += promotion.outcomes
    if graph.run.policy is Policy.MANUAL and not any(outcome.failed for outcome in outcomes):
        unexplained = "; ".join(f"{name}: {why}" for name, why in promotion.withheld.items() if why != ANOTHER_FAILED)
        if cause := STALE if promotion.stale else unexplained:
            outcomes.append(Outcome(model="promote", failures=(Failure(subject="promote", cause=cause),)))
            listen(outcomes[-1])
    return outcomes, promotion
