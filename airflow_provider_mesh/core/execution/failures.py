"""Says whose a failure is, and what to do next."""

from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.checks.typecheck import explain_failure
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import failure_of
from airflow_provider_mesh.core.state.records import EXPIRY, Verdict
from airflow_provider_mesh.core.time.spans import Span


def model_failure(job: Job, name: str, error: Exception, span: Span | None = None) -> Failure:
    model = job.model(name) if name in job.lineup else None
    fix = "Fix the cause and clear the task. An edit to a file takes effect in the next run." if job.run.dag else ""
    return replace(
        failure_of(name, explain_failure(job, name, error, job.run.now)),
        interval=str(span) if span and model and model.windowed else "",
        owner=model.owner or None if model else None,
        tags=model.tags if model else (),
        next_step=fix,
    )


def audit_failure(job: Job, name: str, verdict: Verdict) -> Failure:
    model = job.model(name)
    again = "clear the red task" if job.run.dag else "run again"
    accept = f"To publish it as it is, run `mesh accept {name}`" + (
        ", or name it in the trigger form." if job.run.dag else "."
    )
    if verdict.key == EXPIRY and not job.is_candidate(name):
        accept += f" To keep the stored rows instead, run `mesh withdraw {name}`."
    broken = next((one.at for one in model.audits if one.key == verdict.key), None) if verdict.error else None
    return Failure(
        subject=name,
        cause=str(verdict),
        interval=str(verdict.span or ""),
        owner=model.owner or None,
        tags=model.tags,
        next_step=f"The audit cannot run. Check it at {broken}."
        if broken
        else f"Fix the source and {again}. {accept}" * verdict.blocking,
        audit=verdict.audit,
        blocking=verdict.blocking,
        rows=None if verdict.error else verdict.rows,
        sql=verdict.sql,
        sample=verdict.sample if job.session.config.alerts.include_rows else (),
    )
