"""`mesh lint`."""

from typing import Annotated

import typer

from airflow_provider_mesh.cli.options import config_of, now_or
from airflow_provider_mesh.cli.output import say
from airflow_provider_mesh.core.common import selectors


def lint(
    context: typer.Context,
    model: Annotated[list[str] | None, typer.Option("--model", "--models", help="Check only these models.")] = None,
) -> None:
    """Check each model against the warehouse's schema and the linter's rules."""
    from airflow_provider_mesh.core import api

    project = api.load_project(config := config_of(context))
    chosen = selectors.choose(model or (), (), project.models, project.problems)
    problems = dict.fromkeys(str(error) for name, error in project.problems.items() if name in chosen)
    with api.open_session(config, read_only=True) as session:
        diagnostics = api.lint(session, project, chosen & project.models.keys(), now_or(None))
    for problem in problems:
        say(problem, "failure")
    for diagnostic in diagnostics:
        say(str(diagnostic), "failure" if diagnostic.level is api.Level.ERROR else "warning")
    warnings = sum(diagnostic.level is api.Level.WARNING for diagnostic in diagnostics)
    errors = len(problems) + len(diagnostics) - warnings
    say(f"{len(chosen)} model(s): {errors} error(s), {warnings} warning(s).", "failure" if errors else "success")
    raise typer.Exit(bool(errors))
