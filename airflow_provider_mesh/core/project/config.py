"""A project's settings: its config file, the user's own, and `SQLMESH__` variables, for one gateway."""

import os
import shutil
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from airflow_provider_mesh.core import secrets
from airflow_provider_mesh.core.alerts import settings as alert_settings
from airflow_provider_mesh.core.documents import Section
from airflow_provider_mesh.core.errors import Location, MeshError, did_you_mean
from airflow_provider_mesh.core.project import files
from airflow_provider_mesh.core.project.config_text import ConfigReader, merged, scalar
from airflow_provider_mesh.core.time.moments import read_duration
from airflow_provider_mesh.core.warehouse.connection import Connection, read_connection

_USED = (
    *("gateways", "default_gateway", "default_connection", "project", "model_defaults", "model_naming", "variables"),
    *("before_all", "after_all", "linter", "ignore_patterns", "time_column_format", "plan", "env_vars"),
    *("snapshot_ttl", "environment_ttl", "pinned_environments", "default_target_environment", *alert_settings.KEYS),
)
_WITHOUT_EFFECT = (
    *("default_test_connection", "default_scheduler", "physical_schema_mapping", "physical_schema_override", "run"),
    *("physical_table_naming_convention", "infer_python_dependencies", "log_limit", "cicd_bot", "format", "ui"),
    *(
        "migration",
        "disable_anonymized_analytics",
        "janitor",
        "cache_dir",
        "dbt",
        "feature_flags",
        "include_unmodified",
    ),
)
_ONLY_AS = {
    "environment_suffix_target": "schema",
    "virtual_environment_mode": "full",
    "gateway_managed_virtual_layer": False,
    "environment_catalog_mapping": {},
    "loader": None,
    "loader_kwargs": {},
}
_GATEWAY_KEYS = (
    "connection",
    "state_connection",
    "test_connection",
    "scheduler",
    "state_schema",
    "variables",
    "model_defaults",
)
_OVERRIDE_PREFIX = "SQLMESH__"


@dataclass(frozen=True)
class Config:
    root: Path
    gateway: str
    connection: Connection
    settings: Section
    """With the gateway's variables and model defaults merged in."""
    data_home: Path | None
    environment_variables: frozenset[str]

    @property
    def name(self) -> str:
        """Keys the project's state. A warehouse of the project's own needs none, so its folder may be renamed."""
        file = self.connection.file
        is_own = file and file.is_relative_to(self.data_home or self.root)
        return self.settings["project"].read(str, "") or ("default" if is_own else self.root.name)

    @property
    def title(self) -> str:
        return self.settings["project"].read(str, "") or self.root.name

    @property
    def dialect(self) -> str:
        return self.settings["model_defaults"]["dialect"].read(str, self.connection.dialect).lower()

    @cached_property
    def variables(self) -> dict[str, Any]:
        given = self.settings["variables"].read(dict[str, Any], {})
        return {"gateway": self.gateway} | {name.lower(): value for name, value in given.items()}

    @cached_property
    def secret_variables(self) -> dict[str, Any]:
        def is_secret(value: Any) -> bool:
            if isinstance(value, dict | list):
                return any(map(is_secret, value.values() if isinstance(value, dict) else value))
            return isinstance(value, str) and secrets.mask(value) != value

        return {name: value for name, value in self.variables.items() if is_secret(value)}

    @cached_property
    def alerts(self) -> alert_settings.AlertSettings:
        return alert_settings.read_alerts(self.settings)

    @property
    def ignored(self) -> list[str]:
        return self.settings["ignore_patterns"].read(list[str], [])

    def duration(self, setting: str) -> int | None:
        section = self.settings[setting]
        try:
            return read_duration(section.read(str)) if section.value else None
        except MeshError as error:
            raise section.error(error.message) from None


def load_config(
    root: Path, gateway: str | None = None, *, connection: dict[str, Any] | None = None, data_home: Path | None = None
) -> Config:
    """`connection` replaces the gateway's. `data_home` holds a relative warehouse when the project's folder cannot."""
    root = root.resolve()
    reader = ConfigReader()
    document = read_document(root, reader)
    document.allow_only(*_USED, *_WITHOUT_EFFECT, *_ONLY_AS)
    for key, supported in _ONLY_AS.items():
        if (value := document[key].value) and str(value).lower() != str(supported).lower():
            raise document[key].error("this setting is not supported. Remove it.")
    gateway, chosen = _choose_gateway(document, reader, gateway)
    values = {
        key: reader.filled(document[key], typed=key == "variables").value
        for key in _USED
        if key not in ("gateways", "default_connection")
    }
    for key in ("variables", "model_defaults"):
        own = reader.filled(chosen[key], typed=key == "variables").read(dict[str, Any], {})
        shared = replace(document[key], value=values[key]).read(dict[str, Any], {})
        values[key] = {name.lower(): value for name, value in (shared | own).items()}
    settings = replace(document, value=values)

    def locate(path: str, is_main: bool) -> Path:
        place = root / Path(path).expanduser()
        return _moved(place, data_home / path) if data_home and is_main and place.is_relative_to(root) else place

    given = chosen["connection"] if chosen["connection"].value else document["default_connection"]
    section = Section(connection, Location("the Airflow connection")) if connection else reader.filled(given)
    config = Config(
        root, gateway, read_connection(section, locate), settings, data_home, frozenset(reader.variables_read)
    )
    config.alerts  # noqa: B018 - a wrong target is found now, and its secrets are known before anything is logged
    return config


def read_document(root: Path, reader: ConfigReader) -> Section:
    if not root.is_dir():
        raise MeshError(f"the project's folder {root} does not exist.")
    found = [name for name in files.CONFIG_NAMES if (root / name).is_file()]
    if len(written := [name for name in found if name != "config.py"]) > 1:
        raise MeshError(f"both {written[0]} and {written[1]} exist. Keep one.", Location(written[1]))
    own = _read_file(root, found[0], reader) if found else Section(None, Location(files.CONFIG_NAMES[0]))
    home = Path(os.environ.get("SQLMESH_HOME") or Path.home() / ".sqlmesh")
    personal = [
        _read_file(home, str(home / name), reader) for name in files.CONFIG_NAMES[:2] if (home / name).is_file()
    ]
    return replace(own, value=reduce(merged, [own.value, *(one.value for one in personal), *_overrides(own)], {}))


def _read_file(root: Path, path: str, reader: ConfigReader) -> Section:
    if path.endswith(".py"):
        raise MeshError("a config in Python is not supported. Write it as config.yaml.", Location(path))
    return reader.read(files.read_text(root, path), path)


def _overrides(own: Section) -> list[Any]:
    found = []
    for name, text in sorted(os.environ.items()):
        keys = name.removeprefix(_OVERRIDE_PREFIX).lower().split("__")
        if name.startswith(_OVERRIDE_PREFIX) and keys[0] in _USED:
            if keys[0] == "gateways" and len(keys) > 1:
                keys[1] = next((key for key, _ in own["gateways"].items() if key.lower() == keys[1]), keys[1])
            value = scalar(text) if "variables" in keys else text
            found.append(reduce(lambda inner, key: {key: inner}, reversed(keys), value))
    return found


def _choose_gateway(document: Section, reader: ConfigReader, wanted: str | None) -> tuple[str, Section]:
    section = document["gateways"]
    is_lone = "connection" in section.read(dict[Any, Any], {})
    gateways = ({"": section} if is_lone else {name.lower(): one for name, one in section.items()}) or {"": section}
    default = reader.filled(document["default_gateway"])
    name = (wanted or default.read(str, "") or next(iter(gateways))).lower()
    if name not in gateways:
        raise MeshError(
            f"no gateway is named '{name}'. {did_you_mean(name, gateways)}", (section if wanted else default).at
        )
    gateways[name].allow_only(*_GATEWAY_KEYS)
    return name, gateways[name]


def _moved(shipped: Path, place: Path) -> Path:
    """A warehouse that came with the project is where the one that outlives it begins."""
    if shipped.is_file() and not place.exists():
        place.parent.mkdir(parents=True, exist_ok=True)
        copy = Path(shutil.copyfile(shipped, f"{place}.{os.getpid()}"))
        try:
            place.hardlink_to(copy)
        except FileExistsError:
            pass
        finally:
            copy.unlink()
    return place
