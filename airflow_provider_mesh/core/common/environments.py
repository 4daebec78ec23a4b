"""The names of environments."""

import re

from airflow_provider_mesh.core.common.errors import MeshError

PROD = "prod"


def read_environment(text: str) -> str:
    name = re.sub(r"\W", "_", text.strip().lower())
    if not name or len(name.encode()) > 40:
        raise MeshError(f"'{text}' cannot name an environment. Use 1 to 40 letters, digits and underscores.")
    return name
