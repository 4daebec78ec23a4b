"""Keeps sent and waiting alerts in Airflow Variables."""

from airflow_provider_mesh.variables import Variables


class VariableStore(Variables):
    """The tasks' `AlertStore`: a Variable for each key."""

    def set(self, name: str, value: str, description: str | None = None) -> None:
        super().set(name, value, description or "Remembers alerts. Deleting it may repeat or lose one.")
