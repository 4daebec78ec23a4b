"""Finds the notification targets even when the config no longer loads, which is when they are needed."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow_provider_mesh.core.alerts.saved_targets import WITHHELD, as_text, withhold
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.dag.spec import ProjectSpec
from airflow_provider_mesh.variables import TARGETS, Variables

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api


def alert_settings(spec: ProjectSpec) -> "api.AlertSettings":
    """Returns the project's alert settings, or the last saved ones if its config does not load."""
    from airflow_provider_mesh.core import api

    reader = api.ConfigReader()
    try:
        return _read(api.read_document(spec.root, reader), reader)
    except MeshError:
        if not (text := Variables(spec.dag_id, spec.name).get(TARGETS)):
            raise
    saved = json.loads(text)
    in_file = [_as_written(target, reader) for target in api.readable_targets(spec.root, reader)]
    for owner in (saved, *(saved.get("users") or ())):
        owner["notification_targets"] = list(_with_secrets(owner.get("notification_targets") or [], in_file))
    return _read(reader.read(as_text(saved), "the last good config"), reader)


def save_alert_settings(spec: ProjectSpec) -> None:
    """Saves the targets in a Variable, with the names of environment variables, and without any secret."""
    from airflow_provider_mesh.core import api

    reader, variables = api.ConfigReader(), Variables(spec.dag_id, spec.name)
    document = api.read_document(spec.root, reader)
    text = as_text(withhold(_as_written({key: document[key].value for key in api.ALERT_KEYS}, reader)))
    if variables.get(TARGETS) != text:
        variables.set(TARGETS, text, "Where to send alerts if the project's config does not load.")


def _read(document: Section, reader: "api.ConfigReader") -> "api.AlertSettings":
    from airflow_provider_mesh.core import api

    return api.read_alerts(replace(document, value={key: reader.filled(document[key]).value for key in api.ALERT_KEYS}))


def _as_written(value: Any, reader: "api.ConfigReader") -> Any:
    return json.loads(reader.with_env_var_calls(json.dumps(value, default=str)))


def _with_secrets(saved: list[Any], in_file: list[Any]) -> Iterator[Any]:
    """Yields the saved targets. One that lacks a secret is taken from the file, if all its other settings match."""
    for target in saved:
        if WITHHELD not in json.dumps(target):
            yield target
        elif match := next((found for found in in_file if withhold(found) == target), None):
            in_file.remove(match)
            yield match
        else:
            log.warning(
                "A %s target gets no alert, as its secret is in the part of the config that cannot be read. "
                "Give it by env_var() or conn_id to be safe from that.",
                target.get("type"),
            )
