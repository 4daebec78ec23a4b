"""Parses SQL, keeping as written what sqlglot would change or refuse even in the dialect that it is written in."""

from collections.abc import Callable
from itertools import pairwise

from sqlglot import Dialect, exp
from sqlglot.tokenizer_core import Token, TokenType

from airflow_provider_mesh.core.common.releases import is_before
from airflow_provider_mesh.core.sql.misread import refuse_misread

_Arguments = list[list[Token]]
_ONLY_IN = "only_in"
_HIDDEN_DATE_PART = "date_part as written"
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)
_SKIP_NULLS_ANYWAY = (exp.Avg, exp.Count, exp.Max, exp.Min, exp.Sum)


def _has_other_flags(arguments: _Arguments) -> bool:
    flags = [token for argument in arguments[3:] for token in argument]
    return any(token.token_type is not TokenType.STRING or set(token.text) - set("cimsg") for token in flags)


def _has_unit_in_a_column(arguments: _Arguments) -> bool:
    """Finds a column that sqlglot takes for the unit. A bare unit, as in `date_trunc(day, x)`, is left to it."""
    units = {*Dialect.DATE_PART_MAPPING, *Dialect.DATE_PART_MAPPING.values(), *Dialect.VALID_INTERVAL_UNITS}
    return any(
        token.token_type in (TokenType.VAR, TokenType.IDENTIFIER) and token.text.upper() not in units
        for token in arguments[0][-1:]
    )


# The calls of DuckDB's functions that sqlglot refuses, or whose arguments it drops, swaps or misreads.
_GARBLED: dict[str, Callable[[_Arguments], bool]] = {
    "approx_top_k": lambda _: True,
    **dict.fromkeys(("date_diff", "datediff", "date_trunc", "datetrunc"), _has_unit_in_a_column),
    "decode": lambda arguments: len(arguments) == 2,
    "jaro_winkler_similarity": lambda arguments: len(arguments) > 2,
    "reduce": lambda _: True,
    "regexp_extract": _has_other_flags,
    "regexp_extract_all": _has_other_flags,
    "regexp_replace": _has_other_flags,
}


def statements(text: str, dialect: str) -> list[exp.Expr]:
    """Parses the statements in the text. Raises sqlglot's errors, and MisreadError.

    >>> statements("SELECT regexp_replace(a, '.', '', 'gl'), j ->> '$..a'", "duckdb")[0].sql("duckdb")
    "SELECT REGEXP_REPLACE(a, '.', '', 'gl'), j ->> '$..a'"
    """
    reader = Dialect.get_or_raise(dialect)
    tokens = reader.tokenize(text)
    refuse_misread(text, tokens, reader)
    is_duckdb = reader == "duckdb"
    if is_duckdb:
        _mark_garbled_calls(tokens)
    elif reader == "postgres" and is_before("sqlglot", "30.35"):
        _hide_date_part(tokens)
    trees = [tree for tree in reader.parser().parse(tokens, text) if tree is not None]
    kinds = (exp.Anonymous, exp.IgnoreNulls, exp.RespectNulls, exp.JSONPath)
    for node in [node for tree in trees for node in tree.find_all(*kinds)]:
        if isinstance(node, exp.JSONPath):
            _keep_path(node, tokens, reader)
        elif is_duckdb and not isinstance(node, exp.Anonymous):
            _keep_null_treatment(node)
        elif is_duckdb and node.name.lower() in _GARBLED and exp.SQLGLOT_ANONYMOUS in (node.comments or ()):
            node.pop_comments()
            node.meta[_ONLY_IN] = type(reader)
        elif node.name == _HIDDEN_DATE_PART:
            node.set("this", "date_part")
    return trees


def untranslatable(tree: exp.Expr, dialect: str) -> str | None:
    """Returns a part of the tree that was kept as written in another dialect, if there is one."""
    for node in tree.find_all(exp.Anonymous, exp.Literal):
        if (own := node.meta_get(_ONLY_IN)) and not isinstance(Dialect.get_or_raise(dialect), own):
            return node.sql(own)
    return None


def _mark_garbled_calls(tokens: list[Token]) -> None:
    """Adds the comment that tells sqlglot to treat a call as one of a function that it does not know."""
    for position, name in enumerate(tokens[:-1]):
        is_garbled = _GARBLED.get(name.text.lower())
        if not is_garbled or tokens[position + 1].token_type is not TokenType.L_PAREN:
            continue
        depth, arguments = 1, _Arguments([[]])
        for token in tokens[position + 2 :]:
            depth += (token.token_type in _OPENING) - (token.token_type in _CLOSING)
            if depth == 0:
                if is_garbled(arguments):
                    token.comments = [*token.comments, exp.SQLGLOT_ANONYMOUS]
                break
            if depth == 1 and token.token_type is TokenType.COMMA:
                arguments.append([])
            else:
                arguments[-1].append(token)


def _hide_date_part(tokens: list[Token]) -> None:
    """Renames the calls that sqlglot would turn into EXTRACT, which has another type. It ignores the comment here."""
    for name, following in pairwise(tokens):
        if name.text.lower() == "date_part" and following.token_type is TokenType.L_PAREN:
            name.text = _HIDDEN_DATE_PART


def _keep_null_treatment(clause: exp.Expr) -> None:
    """Restates IGNORE NULLS or RESPECT NULLS in a way that sqlglot can write for DuckDB, where there is one."""
    call = clause.this
    if isinstance(clause, exp.RespectNulls):
        if isinstance(call, exp.First | exp.Last):
            clause.replace(call)
    elif isinstance(call, _SKIP_NULLS_ANYWAY) or isinstance(clause.parent, exp.AnyValue):
        clause.replace(call)
    elif isinstance(call, exp.Last) and isinstance(clause.parent, exp.Window):
        call.replace(exp.LastValue(this=call.this))


def _keep_path(path: exp.JSONPath, tokens: list[Token], reader: Dialect) -> None:
    """Puts back the text of a JSON path that has a part which sqlglot cannot write."""
    if all(type(part) in reader.generator_class.SUPPORTED_JSON_PATH_PARTS for part in path.expressions):
        return
    for token in tokens:
        if token.token_type is TokenType.STRING and token.text.startswith("$"):
            written = exp.Literal.string(token.text)
            if reader.to_json_path(written) == path:
                written.meta[_ONLY_IN] = type(reader)
                path.replace(written)
                return
