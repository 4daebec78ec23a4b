"""A project's settings: its config file, the user's own, and `SQLMESH__` variables, for one gateway."""

import os
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from airflow_provider_mesh.core.alerts import settings as alert_settings
from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.errors import Location, MeshError, did_you_mean
from airflow_provider_mesh.core.common.time.moments import read_duration
from airflow_provider_mesh.core.common.yaml import Section, read_yaml
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.loaders.checkouts import folder_name
from airflow_provider_mesh.core.loaders.config.from_python import read_python_config
from airflow_provider_mesh.core.loaders.config.from_text import ConfigReader, merged, scalar
from airflow_provider_mesh.core.render.python.environment import project_environment, read_dotenv
from airflow_provider_mesh.core.warehouse.connection import Connection, read_connection

_USED = (
    *("gateways", "default_gateway", "default_connection", "project", "model_defaults", "model_naming", "variables"),
    *("before_all", "after_all", "linter", "ignore_patterns", "time_column_format", "plan"),
    *("snapshot_ttl", "environment_ttl", "pinned_environments", "default_target_environment", *alert_settings.KEYS),
)
_WITHOUT_EFFECT = (
    *("default_test_connection", "default_scheduler", "physical_schema_mapping", "physical_schema_override", "run"),
    *("physical_table_naming_convention", "infer_python_dependencies", "log_limit", "cicd_bot", "format", "ui", "dbt"),
    *("migration", "disable_anonymized_analytics", "janitor", "cache_dir", "feature_flags", "include_unmodified"),
    "env_vars",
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
    """A project's settings, for the chosen gateway."""

    root: Path
    gateway: str
    connection: Connection
    settings: Section
    """With the gateway's variables and model defaults merged in."""
    data_home: Path | None
    environment_variables: frozenset[str]
    state_connection: Connection | None = None
    threads: int | None = None
    """How many models are built at once, if that is set."""
    secret_variables: dict[str, Any] = field(default_factory=dict, repr=False)
    """The variables that hold a secret of this config. They are never stored with a model."""
    is_default_gateway: bool = True

    @property
    def lock_holder(self) -> Connection:
        """Returns the `state_connection` that a warehouse without a lock of its own needs, or raises."""
        if not (self.state_connection and self.state_connection.has_lock):
            raise self.settings.error(
                f"this {self.connection.dialect} connection has no lock to keep two runs apart. "
                "Give the gateway a state_connection, to Postgres or to a DuckDB file."
            )
        return self.state_connection

    def activated(self) -> AbstractContextManager[None]:
        """Changes to the project's folder and sets the variables of its `.env`, inside the block."""
        return project_environment(self.root, read_dotenv(self.root))

    @property
    def name(self) -> str:
        """Returns the key of the project's state. With a warehouse file of its own, that is not the folder's name.

        Such a project shares its state with no other, so its folder may be renamed.
        """
        file = self.connection.file
        is_own = file and file.is_relative_to(self.data_home or self.root)
        return self.settings["project"].read(str, "") or ("default" if is_own else self.title)

    @property
    def title(self) -> str:
        """Returns the project's name as people see it."""
        return self.settings["project"].read(str, "") or folder_name(self.root)

    @property
    def dialect(self) -> str:
        """Returns the models' default dialect."""
        return self.settings["model_defaults"]["dialect"].read(str, self.connection.dialect).lower()

    @cached_property
    def variables(self) -> dict[str, Any]:
        """Returns the macro variables, by lower-case name."""
        given = self.settings["variables"].read(dict[str, Any], {})
        return {"gateway": self.gateway} | {name.lower(): value for name, value in given.items()}

    @cached_property
    def alerts(self) -> alert_settings.AlertSettings:
        """Returns the notification targets and the alert options."""
        return alert_settings.read_alerts(self.settings)

    @property
    def ignored(self) -> list[str]:
        """Returns the patterns of the files that are not loaded."""
        return self.settings["ignore_patterns"].read(list[str], [])

    def duration(self, setting: str) -> int | None:
        """Returns a setting such as `snapshot_ttl` in seconds, or None if it is not set."""
        section = self.settings[setting]
        try:
            return read_duration(section.read(str)) if section.value else None
        except MeshError as error:
            raise section.error(error.message) from None


def load_config(
    root: Path,
    gateway: str | None = None,
    *,
    connection: dict[str, Any] | None = None,
    state_connection: dict[str, Any] | None = None,
    data_home: Path | None = None,
    for_shape: bool = False,
) -> Config:
    """Reads and checks a project's config.

    `connection` and `state_connection` replace the gateway's. `data_home` is where a warehouse file with a relative
    path is kept, in place of the project's folder. `for_shape` is for parsing a DAG, perhaps on a machine that lacks
    the workers' secrets.
    """
    with secrets.collecting():
        config = _read_config(root.resolve(), gateway, (connection, state_connection), data_home, for_shape)
        if not for_shape:
            # A wrong target is found now, and its secrets are known before anything is logged.
            alert_settings.read_alerts(config.settings)
        secret = {name: value for name, value in config.variables.items() if _holds_secret(value)}
    return replace(config, secret_variables=secret)


def _holds_secret(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_secret, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and secrets.collected_in(value)


def _read_config(
    root: Path, gateway: str | None, overrides: Sequence[dict[str, Any] | None], data_home: Path | None, for_shape: bool
) -> Config:
    reader = ConfigReader(unset="unset" if for_shape else None)
    document = read_document(root, reader)
    _refuse_unsupported(document, reader)
    gateway, chosen = _choose_gateway(document, reader, gateway)
    settings = _settings_for(chosen, document, reader)

    def locate(path: str, is_main: bool) -> Path:
        place = root / Path(path).expanduser()
        # Another catalog's file that comes with the project is a source, which each commit may change.
        is_moved = place.is_relative_to(root) and (is_main or not place.exists())
        return _copied_once(place, data_home / path) if data_home and is_moved else place

    def section(own: Section, instead: dict[str, Any] | None) -> Section:
        return Section(instead, Location("the Airflow connection")) if instead else reader.filled(own)

    given = chosen["connection"] if chosen["connection"].value else document["default_connection"]
    given = section(given, overrides[0])
    warehouse, for_state = read_connection(given, locate), None
    if not warehouse.has_lock and (overrides[1] or chosen["state_connection"].value):
        for_state = read_connection(section(chosen["state_connection"], overrides[1]), locate)
    tasks = given["concurrent_tasks"]
    threads = None if for_shape or tasks.value is None else tasks.read(int)
    if threads is not None and threads < 1:
        raise tasks.error("it must be 1 or more.")
    config = Config(root, gateway, warehouse, settings, data_home, frozenset(reader.variables_read), for_state, threads)
    for lifetime in ("snapshot_ttl", "environment_ttl"):
        config.duration(lifetime)
    return replace(config, is_default_gateway=gateway == _default_gateway(document, reader))


def _refuse_unsupported(document: Section, reader: ConfigReader) -> None:
    document.allow_only(*_USED, *_WITHOUT_EFFECT, *_ONLY_AS)
    for key, supported in _ONLY_AS.items():
        if (value := reader.filled(document[key]).value) and str(value).lower() != str(supported).lower():
            raise document[key].error("this setting is not supported. Remove it.")


def _settings_for(gateway: Section, document: Section, reader: ConfigReader) -> Section:
    def combined(key: str) -> dict[str, Any]:
        layers = [reader.filled(section[key], typed=key == "variables") for section in (document, gateway)]
        return {name.lower(): value for layer in layers for name, value in layer.read(dict[str, Any], {}).items()}

    per_gateway = {key: combined(key) for key in ("variables", "model_defaults")}
    shared = [key for key in _USED if key not in ("gateways", "default_connection", *per_gateway)]
    return replace(document, value={key: reader.filled(document[key]).value for key in shared} | per_gateway)


def read_document(root: Path, reader: ConfigReader) -> Section:
    """Returns the project's config file, the user's own and the `SQLMESH__` variables, merged in that order."""
    if not root.is_dir():
        raise MeshError(f"the project's folder {root} does not exist.")
    reader.own_variables.update(read_dotenv(root))
    personal = _read_personal(reader)
    own = _read_own(root, reader)
    return replace(own, value=reduce(merged, [own.value, personal.value, *_overrides(own, reader)], {}))


def _read_own(root: Path, reader: ConfigReader) -> Section:
    found = [name for name in files.CONFIG_NAMES if (root / name).is_file()]
    if len(found) > 1:
        raise MeshError(f"both {found[0]} and {found[1]} exist. Keep one.", Location(found[1]))
    if not found:
        return Section(None, Location(files.CONFIG_NAMES[0]))
    if found[0].endswith(".py"):
        return read_python_config(root, found[0], reader)
    return reader.read(files.read_text(root, found[0]), found[0])


def _read_personal(reader: ConfigReader) -> Section:
    """Reads the user's own config, whose `env_vars` then apply to the project's."""
    home = Path(reader.variable("SQLMESH_HOME") or Path.home() / ".sqlmesh")
    for path in (home / name for name in files.CONFIG_NAMES if not name.endswith(".py")):
        if path.is_file():
            document = reader.read(files.read_text(home, str(path)), str(path))
            given = reader.filled(document["env_vars"])
            reader.own_variables.update({name: str(setting.value) for name, setting in given.items()})
            return document
    return Section(None, Location(str(home)))


def _overrides(own: Section, reader: ConfigReader) -> list[Any]:
    found = []
    for name in sorted(name for name in {*os.environ, *reader.own_variables} if name.startswith(_OVERRIDE_PREFIX)):
        keys = name.removeprefix(_OVERRIDE_PREFIX).lower().split("__")
        if keys[0] in (*_USED, *_ONLY_AS):
            if keys[0] == "gateways" and len(keys) > 1:
                keys[1] = next((key for key, _ in own["gateways"].items() if key.lower() == keys[1]), keys[1])
            value = _override_value(keys, reader.variable(name) or "", name)
            found.append(reduce(lambda inner, key: {key: inner}, reversed(keys), value))
    return found


def _override_value(keys: list[str], text: str, name: str) -> Any:
    if secrets.is_secret_setting(keys[-1]):
        return text
    if text[:1] + text[-1:] in ("[]", "{}"):
        return read_yaml(text, name).value
    return scalar(text) if "variables" in keys else text


def _choose_gateway(document: Section, reader: ConfigReader, wanted: str | None) -> tuple[str, Section]:
    gateways, name = _gateways(document), (wanted or _default_gateway(document, reader)).lower()
    if name not in gateways:
        at = document["gateways" if wanted else "default_gateway"].at
        raise MeshError(f"no gateway is named '{name}'. {did_you_mean(name, gateways)}", at)
    gateways[name].allow_only(*_GATEWAY_KEYS)
    return name, gateways[name]


def _gateways(document: Section) -> dict[str, Section]:
    section = document["gateways"]
    is_lone = "connection" in section.read(dict[Any, Any], {})
    return ({} if is_lone else {name.lower(): gateway for name, gateway in section.items()}) or {"": section}


def _default_gateway(document: Section, reader: ConfigReader) -> str:
    return (reader.filled(document["default_gateway"]).read(str, "") or next(iter(_gateways(document)))).lower()


def _copied_once(shipped: Path, place: Path) -> Path:
    """Returns `place`, after copying the warehouse file that came with the project there if there is none yet."""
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
