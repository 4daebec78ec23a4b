"""Reads a seed's CSV through DuckDB's reader."""

import csv
import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import Location, MeshError, did_you_mean, located
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.model.kinds.whole import Seed
from airflow_provider_mesh.core.render.renderer import ProjectFiles
from airflow_provider_mesh.core.sql.outputs import folded
from airflow_provider_mesh.core.warehouse.base import Row, Warehouse, WarehouseError
from airflow_provider_mesh.core.warehouse.duckdb import IN_MEMORY

# What pandas, and so SQLMesh, reads as NULL. A column that is declared as text keeps these as they are.
_NULL_WORDS = ("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", "NaN", "nan", "-NaN", "-nan")
_GUESSABLE = {
    "BIGINT": r"[-+]?(0|[1-9][0-9]{0,17})",
    "DOUBLE": r"[-+]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "BOOLEAN": "(?i)true|false",
}
_MISREAD = (
    (exp.DataType.INTEGER_TYPES, r"\.[0-9]*[1-9][0-9]*\s*$"),
    (exp.DataType.TEMPORAL_TYPES, r"^\s*[0-9]{1,2}[-/ ][0-9]{1,2}[-/ ]"),
)
_HOW_TO_WRITE = "Write numbers as 1234.5 and dates as 2024-01-31, or declare the column as TEXT."


def seed_columns(model: Model, project_files: ProjectFiles, warehouse: Warehouse) -> sql.Columns:
    """Returns a seed's columns: those that it declares, or else those guessed from its values."""
    with seed_query(model, project_files) as query:
        guessed = {column.alias: column.this.to.sql(warehouse.dialect) for column in query.expressions}
    return sql.translated(model.columns, model.dialect, warehouse.dialect) or guessed


@contextmanager
def seed_query(model: Model, project_files: ProjectFiles) -> Iterator[exp.Select]:
    """Yields a DuckDB query for the seed's rows, which is valid inside the block."""
    kind = model.kind
    assert isinstance(kind, Seed)
    text = project_files.read_file(model.files[model.seed]).decode()
    with tempfile.TemporaryDirectory() as folder, located(Location(model.seed)):
        file = Path(folder, "seed.csv")
        file.write_text(text, encoding="utf-8")
        header, delimiter, skipped = _read_header(text, kind)
        fields = [sql.column(f"c{position}") for position in range(len(header))]
        rows = _rows_as_text(file, fields, kind, delimiter, skipped)
        named = {folded(name, model.dialect, quoted=False): field for name, field in zip(header, fields, strict=True)}
        named.pop("", None)
        try:
            declared = {name: sql.data_type(to, model.dialect) for name, to in model.columns.items()}
            values = {name: _value(name, named, declared.get(name), kind) for name in declared or named}
            if misfit := _first_misfit(values, declared, rows):
                name, value = misfit
                at = Location(model.seed, _line_of(value, text, delimiter, kind.quote))
                problem = f"'{value}' in column {name} is not {model.columns[name]}. {_HOW_TO_WRITE}"
                raise MeshError(problem, at, values=f"'{value}'")
            types = {name: sql.staged_as(to) for name, to in declared.items()} or _guess_types(values, rows)
            yield sql.select([sql.cast(values[name], to).as_(name, quoted=True) for name, to in types.items()], rows)
        except WarehouseError as error:
            line = re.search(r"CSV Error on Line: (\d+)", error.message)
            cause = error.message.split("Possible ")[0].split("\n  file = ")[0].strip()
            if "Number of Columns" in cause:
                cause += f"\nThe header is taken from line {skipped + 1}. Remove any title above it, and quote fields."
            raise MeshError(cause, Location(model.seed, int(line[1]) if line else 1)) from None


def _rows_as_text(file: Path, fields: list[exp.Column], kind: Seed, delimiter: str, skipped: int) -> exp.Select:
    options = {
        "delim": delimiter,
        "quote": kind.quote,
        "escape": kind.escape,
        "skip": skipped,
        "header": True,
        "auto_detect": False,
        "null_padding": True,
        "parallel": False,
    }
    settings = [exp.column(name).eq(exp.convert(value)) for name, value in options.items()]
    as_text = exp.Struct(
        expressions=[exp.PropertyEQ(this=field.this.copy(), expression=exp.convert("TEXT")) for field in fields]
    )
    reader = exp.ReadCSV(this=exp.convert(str(file)), expressions=[*settings, exp.column("columns").eq(as_text)])
    is_filled = exp.or_(*(exp.Trim(this=field.copy()).neq("") for field in fields))
    return exp.select("*").from_(exp.Table(this=reader)).where(is_filled)


def _read_header(text: str, kind: Seed) -> tuple[list[str], str, int]:
    """Returns the columns' names, the delimiter, and how many lines stand above the header."""
    lead = re.match(r"(?:(?:sep=(.)|[ \t,;]*)\n)*", text)
    assert lead is not None
    top = text[lead.end() : lead.end() + 100_000]

    def names(delimiter: str) -> list[str]:
        first = next(csv.reader(io.StringIO(top), delimiter=delimiter, quotechar=kind.quote), [])
        return [name.strip() for name in first]

    if len(kind.delimiter) > 1 or len(kind.quote) != 1:
        raise MeshError("a seed's delimiter and quotechar are one character each.")
    delimiter = kind.delimiter or lead[1] or max(",;\t|", key=lambda candidate: len(names(candidate)))
    header = names(delimiter)
    lower = [name.lower() for name in header if name]
    if not lower:
        raise MeshError("the seed is empty. Its first line names the columns.")
    if twice := next((name for name in lower if lower.count(name) > 1), None):
        raise MeshError(f"two columns are named '{twice}'. Rename one.")
    return header, delimiter, lead[0].count("\n")


def _value(name: str, fields: dict[str, exp.Column], to: exp.DataType | None, kind: Seed) -> exp.Expr:
    matches = (column.copy() for key, column in fields.items() if key.lower() == name.lower())
    field: exp.Expr | None = next(matches, None)
    if field is None:
        raise MeshError(f"the declared column '{name}' is not in the header. {did_you_mean(name, fields)}")
    if kind.trim:
        field = exp.Trim(this=field, position="LEADING")
    words = [*kind.null_words]
    if kind.default_null_words and not (to and to.is_type(*exp.DataType.TEXT_TYPES)):
        words += _NULL_WORDS
    return exp.case().when(field.isin(*words), exp.null()).else_(field) if words else field


def _first_misfit(
    values: dict[str, exp.Expr], types: dict[str, exp.DataType], rows: exp.Select
) -> tuple[str, str] | None:
    """Returns a column and a value that its type refuses or misreads: 1.5 as an integer, 01/02/24 as the year 1."""
    samples = {}
    for name, to in types.items():
        value = values[name]
        if not to.is_type(*exp.DataType.NUMERIC_TYPES, *exp.DataType.TEMPORAL_TYPES, "boolean"):
            continue
        tried = to.copy() if sql.staged_as(to) is to else exp.DataType.build("double")
        misfits: exp.Expr = exp.TryCast(this=value.copy(), to=tried).is_(exp.null())
        for kinds, pattern in _MISREAD:
            if to.is_type(*kinds):
                misfits = exp.or_(misfits, exp.RegexpLike(this=value.copy(), expression=exp.convert(pattern)))
        samples[name] = exp.func("any_value", exp.case().when(misfits, value))
    found = _fetch_one(list(samples.values()), rows) if samples else ()
    return next(((name, value) for name, value in zip(samples, found, strict=True) if value is not None), None)


def _line_of(value: str, text: str, delimiter: str, quote: str) -> int:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, quotechar=quote)
    with suppress(csv.Error):
        return next((reader.line_num for row in reader if value.strip() in map(str.strip, row)), 1)
    return 1


def _fetch_one(projections: Sequence[exp.Expr], rows: exp.Select) -> Row:
    with closing(IN_MEMORY.open(Path(), read_only=True)) as scratch:
        return scratch.fetch(sql.select(projections, rows))[0]


def _guess_types(values: dict[str, exp.Expr], rows: exp.Select) -> dict[str, exp.DataType]:
    """Returns each column's type: text, unless all values are flags, or numbers that lose no digit as 00501 would."""
    tests = [
        exp.LogicalAnd(this=exp.RegexpFullMatch(this=exp.Trim(this=value.copy()), expression=exp.convert(pattern)))
        for value in values.values()
        for pattern in _GUESSABLE.values()
    ]
    answers = iter(_fetch_one(tests, rows))
    matches = {name: [kind for kind in _GUESSABLE if next(answers)] for name in values}
    return {name: exp.DataType.build([*kinds, "TEXT"][0]) for name, kinds in matches.items()}
