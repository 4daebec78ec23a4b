"""Decides whether an error shows the values of rows.

An error is made without them, so that none reaches a log, an XCom or the state. In a terminal it is made with them,
and what it would have said otherwise is remembered for the alerts.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from airflow_provider_mesh.core.common.error_words import HIDDEN
from airflow_provider_mesh.core.common.secrets import mask

_ADVICE = "To see hidden values"
HOW_TO_SEE = f"{_ADVICE}, run `mesh` in a terminal, or set `alerts.include_rows: true`."


@dataclass
class _Audience:
    is_terminal: bool = False
    includes_rows: bool = False


_audience = _Audience()
_replacements: dict[str, str] = {}


@contextmanager
def shown() -> Iterator[None]:
    """Has the errors that are made inside the block keep their values, in any thread."""
    before, _audience.is_terminal = _audience.is_terminal, True
    try:
        yield
    finally:
        _audience.is_terminal = before


def include_rows(wanted: bool) -> None:
    """Takes the config's `alerts.include_rows`, with which values may go anywhere."""
    _audience.includes_rows = wanted


def are_shown() -> bool:
    """Tells whether errors are made with their values."""
    return _audience.is_terminal or _audience.includes_rows


def choose(text: str, hidden: str) -> str:
    """Returns an error's text with its values or without, and remembers both for `hide`. They have as many lines."""
    for line, replacement in zip(mask(text).split("\n"), mask(hidden).split("\n"), strict=False):
        if line != replacement and _core(line):
            _replacements[_core(line)] = _core(replacement)
    return text if are_shown() else hidden


def hide(text: str) -> str:
    """Returns text without the values of the errors that this process has made."""
    for line in sorted(_replacements.copy(), key=len, reverse=True):
        if line in text:
            text = _replacements[line].join(re.split(rf"(?<!\w){re.escape(line)}(?!\w)", text))
    return text


def for_the_state(text: str) -> str:
    """Returns an error's text as it may be stored. Airflow shows what a command in a terminal has stored."""
    return text if _audience.includes_rows else with_advice(hide(text))


def with_advice(text: str) -> str:
    """Adds how to see the values, if the text hides any."""
    return f"{text}\n{HOW_TO_SEE}" if HIDDEN in text and _ADVICE not in text else text


def _core(line: str) -> str:
    """Returns a line without what is trimmed when an error is explained: its category, and its last stop."""
    return re.sub(r"^\w+ Error: ", "", line).strip().rstrip("!.")
