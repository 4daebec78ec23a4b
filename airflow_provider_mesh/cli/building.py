"""The commands that change what the warehouse holds."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_provider_mesh.cli.app import (
    End,
    Environment,
    ExecutionTime,
    Start,
    app,
    config_of,
    environment_of,
    now_or,
    user_name,
)
from airflow_provider_mesh.cli.output import say
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError

if TYPE_CHECKING:
    from airflow_provider_mesh.cli.work import Work
    from airflow_provider_mesh.core.loaders.sqlmesh.project import Project
    from airflow_provider_mesh.core.planning.plan import Plan
    from airflow_provider_mesh.core.planning.request import Request

AutoApply = Annotated[bool, typer.Option("--auto-apply", help="Apply without asking.")]
IgnoreCron = Annotated[bool, typer.Option("--ignore-cron", help="Load every complete interval, due or not.")]
AllowDestructive = Annotated[list[str] | None, typer.Option(help="Let these models lose columns or history.")]
Accepted = Annotated[bool, typer.Option(hidden=True)]


@app.command()
def plan(
    context: typer.Context,
    environment: Environment = None,
    start: Start = None,
    end: End = None,
    execution_time: ExecutionTime = None,
    auto_apply: AutoApply = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", "--explain", help="Show the plan, and write nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --dry-run, print the plan as JSON.")] = False,
    select_model: Annotated[list[str] | None, typer.Option(help="Apply only the edits to these models.")] = None,
    restate_model: Annotated[
        list[str] | None, typer.Option("--restate-model", "-r", help="Recompute these, and all below.")
    ] = None,
    forward_only: Annotated[bool, typer.Option("--forward-only", help="Keep prod's tables and their history.")] = False,
    allow_destructive_model: AllowDestructive = None,
    allow_additive_model: Annotated[list[str] | None, typer.Option(help="Let these models add columns.")] = None,
    include_unmodified: Annotated[bool, typer.Option("--include-unmodified", help="Give every model a view.")] = False,
    take_over: Annotated[bool, typer.Option("--take-over", help="Move other tools' views and tables aside.")] = False,
    advance: Annotated[bool, typer.Option("--run", help="Also load what has fallen due.")] = False,
    ignore_cron: IgnoreCron = False,
    skip_tests: Annotated[bool, typer.Option("--skip-tests", help="Do not run the unit tests.")] = False,
    skip_linter: Annotated[bool, typer.Option("--skip-linter", help="Do not run the linter.")] = False,
    no_prompts: Accepted = False,
    no_gaps: Accepted = False,
    no_diff: Accepted = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", hidden=True)] = False,
) -> None:
    """Show what the files would change in an environment, then build, audit and publish it."""
    from airflow_provider_mesh.cli.work import APPLY, Work
    from airflow_provider_mesh.core.common.time.moments import read_window
    from airflow_provider_mesh.core.common.time.spans import ALWAYS
    from airflow_provider_mesh.core.loaders.sqlmesh.project import load_project
    from airflow_provider_mesh.core.planning.request import Request

    config, now = config_of(context), now_or(execution_time)
    work, defaults = Work(config, environment_of(config, environment), APPLY), config.settings["plan"]
    window = read_window(start, end, now)
    if window and not restate_model and work.environment == PROD:
        raise MeshError(
            "--start and --end would leave gaps in prod. Use them with --restate-model, or in another environment."
        )
    if as_json and not dry_run:
        raise MeshError("--json goes with --dry-run.")
    request = Request(
        run_id=work.run_id,
        now=now,
        environment=work.environment,
        user=user_name(),
        advance=advance or bool(execution_time),
        scheduled=advance,
        ignore_cron=ignore_cron,
        recompute=(window or ALWAYS) if restate_model else None,
        recompute_select=tuple(restate_model or ()),
        from_nothing=True,
        take=tuple(select_model or ()),
        window=None if restate_model else window,
        forward_only=forward_only or defaults["forward_only"].read(bool, False),
        include_unmodified=include_unmodified or defaults["include_unmodified"].read(bool, False),
        allow_destructive=tuple(allow_destructive_model or ()),
        allow_additive=tuple(allow_additive_model or ()),
        take_over=take_over,
        run_tests=not skip_tests,
        run_linter=not skip_linter,
    )
    project = None if restate_model else load_project(config)
    if project:
        project.require_sound()
    if dry_run:
        _preview(work, request, project, as_json)
    else:
        _apply(work, request, project, auto_apply or defaults["auto_apply"].read(bool, False))


@app.command()
def rollback(
    context: typer.Context,
    environment: Environment = None,
    auto_apply: AutoApply = False,
    execution_time: ExecutionTime = None,
    allow_destructive_model: AllowDestructive = None,
    no_prompts: Accepted = False,
) -> None:
    """Go back to the environment's previous promotion."""
    from airflow_provider_mesh.cli.work import APPLY, Work
    from airflow_provider_mesh.core.planning.request import Request

    config = config_of(context)
    work = Work(config, environment_of(config, environment), APPLY)
    request = Request(
        run_id=work.run_id,
        now=now_or(execution_time),
        environment=work.environment,
        rollback=True,
        advance=False,
        scheduled=False,
        allow_destructive=tuple(allow_destructive_model or ()),
    )
    _apply(work, request, None, auto_apply)


@app.command()
def run(
    context: typer.Context,
    environment: Environment = None,
    execution_time: ExecutionTime = None,
    start: Start = None,
    end: End = None,
    ignore_cron: IgnoreCron = False,
    select_model: Annotated[list[str] | None, typer.Option(help="Run only these, and what they read.")] = None,
    no_auto_upstream: Annotated[bool, typer.Option("--no-auto-upstream", help="Leave out what they read.")] = False,
    skip_janitor: Annotated[bool, typer.Option("--skip-janitor", help="Do not drop unused tables.")] = False,
) -> None:
    """Load what is due, with the versions that were last planned."""
    from airflow_provider_mesh.cli.work import Work
    from airflow_provider_mesh.core.common.time.moments import read_window
    from airflow_provider_mesh.core.execution.janitor import sweep_if_due
    from airflow_provider_mesh.core.planning.plan import plan
    from airflow_provider_mesh.core.planning.request import Request

    config, now = config_of(context), now_or(execution_time)
    work = Work(config, environment_of(config, environment))
    request = Request(
        run_id=work.run_id,
        now=now,
        environment=work.environment,
        ignore_cron=ignore_cron,
        select=tuple(one if no_auto_upstream else f"+({one})" for one in select_model or ()),
        window=read_window(start, end, now),
    )
    with work.reporting_errors(), work.session() as session:
        work.execute(session, plan(session, request, None))
        for table, why in ({} if skip_janitor else sweep_if_due(session, now_or(None)).stuck).items():
            say(f"The janitor cannot drop {table}: {why}", "warning")


@app.command()
def accept(context: typer.Context, model: str, environment: Environment = None) -> None:
    """Publish a model's held batch as it is."""
    from airflow_provider_mesh.cli.work import Work
    from airflow_provider_mesh.core.execution.accept import resumed_runs
    from airflow_provider_mesh.core.planning.acceptance import accept_latest

    config = config_of(context)
    work = Work(config, environment_of(config, environment))
    with work.session() as session:
        with session.state.transaction():
            accepted = accept_latest(session, work.environment, model, user_name())
            runs = resumed_runs(session, accepted.values(), work.run_id)
        for name, holding in accepted.items():
            say(f"Accepted {name} as it is: {'; '.join(map(str, holding.results))}")
        for run_id, changes in runs.items():
            if changes:
                say(f"Going on with the change to {', '.join(changes)}.")
            work.resume(session, run_id)


@app.command()
def withdraw(context: typer.Context, model: str, environment: Environment = None) -> None:
    """Give up a backfill that is held because its source has expired, and keep the stored rows."""
    from airflow_provider_mesh.cli.work import writing
    from airflow_provider_mesh.core.planning.acceptance import withdraw
    from airflow_provider_mesh.core.state.model_graph import ModelGraph

    config = config_of(context)
    with writing(config) as session:
        for name in withdraw(ModelGraph.published(session, environment_of(config, environment)), model, user_name()):
            say(f"{name} keeps its rows. The next run goes on from there.")


@app.command()
def audit(
    context: typer.Context,
    model: Annotated[list[str] | None, typer.Option(help="Audit only these models.")] = None,
    start: Start = None,
    end: End = None,
    execution_time: ExecutionTime = None,
    environment: Annotated[str | None, typer.Option(help="By default prod.")] = None,
) -> None:
    """Run the audits over the rows that are published. Any failure, blocking or not, fails the command."""
    from airflow_provider_mesh.core.common.time.moments import read_window
    from airflow_provider_mesh.core.execution.audit import audit_all
    from airflow_provider_mesh.core.execution.session import open_session
    from airflow_provider_mesh.core.state.model_graph import ModelGraph

    config, now = config_of(context), now_or(execution_time)
    name, window = environment_of(config, environment), read_window(start, end, now)
    total = failed = 0
    with open_session(config, environment=name, read_only=True) as session:
        graph = ModelGraph.published(session, name)
        for audited in sorted(graph.select(model) if model else graph.snapshots):
            audits = graph.model(audited).audits
            results = audit_all(graph, audited, window, now) if audits else []
            total, failed = total + len(audits), failed + len(results)
            for result in results:
                say(f"FAILED {audited}: {result}", "failure")
                say("\n".join(f"    {line}" for line in result.sql.splitlines()))
    say(f"{total - failed} of {total} audits passed.", "failure" if failed else "success")
    raise typer.Exit(bool(failed))


def _preview(work: "Work", request: "Request", project: "Project | None", as_json: bool) -> None:
    from airflow_provider_mesh.core.planning.plan import plan
    from airflow_provider_mesh.core.planning.summary import as_data

    with work.session(read_only=True) as session:
        planned = plan(session, request, project)
    if as_json:
        say(json.dumps(as_data(planned), indent=2))
    else:
        _show(planned)


def _apply(work: "Work", request: "Request", project: "Project | None", auto_apply: bool) -> None:
    from airflow_provider_mesh.core.planning.plan import plan

    with work.session() as session:
        _show(shown := plan(session, request, project))
        has_work = shown.changes or shown.forecast.builds or shown.forecast.audits or shown.forecast.may_build
        if auto_apply or not has_work:
            if has_work or shown.applies:
                with work.reporting_errors():
                    work.execute(session, shown)
            return
    # The warehouse is free for others while the user reads.
    if not _confirmed(f"Apply this to {work.environment}?"):
        say("Nothing was applied. To apply without this question, add --auto-apply.", "failure")
        raise typer.Exit(1)
    with work.session() as session:
        planned = plan(session, request, project)
        if (planned.run.revision, planned.run.snapshots_id) != (shown.run.revision, shown.run.snapshots_id):
            raise MeshError(
                f"this plan is stale: another changed {work.environment} meanwhile. Nothing was applied. Plan again."
            )
        with work.reporting_errors():
            work.execute(session, planned)


def _confirmed(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:
        return False


def _show(planned: "Plan") -> None:
    from airflow_provider_mesh.core.planning.summary import summary_lines

    for role, line in summary_lines(planned):
        say(line, role)
