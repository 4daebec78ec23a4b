"""Reads an Airflow connection as `MeshHook` does, without Airflow."""

from pathlib import Path

from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.errors import Location
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.warehouse.connection import adapter_for, read_connection


def connection_of(kind, **fields):
    settings = {"type": kind} | adapter_for(kind).from_airflow(AirflowConnection(type=kind, **fields))
    return read_connection(Section(settings, Location("the Airflow connection")), lambda path, _: Path(path).absolute())
