"""The tasks of a `MeshDag`. Each translates Airflow's context, and calls `core.api`."""
