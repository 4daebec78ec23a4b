"""The options that several commands share, and the functions that read them."""

import getpass
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_provider_mesh.core.common.environments import PROD, read_environment
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.moments import read_start

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

_FURTHEST_AHEAD = 366 * 86_400

AutoApply = Annotated[bool, typer.Option("--auto-apply", help="Apply without asking.")]
IgnoreCron = Annotated[bool, typer.Option("--ignore-cron", help="Load every complete interval, due or not.")]
AllowDestructive = Annotated[list[str] | None, typer.Option(help="Let these models lose columns or history.")]
IgnoredFlag = Annotated[bool, typer.Option(hidden=True)]
"""A flag of SQLMesh's that is accepted, and does nothing here."""
Threads = Annotated[int | None, typer.Option(min=1, help="How many models to build at once.", show_default=False)]
EnvironmentName = Annotated[str | None, typer.Argument(help="By default prod.", show_default=False)]
ExecutionTime = Annotated[str | None, typer.Option(help="Act as if it were this time.")]
Start = Annotated[str | None, typer.Option("--start", "-s", help="The first day or time of the window.")]
End = Annotated[
    str | None, typer.Option("--end", "-e", help="The last day of the window, or the time at which it ends.")
]


@dataclass(frozen=True)
class Invocation:
    """The options that come before the command's name."""

    root: Path
    gateway: str | None


def config_of(context: typer.Context, threads: int | None = None) -> "api.Config":
    """Loads the config of the project that the command is run on."""
    from airflow_provider_mesh.core import api

    invocation: Invocation = context.obj
    config = api.load_config(invocation.root, invocation.gateway)
    return replace(config, threads=threads) if threads else config


def environment_of(config: "api.Config", given: str | None) -> str:
    """Returns the environment that was named, or else the config's default."""

    return read_environment(given or config.settings["default_target_environment"].read(str, PROD))


def now_or(execution_time: str | None) -> int:
    """Returns `--execution-time` in seconds since 1970, or the current time if it is not given."""
    now = int(time.time())
    if (moment := read_start(execution_time, now) if execution_time else now) > now + _FURTHEST_AHEAD:
        raise MeshError(
            f"--execution-time {execution_time} is over a year from now. Models would count as loaded up to then, "
            "and load nothing in the meantime. Check the year."
        )
    return moment


def user_name() -> str:
    """Returns the login name of whoever runs the command."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "someone"
