"""The databases that hold models. Each is one class behind `Warehouse`."""

from airflow_provider_mesh.core.warehouse.base import Warehouse, WarehouseError

__all__ = ["Warehouse", "WarehouseError"]
