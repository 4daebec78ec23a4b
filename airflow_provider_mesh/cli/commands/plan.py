"""`mesh plan` and `mesh rollback`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_provider_mesh.cli.command_run import APPLY, CommandRun
from airflow_provider_mesh.cli.options import (
    AllowDestructive,
    AutoApply,
    End,
    EnvironmentName,
    ExecutionTime,
    IgnoreCron,
    IgnoredFlag,
    Start,
    Threads,
    config_of,
    environment_of,
    now_or,
    user_name,
)
from airflow_provider_mesh.cli.output import say
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.moments import read_window
from airflow_provider_mesh.core.common.time.spans import ALWAYS
from airflow_provider_mesh.core.planning.request import Deploy, Request, Restatement, Rollback

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api


def plan(
    context: typer.Context,
    environment: EnvironmentName = None,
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
    threads: Threads = None,
    no_prompts: IgnoredFlag = False,
    no_gaps: IgnoredFlag = False,
    no_diff: IgnoredFlag = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", hidden=True)] = False,
) -> None:
    """Show what the files would change in an environment, then build, audit and publish it."""
    from airflow_provider_mesh.core import api

    config, now = config_of(context, threads), now_or(execution_time)
    command, defaults = CommandRun(config, environment_of(config, environment), APPLY), config.settings["plan"]
    window = read_window(start, end, now)
    if window and not restate_model and command.environment == PROD:
        raise MeshError(
            "--start and --end would leave gaps in prod. Use them with --restate-model, or in another environment."
        )
    if as_json and not dry_run:
        raise MeshError("--json goes with --dry-run.")
    deploy = Deploy(
        take=tuple(select_model or ()),
        forward_only=forward_only or defaults["forward_only"].read(bool, False),
        take_over=take_over,
        run_tests=not skip_tests,
        run_linter=not skip_linter,
    )
    request = Request(
        run_id=command.run_id,
        now=now,
        environment=command.environment,
        user=user_name(),
        advance=advance or bool(execution_time),
        scheduled=advance,
        ignore_cron=ignore_cron,
        change=None if restate_model else deploy,
        restatement=Restatement(window or ALWAYS, tuple(restate_model), from_nothing=True) if restate_model else None,
        window=None if restate_model else window,
        include_unmodified=include_unmodified or defaults["include_unmodified"].read(bool, False),
        allow_destructive=tuple(allow_destructive_model or ()),
        allow_additive=tuple(allow_additive_model or ()),
    )
    project = None if restate_model else api.load_project(config)
    if project:
        project.require_sound()
    if dry_run:
        _preview(command, request, project, as_json)
    else:
        _apply(command, request, project, auto_apply or defaults["auto_apply"].read(bool, False))


def rollback(
    context: typer.Context,
    environment: EnvironmentName = None,
    auto_apply: AutoApply = False,
    execution_time: ExecutionTime = None,
    allow_destructive_model: AllowDestructive = None,
    threads: Threads = None,
    no_prompts: IgnoredFlag = False,
) -> None:
    """Go back to the environment's previous promotion."""
    config = config_of(context, threads)
    command = CommandRun(config, environment_of(config, environment), APPLY)
    request = Request(
        run_id=command.run_id,
        now=now_or(execution_time),
        environment=command.environment,
        change=Rollback(),
        advance=False,
        scheduled=False,
        allow_destructive=tuple(allow_destructive_model or ()),
    )
    _apply(command, request, None, auto_apply)


def _preview(command: CommandRun, request: Request, project: "api.Project | None", as_json: bool) -> None:
    from airflow_provider_mesh.core import api

    with command.session(read_only=True) as session:
        planned = api.plan(session, request, project).plan
    if as_json:
        say(json.dumps(api.as_data(planned), indent=2))
    else:
        _show(planned)


def _apply(command: CommandRun, request: Request, project: "api.Project | None", auto_apply: bool) -> None:
    from airflow_provider_mesh.core import api

    with command.session() as session:
        checked = api.plan(session, request, project)
        _show(shown := checked.plan)
        has_work = shown.model_changes or shown.forecast.builds or shown.forecast.audits or shown.forecast.may_build
        if auto_apply or not has_work:
            if has_work or shown.applies:
                with command.reporting_errors():
                    command.execute(session, checked, as_shown=not auto_apply)
            return
    # The warehouse is free for others while the user reads.
    if not _confirmed(f"Apply this to {command.environment}?"):
        say("Nothing was applied. To apply without this question, add --auto-apply.", "failure")
        raise typer.Exit(1)
    with command.session() as session:
        checked = api.plan(session, request, project)
        if not api.deploys_the_same(checked.plan, shown):
            raise api.stale_plan(shown)
        with command.reporting_errors():
            command.execute(session, checked, as_shown=True)


def _confirmed(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:
        return False


def _show(planned: "api.Plan") -> None:
    from airflow_provider_mesh.core import api

    for role, line in api.summary_lines(planned):
        say(line, role)
