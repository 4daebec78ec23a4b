"""The one error that users see, so that the terminal, a task's log and an alert read alike."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct

from airflow_provider_mesh.core.common.secrets import mask


class Location(Struct, frozen=True, order=True):
    """A place in a project: a path from its folder, and a line counted from 1."""

    path: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"

    def below(self, lines: int) -> "Location":
        """Returns the place so many lines further down."""
        return Location(self.path, self.line + lines)


class Diagnosis(NamedTuple):
    """What is wrong with a query: the name of a rule in `checks/rules.py`, and the column, table or function."""

    rule: str
    name: str = ""


class MeshError(Exception):
    """A mistake that the user can mend. The message gives the cause and, where there is one, the fix."""

    def __init__(self, message: str, at: Location | None = None, diagnosis: Diagnosis | None = None) -> None:
        super().__init__(mask(message), at)
        self.message = mask(message)
        self.at, self.diagnosis = at, diagnosis

    def __str__(self) -> str:
        return f"{self.at}: {self.message}" if self.at else self.message


class PythonError(MeshError):
    """An exception in a project's own Python. Its traceback is of use to the user."""


@contextmanager
def located(at: Location) -> Iterator[None]:
    """Gives this location to any `MeshError` that is raised inside without one."""
    try:
        yield
    except MeshError as error:
        error.at = error.at if error.at and error.at.path else at
        raise


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Returns the hint for an unknown word: the closest choice, or else the list of them.

    >>> did_you_mean("lookbak", ["lookback", "batch_size"])
    "Did you mean 'lookback'?"
    >>> did_you_mean("zzz", ["b", "a"])
    'Choose from: a, b.'
    """
    by_lower = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[close[0]]}'?"
    names = sorted(by_lower.values())
    return f"Choose from: {', '.join(names[:40])}{', ...' if len(names) > 40 else '.'}" if names else ""
