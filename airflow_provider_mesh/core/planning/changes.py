"""How two definitions of a model differ. Both are rendered by today's parser, so upgrading it changes nothing."""

import difflib
import re
from enum import StrEnum
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.render.renderer import ProjectFiles, Rendering
from airflow_provider_mesh.core.sql import names, references
from airflow_provider_mesh.core.sql.housekeeping import is_housekeeping_source
from airflow_provider_mesh.core.sql.lexer import lexer_for

_METADATA = (
    *("cron", "cron_tz", "start", "end", "batch_size", "allow_partials", "signals", "forward_only"),
    *("disable_restatement", "on_destructive_change", "on_additive_change", "auto_restatement_cron"),
    *("auto_restatement_intervals", "display_name", "owner", "description", "tags", "grains", "lint"),
)


class Category(StrEnum):
    """How far an edit of a model reaches."""

    NONE = "unchanged"
    METADATA = "metadata"
    NON_BREAKING = "non-breaking"
    FORWARD_ONLY = "forward-only"
    BREAKING = "breaking"


class NormalizedModel:
    """A definition without its layout, comments and case."""

    def __init__(self, model: Model, project_files: ProjectFiles, dialect: str) -> None:
        self.model, self._files, self._dialect = model, project_files, dialect
        self._housekeeping = [
            statement for statement in (*model.before, *model.after) if is_housekeeping_source(statement, model.dialect)
        ]
        before, after = (
            tuple(statement for statement in statements if statement not in self._housekeeping)
            for statements in (model.before, model.after)
        )
        self._rendering = Rendering(replace(model, before=before, after=after), project_files)

    @cached_property
    def query(self) -> exp.Expr | None:
        """The rendered and normalized query, if the model has SQL."""
        return self._normal(self._rendering.query) if self.model.has_sql else None

    @cached_property
    def query_text(self) -> str:
        """The normalized query as text."""
        return self.text(self.query) if self.query else ""

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that decides its rows, besides the query."""
        model, rendering = self._rendering.model, self._rendering
        self.query  # noqa: B018 - rendering it fills the trace
        statements = [self.text(self._normal(tree)) for tree in rendering.before + rendering.statements(model.after)]
        functions = [*rendering.trace.python_macros, *filter(None, [model.function])]
        code = self._files.code(model).normalized_source(functions)
        undecided = " ".join([*rendering.trace.choices, *code, *re.findall(r"@\w+", repr(model.kind))]).lower()
        mentioned = set(re.findall(r"\w+", undecided))
        kind = msgspec.to_builtins(model.kind)
        for option in kind.keys() & {"when_matched", "merge_filter"}:
            kind[option] = lexer_for(model.dialect).normalize(kind[option])
        for option in kind.keys() & {"unique_key", "watched", "partitioned_by"}:
            kind[option] = list(map(lexer_for(model.dialect).normalize, kind[option]))
        return {
            "kind": kind,
            "interval_unit": str(model.unit),
            "lookback": model.lookback,
            "stamp": model.stamp,
            "columns": [(name.lower(), kind) for name, kind in model.columns.items()],
            "partitioned_by": [column.lower() for column in model.partitioned_by],
            "seed": model.files.get(model.seed),
            "statements": statements,
            "branches": list(rendering.trace.choices),
            "python": code,
            "variables": _variables_among(model, mentioned),
        }

    @property
    def reads_environment(self) -> bool:
        """Tells whether its rows may depend on `@this_env`, even in a branch that is not taken at load time."""
        try:
            undecided = str([self.settings["branches"], self.settings["python"], self.settings["kind"]])
        except MeshError:
            return False
        return "this_env" in self._rendering.trace.variables or "this_env" in undecided.lower()

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The properties that can change without a rebuild."""
        model, normalize = self.model, lexer_for(self.model.dialect).normalize
        signals = [signal.name for signal in model.signals]
        housekeeping = [normalize(statement.text) for statement in self._housekeeping]
        mentioned = set(re.findall(r"\w+", " ".join(housekeeping).lower()))
        return {field: msgspec.to_builtins(getattr(model, field)) for field in _METADATA} | {
            "audits": [f"{audit.label} {audit.key[:6]}" for audit in model.audits],
            "on_virtual_update": [normalize(statement.text) for statement in model.on_publish],
            "housekeeping": housekeeping,
            "housekeeping variables": _variables_among(model, mentioned),
            "depends_on": model.parents,
            "signal code": self._files.code(model).normalized_source(signals),
        }

    def text(self, tree: exp.Expr, *, pretty: bool = False) -> str:
        """Writes a tree as SQL, without comments."""
        return tree.sql(self._dialect, comments=False, identify=not pretty, pretty=pretty)

    def _normal(self, tree: exp.Expr) -> exp.Expr:
        for table in references.tables(tree):
            for part, value in names.table(self._rendering.key(table)).args.items():
                table.set(part, value and exp.to_identifier(value.name))
        for identifier in tree.find_all(exp.Identifier):
            # A struct's keys show in its values.
            if not identifier.quoted and not isinstance(identifier.parent, exp.PropertyEQ):
                identifier.set("this", identifier.name.lower())
        for alias in list(tree.find_all(exp.Alias)):
            if isinstance(alias.this, exp.Column) and alias.this.name == alias.alias:
                alias.replace(alias.this)
        return tree


def categorise(old: NormalizedModel, new: NormalizedModel) -> Category:
    """Returns the category of the edit from one definition to another."""
    try:
        same_settings = old.settings == new.settings
        if same_settings and old.query_text == new.query_text:
            return Category.NONE if old.metadata == new.metadata else Category.METADATA
    except MeshError:
        # The stored source no longer renders, so nothing shows that its rows are still right.
        return Category.BREAKING
    return Category.NON_BREAKING if _only_adds_columns(old, new) else Category.BREAKING


def difference(old: NormalizedModel, new: NormalizedModel) -> str:
    """Returns a diff of two definitions' properties and queries."""
    try:
        before, after = _lines(old), _lines(new)
    except MeshError as error:
        return str(error)
    lines = list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]
    return "\n".join(line for line in lines if not line.startswith("@@"))


def _variables_among(model: Model, words: set[str]) -> dict[str, Any]:
    return {name: value for name, value in (model.variables | model.blueprint).items() if name in words}


def _lines(model: NormalizedModel) -> list[str]:
    described = {name: value for name, value in (model.settings | model.metadata).items() if value}
    for long in ("python", "signal code", "branches"):
        if long in described:
            described[long] = f"digest {digest(described[long])[:6]}"
    query = model.text(model.query, pretty=True).splitlines() if model.query else []
    return [f"{name}: {_in_words(value)}" for name, value in described.items()] + query


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_in_words(item)}".removeprefix("name ") for key, item in value.items())
    return f"({', '.join(map(_in_words, value))})" if isinstance(value, list | tuple) else str(value)


def _only_adds_columns(old: NormalizedModel, new: NormalizedModel) -> bool:
    if not isinstance(old.query, exp.Select) or not isinstance(new.query, exp.Select):
        return False
    kept = [old.text(column) for column in old.query.expressions]
    added = [column for column in new.query.expressions if new.text(column) not in kept]
    added_names = {column.output_name.lower() for column in added}
    declared = [column for column in new.settings["columns"] if column[0] not in added_names]
    rest = new.query.copy()
    rest.set("expressions", [column for column in rest.expressions if new.text(column) in kept])
    if not added or new.text(rest) != old.query_text or new.settings | {"columns": declared} != old.settings:
        return False
    appended = new.query.expressions[-len(added) :] == added
    return not _may_change_rows(old.query, added, appended)


def _may_change_rows(old: exp.Select, added: list[exp.Expr], appended: bool) -> bool:
    group, order = old.args.get("group"), old.args.get("order")
    keys = [*(group.expressions if group else ()), *(key.this for key in (order.expressions if order else ()))]
    by_all = (group and group.args.get("all")) or any(key.name.lower() == "all" for key in keys)
    if old.args.get("distinct") or by_all or (not appended and any(key.is_int for key in keys)):
        return True
    mentioned = {column.name.lower() for column in old.find_all(exp.Column) if not column.table}
    for column in added:
        # An unknown function may be an aggregate or return many rows, and a new alias may hide a column.
        if column.is_star or column.find(
            exp.Explode, exp.Unnest, exp.UDTF, exp.Anonymous, exp.Columns, exp.ExplodingGenerateSeries
        ):
            return True
        if not group and _aggregates(column) and not any(map(_aggregates, old.expressions)):
            return True
        if (
            isinstance(column, exp.Alias)
            and column.alias.lower() in mentioned
            and column.unalias().output_name != column.alias
        ):
            return True
    return False


def _aggregates(column: exp.Expr) -> bool:
    return any(
        function.parent_select is column.parent and not function.find_ancestor(exp.Window)
        for function in column.find_all(exp.AggFunc)
    )
