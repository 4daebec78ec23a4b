"""The rows that a test gives or expects: written out, as CSV, in a file of their own, or as a query."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msgspec import structs
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.checks.unit.known_columns import Types
from airflow_provider_mesh.core.checks.unit.sandbox import Sandbox
from airflow_provider_mesh.core.checks.unit.values import DIALECT, literal, type_of, value_of
from airflow_provider_mesh.core.common.errors import Location, MeshError, did_you_mean, located
from airflow_provider_mesh.core.common.yaml import Section, read_yaml
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.model.kinds.whole import Seed
from airflow_provider_mesh.core.render.renderer import ProjectFiles
from airflow_provider_mesh.core.render.seeds import seed_columns, seed_query
from airflow_provider_mesh.core.warehouse.base import LocalRows

FixtureRow = dict[str, Any]
"""A row's values, by the column's name in lower case."""

_TEXT = exp.DataType.build("TEXT")
_CSV_SYNTAX = ("sep", "delimiter", "quotechar", "escapechar", "encoding")


@dataclass(frozen=True)
class Fixture:
    """The rows of one input or one expected output. If `partial`, only the columns that they name are compared."""

    at: Location
    types: Types
    rows: list[FixtureRow] = field(default_factory=list)
    query: exp.Expr | None = None
    partial: bool = False

    def require_columns_among(self, columns: list[str]) -> None:
        """Raises if a row names any other column."""
        for name in dict.fromkeys(name for row in self.rows for name in row):
            if name not in columns:
                raise MeshError(f"there is no column '{name}'. {did_you_mean(name, columns)}", self.at)

    def load(self, sandbox: Sandbox, table: exp.Table) -> None:
        """Creates the table in the sandbox. A column that is known, but left out, is NULL."""
        with located(self.at):
            if self.query:
                given = [name.lower() for name in sandbox.columns(self.query)]
                values = {name: sql.column(name) if name in given else exp.null() for name in [*self.types, *given]}
                sandbox.load(table, LocalRows(sql.select(_cast(values, self.types), self.query)))
                return
            names = list(dict.fromkeys([*self.types, *(name for row in self.rows for name in row)]))
            if not names:
                raise MeshError("without rows, the columns are unknown. Add them, as in `columns: {id: INT}`.")
            types = {name: self.types.get(name) or type_of(row.get(name) for row in self.rows) for name in names}
            # The view casts text, so a value that does not fit its type matters only if the model reads it.
            stored_types = {
                name: kind if kind.is_type(*exp.DataType.NESTED_TYPES) else _TEXT for name, kind in types.items()
            }
            rows = [
                tuple(literal(row.get(name), kind) for name, kind in stored_types.items()) for row in self.rows or [{}]
            ]
            source = exp.values(rows, "_rows")
            source.args["alias"].set("columns", [exp.to_identifier(name, quoted=True) for name in names])
            typed = exp.select(*_cast({name: sql.column(name) for name in names}, types)).from_(source)
            sandbox.execute(sql.create("VIEW", table, typed if self.rows else typed.limit(0)))


def read_fixture(section: Section, known: Types, root: Path, sandbox: Sandbox) -> Fixture:
    """Reads an input or an output of a test. `known` has the columns that the project's files tell of."""
    if not isinstance(section.value, dict):
        return Fixture(section.at, known, _read_rows(section))
    section.allow_only("rows", "query", "columns", "format", "path", "csv_settings", "partial")
    types = dict(known)
    for name, kind in section["columns"].items():
        with located(kind.at):
            types[name.lower()] = sql.data_type(kind.read(str), DIALECT)
    sources = [key for key in ("rows", "query", "path") if section[key].value is not None]
    if len(sources) > 1 or not (sources or section["columns"].value):
        raise section.error("give one of rows, query and path.")
    fixture = Fixture(section.at, types, partial=section["partial"].read(bool, False))
    if sources == ["query"]:
        return replace(fixture, query=sql.parse(section["query"].read(str), DIALECT, section["query"].at))
    path = section["path"].read(str, "")
    if path and not (root / path).is_file():
        raise section["path"].error(f"{path} does not exist. A path counts from the project's folder.")
    form = section["format"].read(str, "csv" if path.lower().endswith(".csv") else "yaml").lower()
    if form == "csv":
        return _with_csv(fixture, section, root, sandbox)
    if form != "yaml":
        raise section["format"].error(f"'{form}' is not a format. {did_you_mean(form, ('csv', 'yaml'))}")
    holder = read_yaml(files.read_text(root, path), path) if path else section
    rows = holder["rows"] if isinstance(holder.value, dict) else holder
    return replace(fixture, rows=_read_rows(rows)) if sources else fixture


def _cast(values: dict[str, Any], types: Mapping[str, exp.DataType | None]) -> list[exp.Expr]:
    return [
        (sql.cast(value, kind.copy()) if (kind := types.get(name)) else value).as_(name, quoted=True)
        for name, value in values.items()
    ]


def _read_rows(section: Section) -> list[FixtureRow]:
    if not isinstance(section.value, list):
        raise section.error("expected a list of rows, such as [{id: 1}]. For CSV text, add `format: csv`.")
    return [{name.lower(): value_of(cell) for name, cell in row.items()} for row in section]


def _with_csv(fixture: Fixture, section: Section, root: Path, sandbox: Sandbox) -> Fixture:
    """Returns the fixture with the rows of its CSV, which is read as a seed is."""
    kind, path = _csv_settings(section["csv_settings"]), section["path"].read(str, "")
    text = files.decode(files.read_bytes(root, path), path, kind.encoding) if path else section["rows"].read(str)
    name = path or section.at.path
    project_files = ProjectFiles(root, sandbox.catalog, lambda _: text.encode())
    untyped = Model(name=name, at=section.at, dialect=DIALECT, kind=kind, seed=name, files={name: name})
    try:
        columns = {
            column: "TEXT" if _keeps_text(fixture.types.get(column.lower())) else guess
            for column, guess in seed_columns(untyped, project_files, sandbox).items()
        }
        with seed_query(structs.replace(untyped, columns=columns), project_files) as query:
            rows = [dict(zip(map(str.lower, columns), row, strict=True)) for row in sandbox.fetch(query)]
    except MeshError as error:
        at = error.at if path else section["rows"].at.below(error.at.line if error.at else 0)
        raise MeshError(error.message, at) from None
    header: Types = {} if rows else dict.fromkeys(map(str.lower, columns))
    return replace(fixture, rows=rows, types=header | fixture.types)


def _keeps_text(kind: exp.DataType | None) -> bool:
    return kind is not None and kind.is_type(*exp.DataType.TEXT_TYPES)


def _csv_settings(section: Section) -> Seed:
    """Reads `csv_settings`, which has pandas' names. What it leaves out is as for a seed."""
    default = Seed()
    section.allow_only(*_CSV_SYNTAX, "skipinitialspace", "na_values", "keep_default_na", "skip_blank_lines")
    quote = section["quotechar"].read(str, default.quote)
    null_words = section["na_values"].value or []
    return Seed(
        delimiter=section["sep"].read(str, "") or section["delimiter"].read(str, default.delimiter),
        quote=quote,
        escape=section["escapechar"].read(str, quote),
        encoding=section["encoding"].read(str, default.encoding),
        trim=section["skipinitialspace"].read(bool, default.trim),
        null_words=tuple(map(str, null_words if isinstance(null_words, list) else [null_words])),
        default_null_words=section["keep_default_na"].read(bool, default.default_null_words),
    )
