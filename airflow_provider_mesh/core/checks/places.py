"""Finds the line of a model's file that a finding is about. The warehouse only ever sees generated SQL."""

import re
from collections.abc import Sequence
from pathlib import Path

from airflow_provider_mesh.core.common.errors import Location, MeshError
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.model.definition import Model

# Not the `Lexer`, which raises at an unclosed quote: a warehouse cuts the SQL in its message off anywhere.
_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|('(?:[^']|'')*')|["`]([^"`\n]+)["`]|(\w+|\S)""", re.DOTALL)
_QUOTED_SQL = re.compile(r"^(LINE \d+: )(.*)\n( *)\^", re.MULTILINE)
_CONTEXT = 5


def place_of(model: Model, name: str = "", quoted_sql: str = "", *, as_output: bool = False) -> Location:
    """Returns where a name, which may be qualified, is written in the model's file.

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
        return _count_equal(behind[::-1], before[::-1]) + _count_equal(words[at : at + _CONTEXT], after)

    def likeness(position: int) -> int:
        if not named:
            return fit(position)
        previous = words[max(position - 2, 0) : position][::-1]
        if as_output:
            is_alias, ends_item = previous[:1] == ["as"], words[position + 1 : position + 2] in ([","], ["from"])
            return sum([is_alias, ends_item])
        is_spelt_alike = previous == [".", qualifiers[-1]] if qualifiers else previous[:1] not in (["."], ["as"])
        # The caret stands at the start of an expression, which may be a little before the name.
        best_fit = max(map(fit, range(max(position - _CONTEXT, 0), position + 1)))
        return best_fit + _CONTEXT if is_spelt_alike else best_fit

    candidates = named or range(len(words))
    best = max(reversed(candidates) if as_output else candidates, key=likeness, default=None)
    return written[best][1] if best is not None and (named or likeness(best)) else start


def place_in_file(root: Path, model: Model, word: str) -> Location:
    """Returns where a word first stands in the model's file, for what is outside the SQL, such as a property."""
    try:
        text = files.read_text(root, model.at.path)
    except MeshError:
        return model.at
    found = re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE)
    return Location(model.at.path, text.count("\n", 0, found.start()) + 1) if found else model.at


def _word(token: re.Match[str]) -> str:
    return (token[1] or token[2] or token[3] or "").lower()


def _around_caret(message: str) -> tuple[list[str], list[str]]:
    """Returns the words before and after the caret in the SQL that a warehouse's message quotes."""
    if not (quoted := _QUOTED_SQL.search(message)):
        return [], []
    caret = len(quoted[3]) - len(quoted[1])
    tokens = [token for token in _TOKEN.finditer(quoted[2]) if _word(token)]
    before = [_word(token) for token in tokens if token.end() <= caret]
    return before, [_word(token) for token in tokens if token.end() > caret]


def _count_equal(words: Sequence[str], others: Sequence[str]) -> int:
    return sum(word == other for word, other in zip(words, others, strict=False))
