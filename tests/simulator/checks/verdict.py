from collections import Counter
from typing import NamedTuple

from tests.simulator import times


class Verdict(NamedTuple):
    check: str
    model: str
    problem: str
    """Empty if the promise was kept."""


def verdict(check, model, holds, problem):
    """`problem` is text, or a function where the text is costly to make."""
    return Verdict(check, model, "" if holds else problem() if callable(problem) else problem)


def difference(found, expected):
    found, expected = Counter(found), Counter(expected)
    return f"has {listed((found - expected).elements())}, lacks {listed((expected - found).elements())}"


def listed(rows):
    shown = [
        f"(id {row.id}, t {times.text(row.t)}, v {row.v}, rev {row.rev}"
        f"{f', w {row.w}' * (row.w is not None)}{', closed' * row.closed})"
        for row in rows
    ]
    return " ".join(shown[:3]) + f" and {len(shown) - 3} more" * (len(shown) > 3) or "nothing"


def bad_rows(rows, span=None):
    start, end = span or (0, times.FOREVER)
    return [row for row in rows if row.v < 0 and start <= row.t < end]


def stored_models(record, turn, kinds=None):
    """Each published model of those kinds that has a table, with its rows and its status."""
    for name, model in record.code.items():
        is_wanted = model.kind in kinds if kinds else model.kind not in ("view", "embedded")
        if is_wanted and name in turn.after.rows and name in turn.after.status:
            yield model, turn.after.rows[name], turn.after.status[name]
