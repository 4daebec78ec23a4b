"""The names of environments, and the ways in which a change reaches one."""

import re
from enum import StrEnum

from airflow_provider_mesh.core.common.errors import MeshError

PROD = "prod"


def read_environment(text: str) -> str:
    """Returns an environment's name in lower case, with underscores for other characters than letters and digits."""
    name = re.sub(r"\W", "_", text.strip().lower())
    if not name or len(name.encode()) > 40:
        raise MeshError(f"'{text}' cannot name an environment. Use 1 to 40 letters, digits and underscores.")
    return name


class Policy(StrEnum):
    """How a change is applied."""

    AUTOMATIC = "automatic"
    """By a DAG: what passes is published, and no model is removed."""
    MANUAL = "manual"
    """By a person: all of it is published, or none."""
