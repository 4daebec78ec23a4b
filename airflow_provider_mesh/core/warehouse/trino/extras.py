"""Reads an Airflow connection as Apache's Trino provider spells it."""

import os
from typing import Any

from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.warehouse.connection import decoded

_SPELLINGS = {
    "protocol": "http_scheme",
    "auth": "method",
    "jwt__token": "jwt_token",
    "jwt__file": "jwt_file",
    "certs__client_cert_path": "client_certificate",
    "certs__client_key_path": "client_private_key",
}
_NOT_TEXT = (
    "roles",
    "http_headers",
    "session_properties",
    "client_tags",
    "extra_credential",
    "schema_location_mapping",
)


def read_extras(given: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings of a gateway's `connection`, from the fields and extras of an Airflow connection."""
    settings = {
        _SPELLINGS.get(name, name): decoded(value) if name in _NOT_TEXT else value
        for name, value in given.items()
        # Models name their own schemas. Kerberos is refused as a method, and its options do nothing without that.
        if name != "database" and not name.startswith("kerberos__")
    }
    if settings.get("method") == "certs":
        settings["method"] = "certificate"
    if isinstance(tags := settings.get("client_tags"), str):
        settings["client_tags"] = [tag.strip(" '\"") for tag in tags.strip("[]").split(",")]
    if decoded(settings.pop("impersonate_as_owner", False)) and (owner := os.environ.get("AIRFLOW_CTX_DAG_OWNER")):
        settings["impersonation_user"] = owner
    if (zone := settings.pop("timezone", "UTC")) != "UTC":
        log.warning("The Trino connection's timezone, %s, has no effect: models always run in UTC.", zone)
    return settings
