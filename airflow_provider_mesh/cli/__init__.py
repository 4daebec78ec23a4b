"""The `mesh` command. Each command imports the engine only when it runs, so that `--help` is quick."""

import sys


def main(argv: list[str] | None = None) -> int:
    from airflow_provider_mesh.cli import building, checking, comparing, housekeeping, inspecting, starter  # noqa: F401
    from airflow_provider_mesh.cli.app import app
    from airflow_provider_mesh.cli.output import say
    from airflow_provider_mesh.core.common.errors import MeshError

    try:
        app(sys.argv[1:] if argv is None else argv, prog_name="mesh")
    except MeshError as error:
        say(f"Error: {error}", "failure")
        return 1
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0
