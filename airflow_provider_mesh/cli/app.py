"""The list of commands, and the options that come before one."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from airflow_provider_mesh.cli.commands import (
    accept,
    audit,
    fetchdf,
    init,
    lint,
    notify,
    plan,
    project,
    run,
    state,
    status,
    table_diff,
    test,
)
from airflow_provider_mesh.cli.options import Invocation
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def mesh(
    context: typer.Context,
    paths: Annotated[Path, typer.Option("--paths", "-p", help="The project's folder.")] = Path(),
    gateway: Annotated[str | None, typer.Option(envvar="SQLMESH_GATEWAY", help="The gateway to use.")] = None,
    debug: Annotated[bool, typer.Option("--debug", help="Show each statement as it runs.")] = False,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False,
) -> None:
    """Plan, build, audit and promote a folder of SQL models."""
    context.obj = Invocation(paths, gateway)
    handler = logging.StreamHandler(sys.stderr)
    handler.setLevel(logging.INFO if debug else logging.WARNING)
    level = log.level
    log.setLevel(handler.level)
    log.addHandler(handler)
    context.call_on_close(lambda: (log.removeHandler(handler), log.setLevel(level)))  # type: ignore[func-returns-value]


for _command in (
    *(plan.plan, plan.rollback, run.run, accept.accept, accept.withdraw, audit.audit, lint.lint, test.test),
    *(table_diff.table_diff, state.environments, state.invalidate, state.janitor, state.migrate, status.status),
    *(project.info, project.render, project.dag, project.create_external_models, fetchdf.fetchdf, init.init),
):
    app.command(_command.__name__)(_command)
_notify = typer.Typer(no_args_is_help=True, help="Try the notification targets.")
_notify.command("test")(notify.notify_test)
app.add_typer(_notify, name="notify")
