"""`mesh run`."""

from typing import Annotated

import typer

from airflow_provider_mesh.cli.command_run import CommandRun
from airflow_provider_mesh.cli.options import (
    End,
    EnvironmentName,
    ExecutionTime,
    IgnoreCron,
    Start,
    Threads,
    config_of,
    environment_of,
    now_or,
)
from airflow_provider_mesh.cli.output import say
from airflow_provider_mesh.core.common.time.moments import read_window
from airflow_provider_mesh.core.planning.request import Request


def run(
    context: typer.Context,
    environment: EnvironmentName = None,
    execution_time: ExecutionTime = None,
    start: Start = None,
    end: End = None,
    ignore_cron: IgnoreCron = False,
    select_model: Annotated[list[str] | None, typer.Option(help="Run only these, and what they read.")] = None,
    no_auto_upstream: Annotated[bool, typer.Option("--no-auto-upstream", help="Leave out what they read.")] = False,
    skip_janitor: Annotated[bool, typer.Option("--skip-janitor", help="Do not drop unused tables.")] = False,
    threads: Threads = None,
) -> None:
    """Load what is due, with the versions that were last planned."""
    from airflow_provider_mesh.core import api

    config, now = config_of(context, threads), now_or(execution_time)
    command = CommandRun(config, environment_of(config, environment))
    request = Request(
        run_id=command.run_id,
        now=now,
        environment=command.environment,
        ignore_cron=ignore_cron,
        select=tuple(selector if no_auto_upstream else f"+({selector})" for selector in select_model or ()),
        window=read_window(start, end, now),
    )
    with command.reporting_errors(), command.session() as session:
        command.execute(session, api.plan(session, request))
        if not skip_janitor:
            for table, why in api.janitor.sweep_if_due(session, now_or(None)).stuck.items():
                say(f"The janitor cannot drop {table}: {why}", "warning")
