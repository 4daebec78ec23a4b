"""Reads a seed's CSV through DuckDB's reader."""

import csv
import io
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.errors import Location, MeshError, did_you_mean, located
from airflow_provider_mesh.core.kinds import Seed
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.outputs import folded
from airflow_provider_mesh.core.rendering import Library
from airflow_provider_mesh.core.warehouse import Warehouse, WarehouseError
from airflow_provider_mesh.core.warehouse.connection import IN_MEMORY

# What pandas, and so SQLMesh, reads as NULL. A column that is declared as text keeps these as they are.
_NULL_WORDS = ("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", "NaN", "nan", "-NaN", "-nan")
_GUESSABLE = {
    "BIGINT": r"[-+]?(0|[1-9][0-9]{0,17})",
    "DOUBLE": r"[-+]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "BOOLEAN": "(?i)true|false",
}


def seed_columns(model: Model, library: Library, warehouse: Warehouse) -> sql.Columns:
    with seed_query(model, library) as query:
        return {column.alias: column.this.to.sql(warehouse.dialect) for column in query.expressions}


@contextmanager
def seed_query(model: Model, library: Library) -> Iterator[exp.Select]:
    """A DuckDB query for the seed's rows, valid while this lasts."""
    kind = model.kind
    assert isinstance(kind, Seed)
    text = library.read_file(model.files[model.seed]).decode()
    with tempfile.TemporaryDirectory() as folder, located(Location(model.seed)):
        file = Path(folder, "seed.csv")
        file.write_text(text, encoding="utf-8")
        header, delimiter, skipped = _read_header(text, kind)
        fields = [sql.column(f"c{position}") for position in range(len(header))]
        options = {
            "delim": delimiter,
            "quote": kind.quote,
            "escape": kind.escape,
            "skip": skipped,
            "header": True,
            "auto_detect": False,
        }
        settings = [exp.column(name).eq(exp.convert(value)) for name, value in options.items()]
        as_text = exp.Struct(
            expressions=[exp.PropertyEQ(this=field.this.copy(), expression=exp.convert("TEXT")) for field in fields]
        )
        reader = exp.ReadCSV(this=exp.convert(str(file)), expressions=[*settings, exp.column("columns").eq(as_text)])
        is_blank = exp.and_(*(field.is_(exp.null()) for field in fields))
        rows = exp.select("*").from_(exp.Table(this=reader)).where(exp.not_(is_blank))
        named = {
            folded(name, model.dialect, quoted=False): one for name, one in zip(header, fields, strict=True) if name
        }
        try:
            yield _typed(model, kind, named, rows)
        except WarehouseError as error:
            line = re.search(r"CSV Error on Line: (\d+)", error.message)
            cause = error.message.split("Possible ")[0].split("\n  file = ")[0].strip()
            raise MeshError(cause, Location(model.seed, int(line[1]) if line else 1)) from None


def _read_header(text: str, kind: Seed) -> tuple[list[str], str, int]:
    """The columns' names, the delimiter, and how many lines stand above the header."""
    lead = re.match(r"(?:(?:sep=(.)|[ \t,;]*)\n)*", text)
    assert lead is not None
    top = text[lead.end() : lead.end() + 100_000]

    def names(delimiter: str) -> list[str]:
        return [
            name.strip() for name in next(csv.reader(io.StringIO(top), delimiter=delimiter, quotechar=kind.quote), [])
        ]

    if len(kind.delimiter) > 1 or len(kind.quote) != 1:
        raise MeshError("a seed's delimiter and quotechar are one character each.")
    delimiter = kind.delimiter or lead[1] or max(",;\t|", key=lambda one: len(names(one)))
    header = names(delimiter)
    lower = [name.lower() for name in header if name]
    if not lower:
        raise MeshError("the seed is empty. Its first line names the columns.")
    if twice := next((name for name in lower if lower.count(name) > 1), None):
        raise MeshError(f"two columns are named '{twice}'. Rename one.")
    return header, delimiter, lead[0].count("\n")


def _typed(model: Model, kind: Seed, fields: dict[str, exp.Column], rows: exp.Select) -> exp.Select:
    by_name = {name.lower(): field for name, field in fields.items()}
    null_words = [*kind.null_words, *(_NULL_WORDS if kind.default_null_words else ())]

    def value(name: str, to: exp.DataType | None) -> exp.Expr:
        if name.lower() not in by_name:
            raise MeshError(f"the declared column '{name}' is not in the header. {did_you_mean(name, fields)}")
        field: exp.Expr = (
            exp.Trim(this=by_name[name.lower()].copy(), position="LEADING") if kind.trim else by_name[name.lower()]
        )
        words = kind.null_words if to and to.is_type(*exp.DataType.TEXT_TYPES) else null_words
        return exp.case().when(field.isin(*words), exp.null()).else_(field) if words else field.copy()

    declared = {name: sql.data_type(text, model.dialect) for name, text in model.columns.items()}
    values = {name: value(name, declared.get(name)) for name in declared or fields}
    types = declared or _guess_types(values, rows)
    return sql.select([sql.cast(values[name], to).as_(name, quoted=True) for name, to in types.items()], rows)


def _guess_types(values: dict[str, exp.Expr], rows: exp.Select) -> dict[str, exp.DataType]:
    """A number or a flag only if every value is one and none would lose a digit, as 00501 would."""
    tests = [
        exp.LogicalAnd(this=exp.RegexpFullMatch(this=exp.Trim(this=value.copy()), expression=exp.convert(pattern)))
        for value in values.values()
        for pattern in _GUESSABLE.values()
    ]
    with closing(IN_MEMORY.open(Path())) as scratch:
        answers = iter(scratch.fetch(sql.select(tests, rows))[0])
    matches = {name: [kind for kind in _GUESSABLE if next(answers)] for name in values}
    return {name: exp.DataType.build([*kinds, "TEXT"][0]) for name, kinds in matches.items()}
