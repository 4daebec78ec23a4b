"""Tells, from a rendered query, which rows of each table a batch reads.

`bounds` is the arithmetic, `terms` reads it from SQL, `scopes` resolves names, `conditions` works out what a
query's filters say about its columns, and `reads` carries that down to the tables.
"""

from airflow_provider_mesh.core.planning.time_filters.bounds import sample_batch
from airflow_provider_mesh.core.planning.time_filters.reads import time_reads
from airflow_provider_mesh.core.planning.time_filters.scopes import Relations

__all__ = ["Relations", "sample_batch", "time_reads"]
