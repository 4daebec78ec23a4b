"""A kind from another package. The engine knows it by its entry point and its traits alone."""

from typing import ClassVar

import pytest

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.model.kinds import registry
from airflow_provider_mesh.core.model.kinds.base import Kind
from airflow_provider_mesh.core.model.kinds.time_column import TimeColumn
from airflow_provider_mesh.core.warehouse.writes import ReplaceWhere
from tests.engine.harness import IN_BATCH, date
from tests.warehouse.limited import MODES, duckdb_with


class DistinctDays(Kind, frozen=True, kw_only=True, tag="DISTINCT_DAYS"):
    """By time, without repeated rows and without values above a ceiling."""

    incremental: ClassVar[bool] = True

    on: str
    ceiling: int = 1000

    @property
    def time(self):
        return TimeColumn(self.on)

    def write(self, load):
        inside = self.touches(load)
        rows = sql.everything(load.rows).where(inside, sql.column("v") <= self.ceiling).distinct()
        return ReplaceWhere(rows, [*load.columns], inside)


@pytest.fixture
def installed(tmp_path_factory, monkeypatch):
    package = tmp_path_factory.mktemp("site") / "distinct_days-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: distinct-days\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(
        f"[airflow_provider_mesh.kinds]\nDISTINCT_DAYS = {__name__}:DistinctDays\n"
    )
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setattr(registry, "KINDS", dict(registry.KINDS))
    return package


def model(shop, options="on day, lookback 1, ceiling 50"):
    twice = f"SELECT day, v FROM raw.events, range(2) WHERE {IN_BATCH}"
    shop.model("a", twice, f"DISTINCT_DAYS ({options})", "audits (accepted_range(column := v, min_v := 0))")


@pytest.mark.parametrize("transactions", MODES)
def test_it_gets_lookback_readers_audits_and_the_guard_for_expired_sources(shop, installed, transactions):
    with duckdb_with(transactions):
        model(shop)
        shop.daily("b", source="(SELECT 0 AS id, * FROM s.a)")
        shop.plan(4)
        del registry.KINDS["DISTINCT_DAYS"]
        shop.sql("UPDATE raw.events SET v = v * 10 WHERE id = 3; INSERT INTO raw.events VALUES (99, '2024-01-04', 51)")
        shop.load(5)
        assert shop.values("s.a") == shop.values("s.b") == [1, 2, 4, 30]

        shop.sql("UPDATE raw.events SET v = -1 WHERE id = 5")
        shop.load(6, ok=False, mentions=["accepted_range"])
        shop.sql("UPDATE raw.events SET v = 5 WHERE id = 5; DELETE FROM raw.events WHERE id = 1")
        shop.load(6)
        shop.plan(6, f"--restate-model s.a --start {date(1)} --end {date(1)}", ok=False, mentions=["may have expired"])
        assert shop.values("s.a") == [1, 2, 4, 5, 30]


@pytest.mark.parametrize(
    "options, says",
    [
        ("ceiling 5", "'on' is missing"),
        ("on day, celing 5", "Did you mean 'ceiling'?"),
        ("on day, ceiling x", "whole number"),
    ],
)
def test_its_options_are_checked(shop, installed, options, says):
    model(shop, options)
    shop.plan(4, ok=False, mentions=["models/a.sql:1", says])


def test_state_with_a_kind_that_is_not_installed_says_so(shop, installed):
    model(shop)
    shop.plan(4)
    (installed / "entry_points.txt").unlink()
    del registry.KINDS["DISTINCT_DAYS"]
    shop.load(5, ok=False, mentions=["DISTINCT_DAYS. Install the package"])
