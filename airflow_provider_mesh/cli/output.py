"""Prints the commands' messages, tables and progress."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common.secrets import mask
from airflow_provider_mesh.core.common.text_table import align_columns
from airflow_provider_mesh.core.common.time.spans import describe
from airflow_provider_mesh.core.execution.results import Outcome

_COLOURS = {"added": "green", "success": "green", "removed": "red", "failure": "red", "warning": "yellow"}


def say(text: str, role: str = "") -> None:
    """Prints text with secrets masked, in the colour of its role. A failure goes to stderr."""
    typer.secho(
        mask(text),
        file=sys.stderr if role == "failure" else sys.stdout,
        fg=_COLOURS.get(role),
        bold=role == "heading" or None,
    )


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints rows in aligned columns."""
    cells = [["NULL" if value is None else str(value) for value in row] for row in rows]
    heading, *lines = align_columns([header, *cells])
    say(heading, "heading")
    if lines:
        say("\n".join(lines))


def show_failure(failure: Failure) -> None:
    """Prints a failure or a warning, with its SQL and next step."""
    where = f" [{failure.interval}]" if failure.interval else ""
    say(
        f"{'FAILED' if failure.blocking else 'WARNING'} {failure.subject}{where}: {failure.cause}",
        "failure" if failure.blocking else "warning",
    )
    for detail in filter(None, (failure.sql, failure.next_step)):
        say("\n".join(f"    {line}" for line in detail.splitlines()))


def show_outcome(outcome: Outcome) -> None:
    """Prints what a model built, how it failed, or what blocked it."""
    if outcome.built:
        noun = "row" if outcome.rows == 1 else "rows"
        rows = f"{outcome.rows:,} {noun}" if outcome.rows or not outcome.whole else ""
        audits = f"{len(outcome.passed_audits)} audit(s) passed" if outcome.passed_audits else ""
        details = ["" if outcome.whole else describe(outcome.built), rows, audits, f"{outcome.seconds:.2f} s"]
        say(f"built {outcome.model}: {', '.join(filter(None, details))}")
    for accepted in outcome.accepted:
        say(f"audit {accepted.audit} of {accepted.model} fails. {accepted}.", "warning")
    for failure in outcome.failures:
        show_failure(failure)
    if outcome.blocked_by:
        say(f"skipped {outcome.model}: it waits for {', '.join(outcome.blocked_by)}", "warning")


@contextmanager
def progress(total: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call as each model finishes. Only a terminal gets a bar."""
    if not sys.stdout.isatty() or not total:
        yield lambda: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    with Progress("Building", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)
