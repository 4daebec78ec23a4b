"""Recognises the statements around a model's query that cannot change its rows."""

import re

from sqlglot import exp

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.sql.lexer import Fragment, Lexer, if_branches, lexer_for

_HOUSEKEEPING = re.compile(
    r"""(
        (create\ (unique\ )?|drop\ |alter\ )(index|statistics)
        | analy[sz]e | vacuum | reindex | cluster | checkpoint
        | grant | revoke | comment\ on
        | alter\ (table|view)\ [^,]+\ owner\ to(?![^,]*,)
    )(\ |$)""",
    re.VERBOSE,
)
_JINJA_CONTROL = re.compile(r"\{%[-+]?\s*(if|elif|else|endif|for|endfor)\b.*?%\}|\{#.*?#\}", re.DOTALL)


def is_housekeeping(statement: exp.Expr) -> bool:
    """Tells whether a statement only concerns indexes, statistics, privileges or comments.

    >>> [is_housekeeping(exp.maybe_parse(text)) for text in ("CREATE INDEX i ON t (a)", "DELETE FROM t")]
    [True, False]
    """
    # By its text, as sqlglot has no tree for many of these.
    return bool(_HOUSEKEEPING.match(lexer_for("").normalize(statement.sql(comments=False))))


def is_housekeeping_source(statement: Fragment, dialect: str) -> bool:
    """Tells whether an unrendered statement is housekeeping in every branch. One that a macro writes is not."""
    text = _JINJA_CONTROL.sub(";", statement.text) if statement.jinja else statement.text
    lexer = lexer_for(dialect)
    try:
        return "{%" not in text and _holds_only_housekeeping(
            lexer.without_comments(Fragment(text, statement.at)), lexer
        )
    except MeshError:
        return False


def _holds_only_housekeeping(source: Fragment, lexer: Lexer) -> bool:
    for statement in lexer.split(source, ";"):
        if call := re.match(r"@if(?=\()", statement.text, re.IGNORECASE):
            arguments = lexer.inside(statement.part(call.end()))
            branches = if_branches(lexer.split(arguments)[1:]) if arguments else ()
            if not branches or not all(_holds_only_housekeeping(branch, lexer) for branch in branches):
                return False
        elif not _HOUSEKEEPING.match(lexer.normalize(statement.text)):
            return False
    return True
