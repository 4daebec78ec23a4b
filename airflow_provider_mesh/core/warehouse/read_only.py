"""Tells statements that write from those that do not, for warehouses that have no read-only mode of their own.

It guards against mistakes. It cannot see what a function does when a SELECT calls it.
"""

import re

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import TokenError

_HARMLESS = re.compile(
    r"(\(|select|with|from|values|table|pivot|unpivot|summarize|describe|desc|show|explain(?!.*\banaly[sz]e\b)"
    r"|set|reset|use|load|pragma|begin|commit|rollback|create (or replace )?temp(orary)?)( |$)",
    re.DOTALL,
)
_WRITE_AFTER_CTES = re.compile(r"with .*[()] (insert (into|or)|update [^(),]+ set|delete from|merge into) ")


def writes(statement: exp.Expr | str, dialect: str) -> bool:
    """Tells whether a statement could change something that outlasts the connection.

    >>> [writes(text, "duckdb") for text in ("FROM t", "SET threads = 1; COPY t TO 't.csv'")]
    [False, True]
    """
    if isinstance(statement, exp.Query) and not statement.find(exp.DML):
        return False
    try:
        tokens = sqlglot.tokenize(statement if isinstance(statement, str) else statement.sql(dialect), dialect)
    except TokenError:
        return True
    statements: list[list[str]] = [[]]
    for token in tokens:
        if token.token_type is TokenType.SEMICOLON:
            statements.append([])
        else:
            statements[-1].append(token.text.lower())
    texts = [" ".join(words) for words in statements if words]
    return any(not _HARMLESS.match(text) or _WRITE_AFTER_CTES.match(text) for text in texts)
