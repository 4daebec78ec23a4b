"""A model is known by one key: its name in lower case, without the default catalog."""

import re
from collections.abc import Iterable
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import Location, MeshError

DEFAULT_SCHEMA = "main"
_LONGEST = 63
_PART = re.compile(r'"((?:[^"]|"")*)"|([^."]+)')


def join(*parts: str) -> str:
    """Returns the key for the parts of a name.

    >>> join("", "Sales", "net total")
    'sales."net total"'
    """
    lower = [part.lower() for part in parts if part]
    return ".".join(part if re.fullmatch(r"\w+", part) else '"' + part.replace('"', '""') + '"' for part in lower)


@lru_cache(maxsize=16384)
def split(key: str) -> tuple[str, str, str]:
    """Returns a key's catalog, schema and name. The first two may be empty."""
    parts = ["", "", "", *(bare or quoted.replace('""', '"') for quoted, bare in _PART.findall(key))]
    return parts[-3], parts[-2], parts[-1]


def key_of(table: exp.Table, default_catalog: str) -> str:
    """Returns the key of a parsed table name."""
    catalog = "" if table.catalog.lower() == default_catalog.lower() else table.catalog
    return join(catalog, table.db, table.name)


def read_key(text: str, dialect: str, default_catalog: str, at: Location | None = None) -> str:
    """Returns the key of a table name as a user wrote it."""
    try:
        table = exp.to_table(text, dialect=dialect)
    except (SqlglotError, ValueError):
        table = None
    if not table or not isinstance(table.this, exp.Identifier) or not table.name:
        raise MeshError(f"{text} is not a table's name. Write schema.name, with double quotes around odd parts.", at)
    return key_of(table, default_catalog)


def with_schema(key: str) -> str:
    """Returns the key with the default schema, if it has none."""
    catalog, schema, name = split(key)
    return join(catalog, schema or DEFAULT_SCHEMA, name)


def table(key: str) -> exp.Table:
    """Returns the key as a quoted sqlglot table."""
    catalog, schema, name = split(key)
    return exp.table_(name, schema or None, catalog or None, quoted=True)


@lru_cache(maxsize=16384)
def quoted_name(key: str, dialect: str) -> str:
    """Returns the key as quoted SQL."""
    return table(key).sql(dialect)


def physical(key: str, version: str) -> str:
    """Returns the key of the table that holds one version of a model."""
    catalog, schema, name = split(key)
    return join(catalog, _fit("mesh__" + schema, ""), _fit(name, f"__{version}"))


def published(key: str, environment: str) -> str:
    """Returns the key of the view through which an environment shows a model."""
    catalog, schema, name = split(key)
    return key if environment == PROD else join(catalog, _fit(schema, f"__{environment}"), name)


def moved_aside(key: str) -> str:
    """Returns the key to which an existing table is renamed when a model takes over its name."""
    catalog, schema, name = split(key)
    return join(catalog, schema, _fit(name, "__before_mesh"))


def checkpoint(key: str) -> str:
    """Returns the key of the copy that is kept of a table while a batch is published without a transaction."""
    catalog, schema, name = split(key)
    return join(catalog, schema, _fit(name, "__checkpoint"))


def receipt(key: str) -> str:
    """Returns the key of the table that proves a commit to a table outside the state's catalog."""
    catalog, schema, name = split(key)
    return join(catalog, schema, _fit(name, "__receipt"))


def one_per_schema(keys: Iterable[str]) -> Iterable[str]:
    """Returns one of the keys for each schema among them."""
    return {split(key)[:2]: key for key in keys}.values()


def _fit(name: str, suffix: str) -> str:
    """Adds the suffix, and shortens the name with a hash if the two would pass Postgres's limit."""
    room = _LONGEST - len(suffix.encode())
    if len(name.encode()) > room:
        name = f"{name.encode()[: room - 7].decode(errors='ignore')}_{digest(name)[:6]}"
    return name + suffix
