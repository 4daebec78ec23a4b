"""Lays out rows of text as a table."""

from collections.abc import Sequence


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Returns a line for each row, with each column as wide as its longest cell.

    >>> align_columns([["id", "name"], ["1234", "tea"]])
    ['id    name', '1234  tea']
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
