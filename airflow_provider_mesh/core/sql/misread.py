"""Refuses SQL whose meaning the installed sqlglot would change, even in the dialect that it is written in.

Airflow's constraints files pin sqlglot, so a user often cannot take the release that mends it.
"""

import re
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from sqlglot import Dialect
from sqlglot.tokenizer_core import Token, TokenType

from airflow_provider_mesh.core.common.releases import is_before


class MisreadError(Exception):
    """The installed sqlglot would change the meaning of the SQL on this line."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def _item(depth: int) -> str:
    """Returns a pattern for one token, or for a pair of brackets with all that they hold."""
    token = r"[^\s()\[\]{}]+ "
    return rf"(?>{token}|[(\[{{] {_item(depth - 1)}*+[)\]}}] )" if depth else f"(?:{token})"


_ITEM = _item(depth=8)
_ARGUMENT = rf"(?:(?!, ){_ITEM})*"
_STARTS_WITH_SUBQUERY = rf"{_ARGUMENT}(?:[({{] {_ITEM}*)*\( (?:SELECT|FROM|WITH) "


class Misreading(NamedTuple):
    """SQL that sqlglot changes. The pattern is matched against its tokens, in upper case, each followed by a space."""

    dialects: str
    mended_in: str
    pattern: str
    advice: str


MISREADINGS = (
    Misreading(
        "duckdb",
        "30.22",
        rf"(?<!AS )\( FROM {_ITEM}*?(?:UNION|EXCEPT|INTERSECT) ",
        "Write SELECT before FROM",
    ),
    Misreading(
        "duckdb",
        "30.22",
        rf"(?:\[|LIST_VALUE \() {_STARTS_WITH_SUBQUERY}",
        "Compute the subquery as a column first",
    ),
    Misreading("postgres", "30.44", rf"ARRAY \[ {_STARTS_WITH_SUBQUERY}", "Compute the subquery as a column first"),
    Misreading(
        "duckdb",
        "30.24",
        rf"MAP \{{ (?:{_ITEM}*?, )?(?:[A-Z_\"]\S* \. )*[A-Z_\"]\S* : ",
        "Write MAP([key], [value])",
    ),
    Misreading(
        "duckdb", "30.24", rf"(?:LIST|ARRAY)_REVERSE_SORT \( {_ARGUMENT}, ", "Write list_sort(list, 'DESC', nulls)"
    ),
    Misreading("duckdb", "30.24", r"[<>!=]+ (?:\S+ \. )*[^\s()]+ IS NOT NULL ", "Add parentheses"),
    Misreading("duckdb postgres", "30.24", r"IS NOT NULL IS ", "Add parentheses"),
    Misreading(
        "duckdb",
        "30.27",
        rf"[-+] DATE_ADD \( |DATE_ADD \( {_ITEM}*\) AT TIME ZONE ",
        "Put the call in parentheses",
    ),
    Misreading("duckdb", "30.27", r": - : ", "Give the slice its end"),
    Misreading("duckdb", "30.27", r"INTERVAL '_*-?\d*\.\d+_*[A-Z]+_*' ", "Write CAST('...' AS INTERVAL)"),
    Misreading(
        "duckdb postgres",
        "30.38",
        r"INTERVAL '_*-?[\d.]+_*[A-Z]+_+(?:AGO|[-+]?\d+:[\d:.]+)_*' ",
        "Write CAST('...' AS INTERVAL)",
    ),
    Misreading(
        "postgres trino",
        "30.33",
        r"INTERVAL [\d']\S* (?:[A-Z]+ )?\+ [\d']\S* ",
        "Put what is added in parentheses",
    ),
    Misreading("duckdb postgres", "30.38", r"<=> ", "Call the function that the operator stands for"),
    Misreading("postgres", "30.18", rf"DATE_TRUNC \( {_ARGUMENT}, {_ARGUMENT}, ", "Use AT TIME ZONE"),
    Misreading("postgres", "30.18", r"JSONB_CONTAINS \( ", "Write @>"),
    Misreading("postgres", "30.35", r"CURRENT_TIMESTAMP \( ", "Cast it to TIMESTAMPTZ(n)"),
    Misreading("postgres", "30.35", r"\|\|?/ ", "Write sqrt() or cbrt()"),
    Misreading("postgres", "30.41", r"0X\w+ |\d+ ?(?:_\d+)+ ", "Write the number in plain digits"),
    Misreading("trino", "30.18", r"TIME '[\d:.]+_*[-+]\S* ", "Write CAST('...' AS TIME WITH TIME ZONE)"),
    Misreading("trino", "30.22", r"TIME(?:STAMP)? '\S*\.\d{4}\S* ", "Write a CAST to a type with that precision"),
    Misreading("trino", "30.38", rf"LISTAGG \( {_ARGUMENT}\) ", "Give it a separator"),
)
# `~` matches the whole text in DuckDB 1 and any part in DuckDB 2. sqlglot writes a function for one of the two.
_TILDE = r"(?!(?:SELECT|WHERE|AND|OR|NOT|WHEN|THEN|ELSE|ON|BY) )\S*[\w)\]'\"] !?~ "


def refuse_misread(text: str, tokens: list[Token], reader: Dialect) -> None:
    """Raises MisreadError, with another way to write it, at the first SQL that the installed sqlglot would change."""
    patterns = _patterns(type(reader).__name__.lower())
    if not patterns:
        return
    outline = "".join(f"{_word(text, token)} " for token in tokens)
    for pattern, advice in patterns:
        if found := pattern.search(outline):
            first, last = (tokens[outline.count(" ", 0, at)] for at in (found.start(), found.end() - 1))
            written = " ".join(text[first.start : last.end + 1].split())
            cause = f"sqlglot {version('sqlglot')} would change the meaning of `{written[:60]}`. {advice}."
            raise MisreadError(cause, first.line)


@cache
def _patterns(dialect: str) -> list[tuple[re.Pattern[str], str]]:
    present = [
        (misreading.pattern, misreading.advice)
        for misreading in MISREADINGS
        if dialect in misreading.dialects.split() and is_before("sqlglot", misreading.mended_in)
    ]
    if dialect == "duckdb" and is_before("sqlglot", "30.27") != is_before("duckdb", "2.0"):
        present.append((_TILDE, "Write regexp_matches() or regexp_full_match()"))
    return [(re.compile(rf"(?<!\S)(?:{pattern})"), advice) for pattern, advice in present]


def _word(text: str, token: Token) -> str:
    """Returns the token as one word, in which nothing that is quoted looks like SQL."""
    written = text[token.start : token.end + 1].upper()
    if token.token_type is TokenType.STRING:
        return "'" + re.sub(r"[^\w.:+-]", "_", token.text.upper()) + "'"
    return re.sub(r"[\s()\[\]{}]", "_", written) if len(written) > 1 else written
