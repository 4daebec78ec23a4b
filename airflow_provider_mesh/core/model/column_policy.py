"""Applies a model's `on_destructive_change` and `on_additive_change` to a change of its columns."""

from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.warehouse.schema_diff import SchemaDiff


def refusal(diff: SchemaDiff, model: Model, *, allow_destructive: bool, allow_additive: bool) -> str:
    """Returns why the model may not change its columns in this way, or "" if it may."""
    if diff.losses() and model.on_destructive_change == "error" and not allow_destructive:
        return (
            f"{model.name} keeps its table, and this would {' and '.join(diff.losses())}. If that is meant, "
            f"give `mesh plan` or `mesh rollback` the option --allow-destructive-model {model.name}"
        )
    if diff.added and model.on_additive_change == "error" and not allow_additive:
        return (
            f"{model.name} has on_additive_change error, and this would add {', '.join(diff.added)}. "
            f"If that is meant, give `mesh plan` or `mesh rollback` the option --allow-additive-model {model.name}"
        )
    return ""


def warnings(diff: SchemaDiff, model: Model) -> list[str]:
    """Returns a warning for each added or lost column that the model's settings do not simply allow."""
    additions = [f"add column {name}" for name in diff.added] if model.on_additive_change == "warn" else []
    losses = diff.losses() if model.on_destructive_change != "allow" else []
    return [f"{model.name}: this will {step}." for step in additions + losses]


def without_ignored(diff: SchemaDiff, model: Model) -> SchemaDiff:
    """Returns the diff without the changes that the model is set to ignore."""
    ignores_losses = model.on_destructive_change == "ignore"
    added = {} if model.on_additive_change == "ignore" else diff.added
    return SchemaDiff(added, () if ignores_losses else diff.dropped, {} if ignores_losses else diff.retyped)
