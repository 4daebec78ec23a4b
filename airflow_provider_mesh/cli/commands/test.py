"""`mesh test`."""

from typing import Annotated

import typer

from airflow_provider_mesh.cli.options import config_of
from airflow_provider_mesh.cli.output import say


def test(
    context: typer.Context,
    tests: Annotated[list[str] | None, typer.Argument(help="Folders, files or FILE::TEST.", show_default=False)] = None,
    match: Annotated[list[str] | None, typer.Option("-k", "--match", help="Run the tests named like this.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also list the tests that pass.")] = False,
) -> None:
    """Run the unit tests in memory."""
    from airflow_provider_mesh.core import api

    project = api.load_project(config_of(context))
    suite = api.find_cases(project).narrowed(project.config.root, tests or (), match or ())
    for problem in suite.problems.values():
        say(str(problem), "failure")
    results = api.run_tests(project, suite)
    failed, skipped = sum(1 for result in results if result.failure), sum(1 for result in results if result.skipped)
    for result in results:
        if result.failure or result.skipped or verbose:
            say(str(result), "failure" if result.failure else "warning" if result.skipped else "")
    is_bad = bool(failed or suite.problems) or 0 < skipped == len(suite.cases)
    unread = f" {len(suite.problems)} file(s) could not be read." if suite.problems else ""
    passed = len(suite.cases) - failed - skipped
    say(f"{passed} of {len(suite.cases)} tests passed.{unread}", "failure" if is_bad else "success")
    raise typer.Exit(is_bad)
