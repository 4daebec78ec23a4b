"""What a connection's settings do to DuckDB, and which settings each warehouse refuses."""

import fcntl
import logging
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from airflow_provider_mesh.core.checks.unit.sandbox import Sandbox
from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.core.warehouse.base import WarehouseError
from airflow_provider_mesh.core.warehouse.duckdb.warehouse import attach_statement
from tests.conformance.player import Player
from tests.project.support import write
from tests.warehouse.connections import connection_of

# Every test that names an extension has this, so that nothing is downloaded.
OFFLINE = "autoinstall_known_extensions: false"
TRINO = {"host": "127.0.0.1", "login": "mesh"}


def from_config(folder, connection):
    return load_config(write(folder, {"config.yaml": f"default_connection: {connection}"})).connection


@pytest.mark.parametrize(
    "extra, setting, value",
    [
        ({"memory_limit": "300MiB"}, "memory_limit", "300.0 MiB"),
        ({"threads": "3"}, "threads", 3),
        ({"threads": 3, "settings": '{"threads": 5}'}, "threads", 5),
        ({"temp_directory": "/scratch/spill"}, "temp_directory", "/scratch/spill"),
        ({"autoinstall_extensions": "false"}, "autoinstall_known_extensions", False),
        ({"autoload_extensions": False}, "autoload_known_extensions", False),
        ({"allow_community_extensions": True}, "allow_community_extensions", True),
        ({"allow_community_extensions": False}, "allow_community_extensions", False),
        ({"settings": {"custom_user_agent": "nightly"}}, "custom_user_agent", "nightly"),
    ],
)
def test_duckdb_takes_the_extras_of_apaches_provider(tmp_path, extra, setting, value):
    connection = connection_of("duckdb", host=str(tmp_path / "shop.duckdb"), extra=extra)
    with closing(connection.open(tmp_path)) as warehouse, warehouse.another() as other:
        assert other.fetch("SELECT current_database(), current_setting(?)", [setting]) == [("shop", value)]


def test_a_read_only_duckdb_connection_reads_and_does_not_write(tmp_path):
    Player(tmp_path).sql("CREATE TABLE t AS SELECT 1")
    connection = connection_of("duckdb", host=str(tmp_path / "warehouse.duckdb"), extra={"read_only": "true"})
    with closing(connection.open(tmp_path)) as warehouse:
        assert warehouse.fetch("FROM t") == [(1,)]
        with pytest.raises(WarehouseError, match="read-only"):
            warehouse.execute("DELETE FROM t")


def test_an_unknown_duckdb_extra_is_named_in_the_log(caplog):
    with caplog.at_level(logging.WARNING):
        connection_of("duckdb", host="shop.duckdb", extra={"memory_limt": "1GB", "placeholder": "?"})
    assert caplog.messages == [
        "The DuckDB connection's extra 'memory_limt' has no effect. Did you mean 'memory_limit'?"
    ]


@pytest.mark.parametrize("database", ["data/shop.duckdb", ":memory:"])
def test_duckdb_spills_elsewhere_than_the_working_directory(tmp_path, monkeypatch, database):
    monkeypatch.chdir(write(tmp_path, {".tmp": "A file, as root could write to a read-only folder."}))
    small = "{memory_limit: 40MB, threads: 1}"
    connection = from_config(tmp_path, f"{{database: '{database}', connector_config: {small}}}")
    with closing(connection.open(tmp_path)) as warehouse:
        warehouse.execute("CREATE TEMP TABLE large AS SELECT md5(range::TEXT) AS text FROM range(1_500_000)")
        assert warehouse.fetch("SELECT COUNT(*) > 0 FROM duckdb_temporary_files()") == [(True,)]
        with warehouse.another(for_users_code=True) as other:
            assert other.fetch("SELECT 1") == [(1,)]
    assert list(tmp_path.glob("data/*.tmp")) == []


def test_extensions_are_looked_for_in_the_extension_directory(tmp_path):
    settings = f"{{extension_directory: {tmp_path}/shelf, {OFFLINE}}}"
    connection = from_config(tmp_path, f"{{extensions: [inet], connector_config: {settings}}}")
    for opening in (lambda: connection.open(tmp_path), lambda: Sandbox(load_config(tmp_path))):
        with pytest.raises(WarehouseError, match=f'{tmp_path}/shelf/.*inet.duckdb_extension" not found'):
            opening()


@pytest.mark.parametrize(
    "catalog",
    [
        "{type: ducklake, path: lake.db}",
        "'ducklake:lake.db'",
        "{type: ducklake, path: 'sqlite:lake.db'}",
        "{type: sqlite, path: lake.db}",
    ],
)
def test_any_catalog_in_a_local_file_is_opened_in_turn(tmp_path, catalog):
    settings = f"{{extension_directory: {tmp_path}/shelf, {OFFLINE}}}"
    connection = from_config(tmp_path, f"{{catalogs: {{lake: {catalog}}}, connector_config: {settings}}}")
    assert connection.has_lock
    with ThreadPoolExecutor() as pool, (tmp_path / "lake.db.lock").open("a") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        opening = pool.submit(connection.open, tmp_path)
        assert not wait([opening], timeout=0.3).done
    # With its turn it goes on to attach the catalog, for which there is no extension here.
    with pytest.raises(WarehouseError, match=r"(?i)extension"):
        opening.result()


def test_motherduck_gets_no_alias_and_its_token_is_not_shown(tmp_path):
    connection = from_config(tmp_path, "{database: 'md:shop?motherduck_token=ey.J0eXAi'}")
    assert (connection.catalog, connection.main.address, secrets.mask("ey.J0eXAi")) == ("shop", "md:shop", "***")
    assert attach_statement("shop", "md:shop", {}) == "ATTACH IF NOT EXISTS 'md:shop'"
    with pytest.raises(MeshError, match=r"config.yaml:1: .*takes no alias. Name the catalog shop, not other"):
        from_config(tmp_path, "{catalogs: {other: 'md:shop'}}")

    connection = connection_of("duckdb", schema="shop", password="token-of-ann")
    assert (connection.main.path, connection.has_lock) == ("md:shop", False)
    assert connection.connector_config == {"motherduck_token": "token-of-ann"}


@pytest.mark.parametrize(
    "kind, fields, extra, error",
    [
        ("duckdb", {}, {}, "it names no file"),
        ("duckdb", {"password": "token-of-ann"}, {}, "name one MotherDuck database"),
        ("duckdb", {"host": "a.duckdb"}, {"settings": "threads=1"}, "its settings must be a mapping"),
        ("postgres", {"schema": "shop"}, {"redshift": "true"}, "Redshift is not a supported warehouse"),
        ("postgres", {"schema": "shop"}, {"keepalive": 1}, "Did you mean 'keepalives'"),
        ("trino", TRINO, {"auth": "kerberos", "kerberos__service_name": "trino"}, "'kerberos' is not supported"),
        ("trino", TRINO | {"password": "costs-5-€"}, {}, "only in Latin-1"),
        ("trino", TRINO, {"auth": "certs"}, "needs a client_certificate"),
        ("trino", TRINO, {"auth": "jwt", "jwt__file": "a", "jwt__token": "b"}, "both a token and a file"),
        ("trino", TRINO, {"extra_credential": '["key"]'}, "extra_credential.0: expected `array`"),
        ("trino", TRINO, {"schema_location_mapping": {".*": "s3://lake"}}, "Put @{schema_name} in the location"),
        ("trino", TRINO, {"schema_location_mapping": {"*": "s3://@{schema_name}"}}, "not a regular expression"),
    ],
)
def test_an_extra_that_cannot_be_honoured_is_refused(kind, fields, extra, error):
    with pytest.raises(MeshError) as raised:
        connection_of(kind, **fields, extra=extra | ({"catalog": "lake"} if kind == "trino" else {}))
    assert error in str(raised.value)


def test_the_secrets_among_the_extras_are_masked():
    connection_of("postgres", schema="shop", extra={"sslpassword": "of-the-key"})
    connection_of("trino", **TRINO, extra={"catalog": "lake", "extra_credential": '[["gcs", "of-the-bucket"]]'})
    assert secrets.mask("of-the-key of-the-bucket") == "*** ***"
