"""Declares the tables that a project reads but does not build, with the columns that the warehouse reports."""

from dataclasses import dataclass, field
from typing import Any

import yaml

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import Location, MeshError
from airflow_provider_mesh.core.common.yaml import read_yaml
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.base import Warehouse, WarehouseError


@dataclass
class Declarations:
    """The new content of `external_models.yaml`, with the tables that could and could not be read."""

    path: str
    entries: list[dict[str, Any]]
    described: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)


def declare_sources(project: Project, warehouse: Warehouse) -> Declarations:
    """Reads each source's columns from the warehouse. What else the file says of it, such as its audits, is kept."""
    config = project.config
    path = next((name for name in files.EXTERNAL_NAMES if (config.root / name).is_file()), "")
    entries = [entry.value for entry in read_yaml(files.read_text(config.root, path), path)] if path else []
    found = Declarations(path or files.EXTERNAL_NAMES[0], entries)
    declared = {
        names.with_schema(names.read_key(entry["name"], config.dialect, config.connection.catalog)): entry
        for entry in entries
        if entry.get("gateway", config.gateway).lower() == config.gateway
    }
    read = {parent for model in project.models.values() for parent in model.parents}
    for name in sorted({names.with_schema(parent) for parent in read} - project.models.keys() | declared.keys()):
        try:
            columns = warehouse.columns(names.table(name))
        except WarehouseError as error:
            found.unreadable[name] = error.message.splitlines()[0]
            continue
        if name not in declared:
            declared[name] = {"name": names.table(name).sql(config.dialect)}
            entries.append(declared[name])
        dialect = declared[name].get("dialect", config.dialect)
        declared[name]["columns"] = {
            column: sql.data_type(kind, warehouse.dialect).sql(dialect) for column, kind in columns.items()
        }
        found.described.append(name)
    return found


def write_declarations(project: Project, found: Declarations) -> None:
    """Writes the declarations into the project's folder."""
    text = yaml.safe_dump(found.entries, sort_keys=False, allow_unicode=True)
    try:
        (project.config.root / found.path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise MeshError(f"cannot write the file: {error.strerror}.", Location(found.path)) from None
