"""Turns the refusal of a warehouse into a diagnostic. The warehouse decides what is valid; this only explains."""

import difflib
import re
from collections.abc import Iterable

from airflow_provider_mesh.core.checks import rules
from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.places import place_of
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse import WarehouseError

_NAME = r"""(?P<name>"[^"]+"|'[^']+'|[^\s(]+)"""
_ALREADY_CODED = re.compile(r"\berror TS\d{4} ")
# In the words of DuckDB, then Postgres, then Trino.
_WAREHOUSE_PHRASES = {
    rules.UNKNOWN_COLUMN: (
        rf"Referenced (?:column|table) {_NAME} (?:was )?not found",
        rf'"(?P<qualifier>[^"]+)" does not have a column named {_NAME}',
        rf"Column {_NAME} (?:in \w+ list not found|referenced that exists)",
        rf"Could not find key {_NAME}",
        rf"[Cc]olumn {_NAME} (?:does not exist|cannot be resolved)",
        rf"missing FROM-clause entry for table {_NAME}",
    ),
    rules.AMBIGUOUS_COLUMN: (
        rf"Ambiguous reference to (?:column name|table) {_NAME}",
        rf"(?:column reference|Column) {_NAME} is ambiguous",
    ),
    rules.UNKNOWN_TABLE: (
        rf"(?:Table with name|relation|Table|Schema|Catalog) {_NAME} does not exist",
        rf"No files found that match the pattern {_NAME}",
    ),
    rules.UNKNOWN_FUNCTION: (
        rf"(?:Function with name|Type with name|function|type) {_NAME}(?:\(.*\))? does not exist",
        rf"Function {_NAME} not registered",
    ),
    rules.UNGROUPED_COLUMN: (rf"{_NAME} must (?:appear in the GROUP BY|be an aggregate expression)",),
    rules.TYPE_MISMATCH: (
        r"""No function matches the given name and argument types '"?(?P<name>[^("]+)""",
        r"Cannot (?:compare|mix) values of type|Could not choose a best candidate|Unimplemented type for cast",
        r"operator does not exist|cannot be matched|cannot cast type",
        r"Cannot apply operator|Unexpected parameters",
    ),
    rules.FAILED_CAST: (
        r"Conversion Error: .* from source column (?P<name>.+)",
        r"Conversion Error|invalid input syntax for|Cannot cast",
    ),
    rules.INVALID_MODEL: (r"^(?:Binder|Parser|Catalog) Error",),
}
_OWN_PHRASES = {
    rules.DUPLICATE_COLUMN: (rf"two columns are named {_NAME}",),
    rules.MISSING_OUTPUT: (rf"{_NAME} is not (?:in the result|among the query's columns)",),
    rules.UPSTREAM_TYPE_CHANGED: (rf"its source have changed.* turn column {_NAME} from",),
    rules.UPSTREAM_COLUMN_DROPPED: (r"its source have changed.* drop column",),
}
_HINTS = {
    rules.UNKNOWN_COLUMN: "If it was dropped or renamed upstream, restore it there or edit this query.",
    rules.AMBIGUOUS_COLUMN: "Put the name of its table in front of it.",
    rules.UNKNOWN_TABLE: "Create it in the warehouse, add a model that makes it, or correct the name.",
    rules.UNKNOWN_FUNCTION: "Check its spelling and its arguments, and that its extension is loaded.",
    rules.UNGROUPED_COLUMN: "Group by it, or aggregate it.",
    rules.TYPE_MISMATCH: "Cast one of the values. If this used to run, a column has changed its type upstream.",
    rules.FAILED_CAST: "Correct the value upstream, or use TRY_CAST to get NULL in its place.",
    rules.INVALID_MODEL: "The warehouse refuses this SQL. Edit the query.",
}


def diagnose(error: MeshError, model: Model, models: Iterable[str] = ()) -> Diagnostic:
    """`models` are the names that a misspelt table may have meant."""
    unrecognised = Diagnostic(rules.INVALID_MODEL, model.name, error.at or model.at, error.message)
    return _recognise(error, model, models) or unrecognised


def explained(error: Exception, model: Model, models: Iterable[str] = ()) -> Exception:
    """The error with its code, line and hint, if it is about the model's SQL. Any other is left as it is."""
    found = _recognise(error, model, models) if isinstance(error, MeshError) else None
    if not found:
        return error
    coded = found.as_error()
    coded.__cause__ = error
    return coded


def _recognise(error: MeshError, model: Model, models: Iterable[str]) -> Diagnostic | None:
    headline = error.message.partition("\n")[0]
    if error.at not in (None, model.at) or not model.has_sql or _ALREADY_CODED.search(headline):
        return None
    is_warehouses = isinstance(error, WarehouseError)
    for rule, phrases in (_WAREHOUSE_PHRASES if is_warehouses else _OWN_PHRASES).items():
        if found := next(filter(None, (re.search(phrase, headline) for phrase in phrases)), None):
            name = ".".join(filter(None, map(found.groupdict().get, ("qualifier", "name")))).replace('"', "").strip("'")
            at = place_of(model, name, str(error.__cause__), as_output=rule is rules.DUPLICATE_COLUMN)
            message = re.sub(r"^\w+ Error: ", "", headline).rstrip("!.") + "." if is_warehouses else error.message
            hint = f"{_suggestion(rule, name, error.message, model, models)} {_HINTS.get(rule, '')}".strip()
            return Diagnostic(rule, model.name, model.at if rule is rules.MISSING_OUTPUT else at, message, hint)
    return None


def _suggestion(rule: rules.Rule, name: str, message: str, model: Model, models: Iterable[str]) -> str:
    choices = re.findall(r'"([^"]+)"', message.partition("\n")[2])
    bare = name.rpartition(".")[2].lower()
    if rule is rules.UNKNOWN_TABLE:
        by_last_part = {names.split(key)[2]: key for key in (*choices, *models) if key != model.name}
    elif rule in (rules.UNKNOWN_COLUMN, rules.UNKNOWN_FUNCTION):
        by_last_part = {choice.rpartition(".")[2].lower(): choice for choice in choices}
    else:
        return ""
    close = difflib.get_close_matches(bare, by_last_part, n=1, cutoff=0.7)
    return f"Did you mean '{by_last_part[close[0]]}'?" if close else ""
