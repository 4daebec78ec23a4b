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
from airflow_provider_mesh.core.warehouse.base import WarehouseError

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
    """Returns the diagnostic for an error in a model's query. `models` are what a misspelt table may have meant."""
    unrecognised = Diagnostic(rules.INVALID_MODEL, model.name, error.at or model.at, error.message)
    return _recognise(error, model, models) or unrecognised


def explained(error: Exception, model: Model, models: Iterable[str] = ()) -> Exception:
    """Returns the error with its code, line and hint, if it is about the model's SQL. Any other is unchanged."""
    found = _recognise(error, model, models) if isinstance(error, MeshError) else None
    if not found:
        return error
    coded = found.as_error()
    coded.__cause__ = error
    return coded


def _recognise(error: MeshError, model: Model, models: Iterable[str]) -> Diagnostic | None:
    if not error.diagnosis or error.at not in (None, model.at) or not model.has_sql:
        return None
    rule, name, message = rules.BY_NAME[error.diagnosis.rule], error.diagnosis.name, error.message
    at = place_of(model, name, str(error.__cause__), as_output=rule is rules.DUPLICATE_COLUMN)
    if isinstance(error, WarehouseError):
        message = re.sub(r"^\w+ Error: ", "", message.partition("\n")[0]).rstrip("!.") + "."
    hint = f"{_suggestion(rule, name, error.message, model, models)} {_HINTS.get(rule, '')}".strip()
    return Diagnostic(rule, model.name, model.at if rule is rules.MISSING_OUTPUT else at, message, hint)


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
