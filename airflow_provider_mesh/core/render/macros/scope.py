"""What a macro can see while one model is rendered."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core.common.time.spans import Span, instant
from airflow_provider_mesh.core.sql.lexer import unquote
from airflow_provider_mesh.core.warehouse.base import Warehouse


class Sql(str):
    """Text that is already SQL. Any other string is a value, and is quoted when it is written."""


@dataclass
class Trace:
    """What a rendering has used, so that a change to any of it can be detected."""

    variables: set[str] = field(default_factory=set)
    python_macros: set[str] = field(default_factory=set)
    described: set[str] = field(default_factory=set)
    """Tables whose columns were asked for."""
    located: set[str] = field(default_factory=set)
    """Tables whose physical names were asked for."""
    choices: list[str] = field(default_factory=list)
    """Source that may render differently at another time or stage."""
    skipped_a_statement: bool = False
    """A macro asked to run one, but the query was only being checked."""
    sent: list[exp.Expr | str] = field(default_factory=list)
    """The SQL that Python has sent to the warehouse, or returned as a model's rows."""
    kept: dict[str, exp.Query] = field(default_factory=dict)
    """Queries that would not survive being written in the model's dialect, by their placeholders' names."""


@dataclass
class Scope:
    """The variables, macros and tables that one model's macros can use."""

    dialect: str
    variables: dict[str, Any]
    """By lower-case name."""
    blueprint: Mapping[str, Any] = field(default_factory=dict)
    jinja_macros: Mapping[str, str] = field(default_factory=dict)
    python_macro: Callable[[str], Callable[..., Any] | None] = lambda _name: None
    describe: Callable[[str], dict[str, exp.DataType] | None] = lambda _table: None
    """A table's columns, or None while the project loads."""
    locate: Callable[[str], str] = lambda table: table
    """The physical table behind a model's name."""
    warehouse: Warehouse | None = None
    waiting: Callable[[], AbstractContextManager[None]] = nullcontext
    """Entered while a macro waits for the warehouse."""
    only_checks: bool = False
    """Nothing is being built, so a macro must not change the warehouse."""
    trace: Trace = field(default_factory=Trace)

    def get(self, name: str, default: Any = None) -> Any:
        """Returns a variable's value, and records in the trace that it was read."""
        self.trace.variables.add(name.lower())
        return self.variables.get(name.lower(), default)

    def placeholder_for(self, query: exp.Query) -> exp.Table:
        """Returns a table name that the renderer replaces with the query, which so never passes through text."""
        self.trace.kept[name := f"_kept_{len(self.trace.kept)}"] = query
        return exp.table_(name)

    def columns(self, table: str) -> dict[str, exp.DataType] | None:
        """Returns a table's columns if they are known, and records in the trace that they were asked for."""
        self.trace.described.add(table)
        return self.describe(table)

    def as_sql(self, value: Any) -> str:
        """Returns a value as SQL: a string is quoted, unless it is `Sql`."""
        if isinstance(value, Sql):
            return value
        return exp.convert(tuple(value) if isinstance(value, list) else value).sql(self.dialect)

    def as_text(self, value: Any) -> str:
        """Returns a value as bare text, to stand inside a name or a string."""
        if isinstance(value, exp.Literal | exp.Identifier):
            return value.name
        return unquote(self.as_sql(value)) if isinstance(value, Sql | exp.Expr) else str(value)


def mentioned_names(text: str) -> set[str]:
    """Returns the variables and macros that a piece of SQL names.

    >>> sorted(mentioned_names("@f(a, @b, t_@{c}, @VAR('d'))"))
    ['b', 'c', 'd', 'f']
    """
    return set(re.findall(r"""@(?:var\(\s*['"]?|\{)?(\w+)""", text.lower()))


def time_variables(span: Span | None, now: int) -> dict[str, Any]:
    """Returns `@execution_*`, and for a span `@start_*` and `@end_*`. The end is inclusive."""
    moments = {"execution": instant(now), "latest": instant(now)}
    if span:
        moments |= {"start": instant(span.start), "end": instant(span.end) - timedelta(microseconds=1)}
    return {f"{name}_{suffix}": value for name, at in moments.items() for suffix, value in _time_formats(at).items()}


def _time_formats(at: datetime) -> dict[str, str | date | float]:
    millis = (at - instant(0)) // timedelta(milliseconds=1)
    naive = at.replace(tzinfo=None)
    return {
        "ds": at.date().isoformat(),
        "date": at.date(),
        "ts": naive.isoformat(" "),
        "dtntz": naive,
        "tstz": at.isoformat(" "),
        "dt": at,
        "epoch": millis / 1000,
        "millis": millis,
        "hour": at.hour,
    }
