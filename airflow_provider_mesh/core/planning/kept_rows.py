"""Whether a model's new definition can tell which of the rows in its kept table a batch replaces."""

import re
from collections.abc import Iterable

from airflow_provider_mesh.core.common.time.spans import instant
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.sql.lexer import lexer_for
from airflow_provider_mesh.core.state.records import TableState


def misfit(old: Model, new: Model, stored_columns: Iterable[str], table: TableState) -> str:
    """What sets the stored rows apart from those that the new definition writes. Empty if nothing does."""
    if old.kind.time and new.kind.time:
        before, after = (f"{time.name} ('{time.format}')" for time in (old.kind.time, new.kind.time))
        return "" if before == after else f"its time column changes from {before} to {after}"
    old_key, new_key = _identity(old), _identity(new)
    # Rows that differ by a key also differ by a longer one, if they have its columns.
    is_longer = old_key and old_key < new_key and new_key - old_key <= set(map(str.lower, stored_columns))
    if old_key != new_key and not is_longer:
        what = "key" if new.kind.unique_by else "partitioning"
        return f"its {what} changes from ({', '.join(old.kind.identity)}) to ({', '.join(new.kind.identity)})"
    if new.windowed and old.unit != new.unit and table.loaded and new.unit.floor(table.end) != table.end:
        return f"it is loaded up to {instant(table.end):%Y-%m-%d %H:%M}, in the middle of one of its new intervals"
    return ""


def _identity(model: Model) -> set[str]:
    parts = map(lexer_for(model.dialect).normalize, model.kind.identity)
    return {re.sub(r"""["`]""", "", part).lower() for part in parts}
