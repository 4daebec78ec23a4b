"""Fills in a webhook's custom `body`. That is done before it becomes JSON, so no value can change its shape."""

from typing import Any

from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from airflow_provider_mesh.core.alerts.channels.base import SettingError
from airflow_provider_mesh.core.alerts.text import clip, defuse

# `{{ }}` belongs to the config file, which is rendered long before there is an alert.
_JINJA = ImmutableSandboxedEnvironment(variable_start_string="${", variable_end_string="}", undefined=StrictUndefined)
_JINJA.filters["clip"] = lambda text, limit: clip(defuse(str(text)), limit)
_JINJA.finalize = lambda value: "" if value is None else defuse(str(value))


def fill(body: Any, fields: dict[str, Any]) -> Any:
    """Returns the body with each `${...}` in its strings replaced."""
    if isinstance(body, dict):
        return {key: fill(value, fields) for key, value in body.items()}
    if isinstance(body, list):
        return [fill(value, fields) for value in body]
    return _JINJA.from_string(body).render(fields) if isinstance(body, str) else body


def check_template(body: Any, fields: dict[str, Any]) -> None:
    """Raises `SettingError` if the body cannot be filled in from these fields."""
    try:
        fill(body, fields)
    except Exception as error:  # An expression can raise anything.
        raise SettingError("body", f"cannot be filled in: {error}. The fields are: {', '.join(fields)}.") from None
