"""Finds the line of a model's file that a finding is about. The warehouse only ever sees generated SQL."""

import re
from collections.abc import Sequence
from pathlib import Path

from airflow_provider_mesh.core.common.errors import Location, MeshError
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.model.definition import Model

_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|('(?:[^']|'')*')|["`]([^"`\n]+)["`]|(\w+|\S)""", re.DOTALL)
_QUOTED_SQL = re.compile(r"^(LINE \d+: )(.*)\n( *)\^", re.MULTILINE)
_CONTEXT = 5


def place_of(model: Model, name: str = "", quoted_sql: str = "", *, as_output: bool = False) -> Location:
    """Where a name, which may be qualified, is written.

    `quoted_sql` is a warehouse's message. If it points into the statement with a caret, the place whose neighbours
    are most like the caret's is chosen. `as_output` asks for the last place where it names a column of a SELECT.
    """
    start = model.query.at if model.query else model.at
    written = [
        (_word(token), fragment.place(token.start()))
        for fragment in filter(None, (model.query, *model.before, *model.after))
        for token in _TOKEN.finditer(fragment.text)
        if _word(token)
    ]
    words = [word for word, _ in written]
    *qualifiers, wanted = name.lower().split(".")
    before, after = _around_caret(quoted_sql)
    named = [position for position, word in enumerate(words) if word == wanted]
    if not named and not after:
        return start

    def fit(at: int) -> int:
        behind = words[max(at - _CONTEXT, 0) : at]
        return _shared(behind[::-1], before[::-1]) + _shared(words[at : at + _CONTEXT], after)

    def likeness(position: int) -> int:
        if not named:
            return fit(position)
        previous = words[max(position - 2, 0) : position][::-1]
        if as_output:
            return (previous[:1] == ["as"]) + (words[position + 1 : position + 2] in ([","], ["from"]))
        is_spelt_alike = previous == [".", qualifiers[-1]] if qualifiers else previous[:1] not in (["."], ["as"])
        # The caret stands at the start of an expression, which may be a little before the name.
        return max(map(fit, range(max(position - _CONTEXT, 0), position + 1))) + _CONTEXT * is_spelt_alike

    candidates = named or range(len(words))
    best = max(reversed(candidates) if as_output else candidates, key=likeness, default=None)
    return written[best][1] if best is not None and (named or likeness(best)) else start


def place_in_file(root: Path, model: Model, word: str) -> Location:
    """For what stands outside the SQL: a directive, or a property."""
    try:
        text = files.read_text(root, model.at.path)
    except MeshError:
        return model.at
    found = re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE)
    return Location(model.at.path, text.count("\n", 0, found.start()) + 1) if found else model.at


def _word(token: re.Match[str]) -> str:
    return (token[1] or token[2] or token[3] or "").lower()


def _around_caret(message: str) -> tuple[list[str], list[str]]:
    if not (quoted := _QUOTED_SQL.search(message)):
        return [], []
    caret = len(quoted[3]) - len(quoted[1])
    tokens = [token for token in _TOKEN.finditer(quoted[2]) if _word(token)]
    return [_word(one) for one in tokens if one.end() <= caret], [_word(one) for one in tokens if one.end() > caret]


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(a == b for a, b in zip(one, other, strict=False))
