"""Finds the notification targets even when the config no longer loads, which is when they are needed."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING

from airflow.sdk import Variable

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.dag.spec import ProjectSpec

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api


def alert_settings(spec: ProjectSpec) -> "api.AlertSettings":
    """Returns the project's alert settings, or the last saved ones if its config does not load."""
    from airflow_provider_mesh.core import api

    reader = api.ConfigReader()
    try:
        return _read(api.read_document(spec.root, reader), reader)
    except MeshError:
        if not (saved := Variable.get(_key(spec), default=None)):
            raise
    return _read(reader.read(saved, "the last good config"), reader)


def save_alert_settings(spec: ProjectSpec) -> None:
    """Saves the targets in a Variable as they are written: an environment variable by its name, not its value."""
    from airflow_provider_mesh.core import api

    reader = api.ConfigReader()
    document = api.read_document(spec.root, reader)
    written = json.dumps({key: document[key].value for key in api.ALERT_KEYS})
    # These escapes are JSON's own, and keep Jinja from reading the text a second time.
    text = reader.with_env_var_calls(
        written.replace("{{", r"{\u007b").replace("{%", r"{\u0025").replace("{#", r"{\u0023")
    )
    if Variable.get(_key(spec), default=None) != text:
        Variable.set(_key(spec), text, description="Where to send alerts if the project's config does not load.")


def _read(document: Section, reader: "api.ConfigReader") -> "api.AlertSettings":
    from airflow_provider_mesh.core import api

    return api.read_alerts(replace(document, value={key: reader.filled(document[key]).value for key in api.ALERT_KEYS}))


def _key(spec: ProjectSpec) -> str:
    # Airflow hides the value of a Variable whose name says that it is secret.
    return f"mesh.{spec.name}.secret_targets"
