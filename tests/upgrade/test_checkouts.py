"""Release 0.1.0 kept the state of a project at a repository's top under the name of its checkout's folder."""

from copy import copy

import pytest

from tests.upgrade.installation import Installation, at

pytestmark = pytest.mark.slow

EARLIER, LATEST, NEXT = "1a" * 20, "0b" * 20, "2c" * 20
HISTORY = "SELECT tier FROM s.history"


def projects_of(shop):
    return [name for (name,) in shop.rows("SELECT DISTINCT project FROM mesh.versions")]


def copy_state(shop, name):
    """Stores the recorded state, which is that of a project named shop, under another name too."""
    for (table,) in shop.rows(
        "SELECT tablename FROM pg_tables WHERE schemaname = 'mesh' AND tablename <> 'state_format'"
    ):
        shop.sql(
            f"INSERT INTO mesh.{table} SELECT '{name}', scope, name, body FROM mesh.{table} WHERE project = 'shop'"
        )


@pytest.fixture
def shop(postgres, tmp_path, monkeypatch):
    """The recorded project, at the top of the bundle `analytics`, without a name in its config."""
    (tmp_path / "analytics/versions").mkdir(parents=True)
    shop = Installation(tmp_path / "analytics/versions" / LATEST, postgres)
    for name, value in shop.player.env.items():
        monkeypatch.setenv(name, value)
    shop.restore("held")
    config = shop.player.folder / "config.yaml"
    config.write_text(config.read_text().replace("project: shop\n", ""))
    shop.sql("UPDATE raw.customers SET tier = 'gold'")
    return shop


@pytest.mark.parametrize("name", ["tracking_repo", LATEST])
def test_the_state_that_was_published_last_goes_on_in_every_later_checkout(shop, name):
    copy_state(shop, name)
    copy_state(shop, EARLIER)
    shop.sql(f"DELETE FROM mesh.environments WHERE project = '{EARLIER}'")
    shop.mesh("info", at(6), mentions=["Project: analytics", "format 1", "Environments: dev, prod"])
    shop.mesh("run --select-model s.history", at(7))

    shop.player.folder = shop.player.folder.rename(shop.player.folder.with_name(NEXT))
    shop.mesh("plan --dry-run", at(7), mentions=["No changes"])
    assert shop.rows(HISTORY) == [("bronze",), ("gold",), ("silver",)]
    assert projects_of(shop) == sorted([name, EARLIER, "shop"])


def test_another_bundle_does_not_take_that_state(shop, tmp_path):
    copy_state(shop, "tracking_repo")
    config = (shop.player.folder / "config.yaml").read_text()
    other = copy(shop.player)
    other.folder = tmp_path / "finance/tracking_repo"
    other.write({"config.yaml": config, "models/a.sql": "MODEL (name finance.a, kind FULL); SELECT 1 AS n"})
    other.run("plan --auto-apply")
    assert projects_of(shop) == ["finance", "shop", "tracking_repo"]
    shop.mesh("plan --dry-run", at(6), mentions=["No changes"])
