import pytest

from airflow_provider_mesh.core.state import migrations
from airflow_provider_mesh.core.state.migrations import MIGRATIONS, Migration
from tests.engine.harness import date
from tests.engine.stored_state import FOLDER, write_project

NEWEST = len(MIGRATIONS)


@pytest.fixture
def events(monkeypatch):
    sent = []
    monkeypatch.setattr(
        "airflow_provider_mesh.cli.command_run.CommandRun.send", lambda _, *new: sent.extend(e.kind for e in new)
    )
    return sent


def store(shop, number=NEWEST):
    write_project(shop)
    shop.sql((FOLDER / f"format_{number}.sql").read_text())


def adding(table):
    return Migration(lambda warehouse: warehouse.execute(f"CREATE TABLE mesh.{table} (n INT)"))


@pytest.mark.parametrize("number", range(2, NEWEST + 1))
def test_a_stored_state_of_each_format_goes_on_where_it_stopped(shop, number):
    store(shop, number)
    tables = shop.tables()
    shop.sql("UPDATE raw.events SET v = 0 WHERE id IN (1, 3)")
    shop.run("migrate")
    shop.run(f"status --execution-time {date(4)}", mentions=["held: s.a [2024-01-03]"])
    run = shop.dag(4)
    assert (run.changes, run.causes, shop.tables()) == ((), "", tables)
    shop.run("plan --dry-run", mentions=["No changes"])
    assert (shop.values("s.a"), shop.values("s.total"), shop.values("s.history")) == ([0, 1, 2], [3], [1])


@pytest.mark.parametrize("command", ["migrate", "janitor"])
def test_the_first_use_migrates_in_order(shop, events, monkeypatch, command):
    store(shop)
    later = [adding("one"), Migration(lambda warehouse: warehouse.execute("INSERT INTO mesh.one VALUES (7)"))]
    monkeypatch.setattr(migrations, "MIGRATIONS", MIGRATIONS + later)
    shop.run("plan --dry-run", ok=False, mentions=["mesh migrate"])
    for _ in range(2):
        shop.run(command)
    assert (events, shop.values("mesh.one", "n")) == (["migration_start", "migration_end"], [7])


def test_a_failed_migration_is_undone_and_those_before_it_stay(shop, events, monkeypatch):
    def failing(warehouse):
        adding("two").add_tables(warehouse)
        adding("one").add_tables(warehouse)

    store(shop)
    monkeypatch.setattr(migrations, "MIGRATIONS", [*MIGRATIONS, adding("one"), Migration(failing)])
    shop.run("migrate", ok=False, mentions=["already exists"])
    assert events == ["migration_start", "migration_failure"]
    assert {"one", "two"} & set(shop.tables("mesh")) == {"one"}
    assert shop.values("mesh.state_format", "MAX(format)") == [NEWEST + 1]


@pytest.mark.parametrize("command", ["migrate", "plan --auto-apply", "run", "janitor", "status"])
def test_state_from_a_newer_release_is_refused_untouched(shop, command):
    store(shop)
    shop.sql(f"INSERT INTO mesh.state_format VALUES ({NEWEST + 1})")
    before = (shop.folder / "warehouse.duckdb").read_bytes()
    shop.run(command, ok=False, mentions=["Upgrade airflow-provider-mesh"])
    assert (shop.folder / "warehouse.duckdb").read_bytes() == before
