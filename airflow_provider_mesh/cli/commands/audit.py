"""`mesh audit`."""

from typing import Annotated

import typer

from airflow_provider_mesh.cli.options import End, ExecutionTime, Start, config_of, environment_of, now_or
from airflow_provider_mesh.cli.output import say
from airflow_provider_mesh.core.common.time.moments import read_window


def audit(
    context: typer.Context,
    model: Annotated[list[str] | None, typer.Option(help="Audit only these models.")] = None,
    start: Start = None,
    end: End = None,
    execution_time: ExecutionTime = None,
    environment: Annotated[str | None, typer.Option(help="By default prod.")] = None,
) -> None:
    """Run the audits over the rows that are published. Any failure, blocking or not, fails the command."""
    from airflow_provider_mesh.core import api

    config, now = config_of(context), now_or(execution_time)
    name, window = environment_of(config, environment), read_window(start, end, now)
    total = failed = 0
    with api.open_session(config, environment=name, read_only=True) as session:
        graph = api.ModelGraph.published(session.state, name)
        for audited in sorted(graph.select(model) if model else graph.snapshots):
            audits = graph.model(audited).audits
            results = api.audit_all(api.GraphResolver(graph, session.schemas), audited, window, now) if audits else []
            total, failed = total + len(audits), failed + len(results)
            for result in results:
                say(f"FAILED {audited}: {result}", "failure")
                say("\n".join(f"    {line}" for line in result.sql.splitlines()))
    say(f"{total - failed} of {total} audits passed.", "failure" if failed else "success")
    raise typer.Exit(bool(failed))
