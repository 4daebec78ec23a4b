"""Finds a query as its author wrote it. The state keeps it without comments, so that editing one changes nothing."""

from pathlib import Path

from airflow_provider_mesh.core.common.errors import Location, MeshError
from airflow_provider_mesh.core.loaders.files import read_text
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.sql.lexer import Fragment, lexer_for


def commented_query(root: Path, model: Model) -> str | None:
    """Returns the query's lines in its file, with the comments above them.

    Returns None if they have no comment, or if the file no longer has this query there.
    """
    if not (query := model.query):
        return None
    try:
        text = read_text(root, query.at.path)
    except MeshError:
        return None
    lexer, lines = lexer_for(model.dialect), text.split("\n")
    first = query.at.line - 1
    code_above = lexer.without_comments(Fragment("\n".join(lines[:first]), Location(query.at.path)))
    start = code_above.place(len(code_above.text)).line if code_above.text else 0
    written = "\n".join(lines[start : first + query.text.count("\n") + 1]).strip()
    is_same = query.text in lexer.without_comments(Fragment(written, query.at)).text
    return written if is_same and lexer.comments(written) else None
