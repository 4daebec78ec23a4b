"""The commands that only read."""

import typer

from airflow_provider_mesh.cli.app import app, config_of
from airflow_provider_mesh.cli.terminal import show_table


@app.command()
def fetchdf(context: typer.Context, sql: str) -> None:
    """Run SQL in the warehouse, and print its rows."""
    from airflow_provider_mesh.core.session import open_session

    with open_session(config_of(context)) as session:
        header, rows = session.warehouse.fetch_text(sql)
    if header:
        show_table(header, rows)
