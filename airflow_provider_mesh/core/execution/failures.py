"""Describes failures for alerts: whose each is, and what to do next."""

from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.audits.results import EXPIRY, AuditResult
from airflow_provider_mesh.core.checks.types.typecheck import explain_failure
from airflow_provider_mesh.core.common.environments import PROD, Policy
from airflow_provider_mesh.core.common.time.spans import ALWAYS, LATEST, Span, Spans
from airflow_provider_mesh.core.execution.causes import failure_of
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.planning import intervals


def model_failure(context: RunContext, name: str, error: Exception, span: Span | None = None) -> Failure:
    """Describes an error that stopped a model's build."""
    graph = context.graph
    model = graph.model(name) if name in graph.snapshots else None
    fix = "Fix the cause and clear the red task. An edit to a file takes effect in the next run."
    if name in graph.refused:
        fix = "Fix the cause and trigger a new run, or wait for the next."
    elif graph.run.files and name not in graph.run.files and name in graph.live:
        fix = f"Its file is gone, but it is still published. Run {_command(context, 'plan')} to remove it."
    return replace(
        failure_of(name, explain_failure(context.binder(), name, error)),
        span=span if model and model.windowed else None,
        owner=(model.owner or None) if model else None,
        tags=model.tags if model else (),
        next_step=fix if graph.run.policy is Policy.AUTOMATIC else "",
        is_of_change=_is_of_change(graph, name),
        owed=_missing_intervals(graph, name) if span else (),
    )


def audit_failure(context: RunContext, name: str, result: AuditResult) -> Failure:
    """Describes a failed audit, with the models that it blocks."""
    graph = context.graph
    model = graph.model(name)
    blocks = result.blocking and result.audit not in graph.snapshots[name].late
    below = graph.held_up_by([name]) - {name} if blocks else ()
    is_held = any(result in hold.results for hold in graph.table_state(name).holds)
    return Failure(
        subject=name,
        cause=str(result),
        span=result.span,
        owner=model.owner or None,
        tags=model.tags,
        blocked=tuple(
            sorted(reader for reader in below if graph.includes(reader) and graph.model(reader).kind.has_relation)
        ),
        next_step=_next_step(context, name, result, is_held=is_held),
        is_of_change=_is_of_change(graph, name),
        owed=_missing_intervals(graph, name) if is_held else (),
        audit=result.audit,
        blocking=result.blocking,
        rows=None if result.error else result.rows,
        sql=result.sql,
        sample=result.sample if context.session.config.alerts.include_rows else (),
    )


def _is_of_change(graph: StartedRun, name: str) -> bool:
    return name in graph.refused or graph.snapshots.get(name) != graph.live.get(name)


def _missing_intervals(graph: StartedRun, name: str) -> Spans:
    if _is_of_change(graph, name) or graph.is_trial:
        return ()
    table = graph.table_state(name)
    return intervals.gaps(table, ALWAYS) if graph.model(name).windowed else (Span(table.executed_at, LATEST),)


def _next_step(context: RunContext, name: str, result: AuditResult, *, is_held: bool) -> str:
    graph = context.graph
    if result.error and (
        broken := next((audit.at for audit in graph.model(name).audits if audit.key == result.key), None)
    ):
        return f"The audit cannot run. Check it at {broken}."
    if not result.blocking:
        return ""
    steps = []
    if result.key == EXPIRY:
        return _choices_for_expired_source(context, name)
    if graph.is_trial:
        steps.append("The change was tried on a copy, and prod's table is as it was.")
    elif name in graph.live and not graph.is_live(name):
        steps.append("This is the new version, which is not published.")
    if result.sample and is_held:
        show = _command(context, "status --show-sample")
        steps.append(f"The batch was rolled back, so its SQL finds nothing now: {show} has rows.")
    if is_held or graph.is_trial or not graph.model(name).kind.stores_rows:
        again = "clear the red task" if graph.run.policy is Policy.AUTOMATIC else "run again"
        steps.append(f"Fix the source and {again}.")
    else:
        steps.append("These rows are stored already. Fix the source, backfill their days, and run again.")
    form = ", or name it in the trigger form" if graph.run.policy is Policy.AUTOMATIC else ""
    steps.append(f"To publish it as it is, run {_command(context, f'accept {name}')}{form}.")
    return " ".join(steps)


def _choices_for_expired_source(context: RunContext, name: str) -> str:
    graph = context.graph
    if graph.is_live(name):
        keep = f"run {_command(context, f'withdraw {name}')}"
    elif graph.state.model(graph.live[name].definition).kind.name == graph.model(name).kind.name:
        keep = f"run {_command(context, 'plan --forward-only')}"
    else:
        keep = "give the model of the new kind another name, as a change of kind cannot keep a table"
    form = ", or name it under Accept in the trigger form" if graph.run.policy is Policy.AUTOMATIC else ""
    return (
        f"Prod still has those rows. To keep them, {keep}. "
        f"To accept the loss, run {_command(context, f'accept {name}')}{form}. "
        "Or put the source's rows back and run again."
    )


def _command(context: RunContext, words: str) -> str:
    """Returns a `mesh` command that, in the project's folder, reaches this run's gateway and environment."""
    config, environment = context.session.config, context.environment
    gateway = "" if config.is_default_gateway else f" --gateway {config.gateway}"
    return f"`mesh{gateway} {words}{'' if environment == PROD else f' {environment}'}`"
