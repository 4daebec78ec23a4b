"""Cuts a SQL file into its MODEL and AUDIT blocks and the statements that belong to each."""

import re
from dataclasses import dataclass, field

from airflow_provider_mesh.core.sql.lexer import Fragment, Lexer

_JINJA = re.compile(r"^[ \t]*JINJA_(QUERY|STATEMENT)_BEGIN\s*;(.*?)(JINJA_END\s*(?:;|\Z)|\Z)", re.I | re.S | re.M)
_BLOCK = re.compile(r"(model|audit)\s*\(", re.IGNORECASE)
_QUERY = re.compile(r"\(|(?:select|with|from|values|pivot|unpivot|@with|@union|@deduplicate|@date_spine)\b", re.I)


@dataclass
class Block:
    """A MODEL or AUDIT header, and the statements that follow it."""

    keyword: str
    """`model`, `audit`, or nothing for the statements before any block."""
    header: Fragment
    before: list[Fragment] = field(default_factory=list)
    query: Fragment | None = None
    after: list[Fragment] = field(default_factory=list)
    on_publish: list[Fragment] = field(default_factory=list)
    _publishing: bool = False

    def add(self, statement: Fragment, is_query: bool) -> None:
        """Files the next statement: as the query, before it, after it, or among those that run on publishing."""
        marker = statement.text[:30].upper()
        if marker in ("ON_VIRTUAL_UPDATE_BEGIN", "ON_VIRTUAL_UPDATE_END"):
            self._publishing = marker.endswith("BEGIN")
        elif self._publishing:
            self.on_publish.append(statement)
        elif is_query and self.query:
            raise statement.error(f"a second query; the first is on line {self.query.at.line}. Keep one.")
        elif is_query or marker == "@INSERT_SEED()":
            self.query = statement
        else:
            (self.after if self.query else self.before).append(statement)

    def require_query(self) -> Fragment:
        """Returns the query. If no statement looks like one, it takes the first macro call, or else the last."""
        if self.query is None:
            others = [
                index for index, statement in enumerate(self.before) if not re.match(r"@def\b", statement.text, re.I)
            ]
            if not others:
                raise self.header.error(f"this {self.keyword.upper()} block has no SELECT after it.")
            index = next((index for index in others if self.before[index].text.startswith("@")), others[-1])
            self.query, self.after = self.before[index], self.before[index + 1 :]
            self.before = self.before[:index]
        return self.query


def likely_header(text: str) -> str | None:
    """Returns roughly what the MODEL block holds, for when the file cannot be lexed or its dialect is not known."""
    opening = re.search(r"^[ \t@]*model\s*\(|\*/\s*model\s*\(", text, re.IGNORECASE | re.MULTILINE)
    return re.split(r"\)\s*;", text[opening.end() :], maxsplit=1)[0] if opening else None


def read_blocks(file: Fragment, lexer: Lexer) -> list[Block]:
    """Returns the file's blocks, each with its statements."""
    blocks: list[Block] = []
    for statement, is_query in read_statements(file, lexer):
        if not statement.jinja and (opening := _BLOCK.match(statement.text)):
            close = lexer.closing(statement, opening.end() - 1)
            blocks.append(Block(opening[1].lower(), statement.part(opening.end(), close)))
            if (rest := statement.part(close + 1)).text:
                raise rest.error(f"a semicolon is missing after the {opening[1].upper()} block.")
            continue
        if not blocks:
            blocks.append(Block("", statement))
        blocks[-1].add(statement, is_query)
    return blocks


def read_statements(file: Fragment, lexer: Lexer) -> list[tuple[Fragment, bool]]:
    """Returns each statement, and whether it is a query."""

    def plain(piece: Fragment) -> list[tuple[Fragment, bool]]:
        return [(part, bool(_QUERY.match(part.text))) for part in lexer.split(lexer.without_comments(piece), ";")]

    statements, position = [], 0
    for block in _JINJA.finditer(file.text):
        body = file.part(*block.span(2))
        if not block[3]:
            raise body.error("this Jinja block has no JINJA_END;")
        statements += plain(file.part(position, block.start()))
        statements.append((Fragment(body.text, body.at, jinja=True), block[1].upper() == "QUERY"))
        position = block.end()
    return statements + plain(file.part(position))
