"""The classes with which `config.py` and Python models state their settings. Each turns into what YAML would give."""

from collections.abc import Mapping
from enum import Enum, StrEnum
from pathlib import PurePath
from typing import Any, ClassVar, Self

from airflow_provider_mesh.core.common.errors import MeshError


class Settings:
    """Holds a SQLMesh class's arguments unchecked, so that a mistake is reported just as it would be in YAML."""

    implied: ClassVar[dict[str, str]] = {}

    def __init__(self, **values: Any) -> None:
        vars(self).update(self.implied | {name.rstrip("_"): value for name, value in values.items()})

    def __init_subclass__(cls) -> None:
        if cls.__module__ != __name__:
            raise MeshError(f"{cls.__name__} extends a class of SQLMesh, which is not supported here.")

    @classmethod
    def model_validate(cls, values: Mapping[str, Any]) -> Self:
        """Builds the settings from a mapping, as pydantic's method does."""
        return cls(**values)

    def model_copy(self, *, update: Mapping[str, Any] = {}, deep: bool = False) -> Self:
        """Returns a copy with some values changed, as pydantic's method does."""
        return type(self)(**{**vars(self), **update})

    parse_obj, copy = model_validate, model_copy


class Config(Settings):
    """The shim for SQLMesh's `Config`, which a `config.py` builds."""

    def __init__(self, **values: Any) -> None:
        super().__init__(**{"gateways": {}, "variables": {}, "notification_targets": [], "users": []} | values)


class CategorizerConfig(Settings):
    """The shim for SQLMesh's `CategorizerConfig`, which is accepted and has no effect."""

    @classmethod
    def all_full(cls) -> Self:
        """Returns empty settings."""
        return cls()

    all_semi = all_off = all_full


def as_document(value: Any) -> Any:
    """Returns settings as the plain dicts, lists and scalars that YAML would give."""
    if isinstance(value, Settings):
        return {name: as_document(item) for name, item in vars(value).items() if item is not None}
    if isinstance(value, Mapping):
        return {as_document(name): as_document(item) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [as_document(item) for item in (value if isinstance(value, list | tuple) else sorted(value, key=str))]
    if isinstance(value, Enum):
        return value.value
    return str(value) if isinstance(value, PurePath) else value


def _time_column(column: Any, format: str | None = None) -> list[Any]:
    return [column, format] if format else [column]


_PLAIN = (
    *("GatewayConfig", "ModelDefaultsConfig", "LinterConfig", "PlanConfig", "RunConfig", "FormatConfig", "UIConfig"),
    *("JanitorConfig", "MigrationConfig", "NameInferenceConfig", "BuiltInSchedulerConfig", "GithubCICDBotConfig"),
    *("ConnectionConfig", "DuckDBAttachOptions", "CsvSettings", "User"),
)
_WAREHOUSES = (
    *("DuckDB", "MotherDuck", "Postgres", "Trino", "Athena", "AzureSQL", "BigQuery", "Clickhouse", "Databricks"),
    *("Fabric", "GCPPostgres", "MSSQL", "MySQL", "Redshift", "RisingWave", "Snowflake", "Spark"),
)
_TARGETS = {
    "BasicSMTP": "smtp",
    "SlackWebhook": "slack_webhook",
    "SlackApi": "slack_api",
    "Console": "console",
    "Generic": "generic",
}
_KINDS = {
    "Full": "FULL",
    "View": "VIEW",
    "Seed": "SEED",
    "Embedded": "EMBEDDED",
    "External": "EXTERNAL",
    "Managed": "MANAGED",
    "IncrementalByTimeRange": "INCREMENTAL_BY_TIME_RANGE",
    "IncrementalByUniqueKey": "INCREMENTAL_BY_UNIQUE_KEY",
    "IncrementalByPartition": "INCREMENTAL_BY_PARTITION",
    "IncrementalUnmanaged": "INCREMENTAL_UNMANAGED",
    "SCDType2ByTime": "SCD_TYPE_2_BY_TIME",
    "SCDType2ByColumn": "SCD_TYPE_2_BY_COLUMN",
}
_IMPLIED = {
    **{name: {} for name in _PLAIN},
    **{f"{name}ConnectionConfig": {"type": name.lower()} for name in _WAREHOUSES},
    **{f"{name}NotificationTarget": {"type": kind} for name, kind in _TARGETS.items()},
    **{f"{name}Kind": {"name": kind} for name, kind in _KINDS.items()},
}
_CHOICES = {
    "AutoCategorizationMode": "FULL SEMI OFF",
    "EnvironmentSuffixTarget": "SCHEMA TABLE CATALOG",
    "VirtualEnvironmentMode": "FULL DEV_ONLY",
    "TableNamingConvention": "SCHEMA_AND_TABLE TABLE_ONLY HASH_MD5",
    "OnDestructiveChange": "ERROR WARN ALLOW IGNORE",
    "OnAdditiveChange": "ERROR WARN ALLOW IGNORE",
    "IntervalUnit": "YEAR MONTH DAY HOUR HALF_HOUR QUARTER_HOUR FIVE_MINUTE",
    "MergeMethod": "MERGE SQUASH REBASE",
    "UserRole": "REQUIRED_APPROVER",
    "NotificationEvent": "APPLY_START APPLY_END APPLY_FAILURE RUN_START RUN_END RUN_FAILURE AUDIT_FAILURE "
    "MIGRATION_START MIGRATION_END MIGRATION_FAILURE",
}

CLASSES: dict[str, Any] = {
    "Config": Config,
    "CategorizerConfig": CategorizerConfig,
    "TimeColumn": _time_column,
    **{name: type(name, (Settings,), {"implied": implied}) for name, implied in _IMPLIED.items()},
    **{name: StrEnum(name, members) for name, members in _CHOICES.items()},
}
