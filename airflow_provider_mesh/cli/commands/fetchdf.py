"""`mesh fetchdf`."""

import typer

from airflow_provider_mesh.cli.command_run import writing_session
from airflow_provider_mesh.cli.options import config_of
from airflow_provider_mesh.cli.output import show_table


def fetchdf(context: typer.Context, sql: str) -> None:
    """Run SQL in the warehouse, and print its rows."""
    with writing_session(config_of(context)) as session:
        header, rows = session.warehouse.fetch_text(sql)
    if header:
        show_table(header, rows)
