"""The options that come before a command, and those that several commands share."""

import getpass
import logging
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_provider_mesh import __version__
from airflow_provider_mesh.core.common.environments import PROD, read_environment
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.log import log

if TYPE_CHECKING:
    from airflow_provider_mesh.core.loaders.config.config import Config

_FURTHEST_AHEAD = 366 * 86_400

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Environment = Annotated[str | None, typer.Argument(help="By default prod.", show_default=False)]
ExecutionTime = Annotated[str | None, typer.Option(help="Act as if it were this time.")]
Start = Annotated[str | None, typer.Option("--start", "-s", help="The first day or time of the window.")]
End = Annotated[
    str | None, typer.Option("--end", "-e", help="The last day of the window, or the time at which it ends.")
]


@dataclass(frozen=True)
class Invocation:
    root: Path
    gateway: str | None

    def config(self) -> "Config":
        from airflow_provider_mesh.core.loaders.config.config import load_config

        return load_config(self.root, self.gateway)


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


def config_of(context: typer.Context) -> "Config":
    invocation: Invocation = context.obj
    return invocation.config()


def environment_of(config: "Config", given: str | None) -> str:

    return read_environment(given or config.settings["default_target_environment"].read(str, PROD))


def now_or(execution_time: str | None) -> int:
    from airflow_provider_mesh.core.common.time.moments import read_start

    now = int(time.time())
    if (moment := read_start(execution_time, now) if execution_time else now) > now + _FURTHEST_AHEAD:
        raise MeshError(
            f"--execution-time {execution_time} is over a year from now. Models would count as loaded up to then, "
            "and load nothing in the meantime. Check the year."
        )
    return moment


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "someone"
