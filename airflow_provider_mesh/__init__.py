"""Turns a folder of SQL models into an audited, alerting Airflow DAG."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow_provider_mesh.version import __version__

__all__ = ["MeshDag", "MeshModelSensor", "MeshTaskGroup", "__version__", "model_asset"]
_MODULES = {"MeshModelSensor": "sensors.model", "model_asset": "dag.assets"}

if TYPE_CHECKING:
    from airflow_provider_mesh.dag.assets import model_asset
    from airflow_provider_mesh.dag_factory import MeshDag, MeshTaskGroup
    from airflow_provider_mesh.sensors.model import MeshModelSensor


def __getattr__(name: str) -> Any:
    # Imported when asked for, so that the command line never loads Airflow.
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'dag_factory')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
