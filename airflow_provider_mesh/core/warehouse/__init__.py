"""The databases that hold models. Each is one class behind `Warehouse`."""

from airflow_provider_mesh.core.warehouse.base import Busy, Warehouse, WarehouseError

__all__ = ["Busy", "Warehouse", "WarehouseError"]
