"""SQL as sqlglot trees. The builders are used as `sql.select(...)`."""

from airflow_provider_mesh.core.sql.build import *  # noqa: F403
