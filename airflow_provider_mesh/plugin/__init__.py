"""Registers the timetable. Airflow imports this in every process, so it stays light."""

from airflow.plugins_manager import AirflowPlugin

from airflow_provider_mesh.timetable import MeshTimetable


class MeshPlugin(AirflowPlugin):
    name = "mesh"
    timetables = [MeshTimetable]  # noqa: RUF012
