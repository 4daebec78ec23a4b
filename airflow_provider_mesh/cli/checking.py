"""The commands that check a project, and write nothing."""

from typing import Annotated

import typer

from airflow_provider_mesh.cli.app import app, config_of, now_or
from airflow_provider_mesh.cli.output import say


@app.command()
def lint(
    context: typer.Context,
    model: Annotated[list[str] | None, typer.Option("--model", "--models", help="Check only these models.")] = None,
) -> None:
    """Check each model against the warehouse's schema and the linter's rules."""
    from airflow_provider_mesh.core.checks.rules import Level
    from airflow_provider_mesh.core.common import selectors
    from airflow_provider_mesh.core.execution.session import open_session
    from airflow_provider_mesh.core.loaders.sqlmesh.project import load_project
    from airflow_provider_mesh.core.reports.lint import lint_project

    project = load_project(config := config_of(context))
    parents = dict.fromkeys(project.problems, ()) | {name: one.parents for name, one in project.models.items()}
    chosen = selectors.choose(model or (), (), parents, {name: one.tags for name, one in project.models.items()})
    problems = dict.fromkeys(str(error) for name, error in project.problems.items() if name in chosen)
    with open_session(config, read_only=True) as session:
        found = lint_project(session, project, chosen & project.models.keys(), now_or(None))
    for problem in problems:
        say(problem, "failure")
    for diagnostic in found:
        say(str(diagnostic), "failure" if diagnostic.level is Level.ERROR else "warning")
    warnings = sum(one.level is Level.WARNING for one in found)
    errors = len(problems) + len(found) - warnings
    say(f"{len(chosen)} model(s): {errors} error(s), {warnings} warning(s).", "failure" if errors else "success")
    raise typer.Exit(bool(errors))


@app.command()
def test(
    context: typer.Context,
    tests: Annotated[list[str] | None, typer.Argument(help="Folders, files or FILE::TEST.", show_default=False)] = None,
    match: Annotated[list[str] | None, typer.Option("-k", "--match", help="Run the tests named like this.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also list the tests that pass.")] = False,
) -> None:
    """Run the unit tests in memory."""
    from airflow_provider_mesh.core.checks.unit.cases import find_cases
    from airflow_provider_mesh.core.checks.unit.runner import run_cases
    from airflow_provider_mesh.core.loaders.sqlmesh.project import load_project

    project = load_project(config_of(context))
    suite = find_cases(project).narrowed(project.config.root, tests or (), match or ())
    for problem in suite.problems.values():
        say(str(problem), "failure")
    failed, skipped = 0, 0
    for result in run_cases(project, suite.cases):
        failed, skipped = failed + bool(result.failure), skipped + bool(result.skipped)
        if result.failure or result.skipped or verbose:
            say(str(result), "failure" if result.failure else "warning" if result.skipped else "")
    is_bad = bool(failed or suite.problems) or 0 < skipped == len(suite.cases)
    unread = f" {len(suite.problems)} file(s) could not be read." if suite.problems else ""
    passed = len(suite.cases) - failed - skipped
    say(f"{passed} of {len(suite.cases)} tests passed.{unread}", "failure" if is_bad else "success")
    raise typer.Exit(is_bad)
