"""The `mesh` command. Each command imports the engine only when it runs, so that `--help` is quick."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from airflow_provider_mesh.cli.app import app
from airflow_provider_mesh.cli.output import say
from airflow_provider_mesh.core.common import row_values
from airflow_provider_mesh.core.common.errors import MeshError


def main(argv: list[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    try:
        with _stopping_on_sigterm(), row_values.shown():
            app(sys.argv[1:] if argv is None else argv, prog_name="mesh")
    except MeshError as error:
        say(f"Error: {error}", "failure")
        return 1
    except SystemExit as stop:
        return int(stop.code or 0)
    except _Terminated:
        return 128 + signal.SIGTERM
    return 0


class _Terminated(BaseException):
    """Raised on SIGTERM. Unlike SystemExit, it is not taken for an error in a project's Python."""


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    """Turns SIGTERM into an exception, so that running queries are cancelled first, as with Ctrl-C."""

    def stop(*_: object) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
