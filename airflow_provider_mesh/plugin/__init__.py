from airflow.plugins_manager import AirflowPlugin


class MeshPlugin(AirflowPlugin):
    name = "mesh"
