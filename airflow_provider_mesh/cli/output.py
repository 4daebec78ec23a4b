"""What the user sees."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common.secrets import mask
from airflow_provider_mesh.core.common.time.spans import describe
from airflow_provider_mesh.core.execution.results import Outcome

_COLOURS = {"added": "green", "success": "green", "removed": "red", "failure": "red", "warning": "yellow"}


def say(text: str, role: str = "") -> None:
    typer.secho(
        mask(text),
        file=sys.stderr if role == "failure" else sys.stdout,
        fg=_COLOURS.get(role),
        bold=role == "heading" or None,
    )


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *(["NULL" if value is None else str(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    say(lines[0], "heading")
    if lines[1:]:
        say("\n".join(lines[1:]))


def show_failure(failure: Failure) -> None:
    where = f" [{failure.interval}]" if failure.interval else ""
    say(
        f"{'FAILED' if failure.blocking else 'WARNING'} {failure.subject}{where}: {failure.cause}",
        "failure" if failure.blocking else "warning",
    )
    for detail in filter(None, (failure.sql, failure.next_step)):
        say("\n".join(f"    {line}" for line in detail.splitlines()))


def show_outcome(outcome: Outcome) -> None:
    if outcome.built:
        rows = f"{outcome.rows:,} row{'s' * (outcome.rows != 1)}" if outcome.rows or not outcome.whole else ""
        audits = f"{len(outcome.passed_audits)} audit(s) passed" if outcome.passed_audits else ""
        details = ["" if outcome.whole else describe(outcome.built), rows, audits, f"{outcome.seconds:.2f} s"]
        say(f"built {outcome.model}: {', '.join(filter(None, details))}")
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
