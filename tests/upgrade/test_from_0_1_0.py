"""What release 0.1.0 left behind goes on working. record.py says what that is."""

import signal
from unittest import mock

import pytest

from tests.faults.project import start
from tests.upgrade import killing
from tests.upgrade.installation import at

MIGRATED = {"admin": [("migration_end",)]}
RECOVERED = {"oncall": [("recovered", "s.orders")]}
MEND = "UPDATE raw.orders SET v = 5 WHERE id = 5"
WHOLE = (None, None, 1)


def relations(shop, *schemas):
    """The rows of each table and view, as text."""
    listed = ", ".join(map(repr, schemas))
    names = shop.rows(
        f"SELECT table_schema || '.' || table_name FROM information_schema.tables WHERE table_schema IN ({listed})"
    )
    rows = shop.rows(" UNION ALL ".join(f"SELECT '{name}', whole::TEXT FROM {name} AS whole" for (name,) in names))
    return {name: [row for owner, row in rows if owner == name] for (name,) in names}


def contents(shop):
    return relations(shop, "mesh__s", "s", "s__dev")


def values(shop, relation):
    return [value for (value,) in shop.player.rows(f"SELECT v FROM {relation} ORDER BY v")]


def is_migrated(shop):
    return shop.rows("SELECT MAX(format) FROM mesh.state_format") != [(1,)]


def spoil_sources(shop, last_day=5):
    """From here on, computing a loaded day again gives other rows."""
    shop.sql(f"UPDATE raw.orders SET v = -v WHERE id <= 4; UPDATE raw.visits SET v = -v WHERE id <= {last_day}")


def events(run):
    """The run's asset events by model, as (first day, day after the last, rows)."""
    found = {}
    for uri, extra in run.assets:
        model = uri.removeprefix("mesh://shop/prod/")
        assert model not in found
        days = (extra[bound] and int(extra[bound][8:10]) for bound in ("start", "end"))
        found[model] = (*days, extra["rows"])
    return found


def failed(run):
    return [task_id for task_id, state in run.states.items() if state == "failed"]


def page(shop):
    """What the Models page shows of each model. The API server would read the Variables from Airflow's database."""
    from airflow_provider_mesh.plugin import page

    with mock.patch.object(
        page, "stored_variables", lambda key: [shop.variables[key]] if key in shop.variables else []
    ):
        found = page.find("shop", None)
        return {one["name"]: found.model(one["name"]) for one in found.models()["models"]}


def assert_stays_held(shop, before, alerts):
    run = shop.start(at(6, 1)).execute()
    assert (failed(run), events(run), shop.alerts()) == (["s.orders-audits", "report"], {}, alerts), run.log
    assert contents(shop) == before


def assert_recovers(shop, run):
    """The 4th, which 0.1.0 had loaded and not announced, is part of the event."""
    assert run.ok, run.log
    assert (events(run), shop.alerts()) == ({"s.orders": (4, 6, 2), "s.order_total": WHOLE}, RECOVERED)
    assert (values(shop, "s.orders"), values(shop, "s.order_total")) == ([1, 2, 3, 4, 5], [15])


def test_the_dag_rebuilds_nothing_loses_nothing_and_tells_nothing_twice(shop):
    shop.restore("held")
    before = contents(shop)
    spoil_sources(shop)
    assert_stays_held(shop, before, MIGRATED)

    shop.sql(MEND)
    assert_recovers(shop, shop.start(at(6, 2)).execute())

    shop.sql("UPDATE raw.customers SET tier = 'gold'")
    run = shop.start(at(7)).execute()
    assert (run.ok, shop.alerts()) == (True, {}), run.log
    assert events(run) == {
        **dict.fromkeys(("s.orders", "s.visits", "s.journal"), (6, 7, 1)),
        **dict.fromkeys(("s.order_total", "s.visit_total"), WHOLE),
        "s.history": (None, None, 2),  # One row closed, and one opened.
        "s.visit_view": (6, 7, None),
    }
    for model in ("s.orders", "s.visits", "s.visit_view", "s.journal"):
        assert values(shop, model) == [1, 2, 3, 4, 5, 6]
    assert shop.rows("SELECT tier, valid_from::DATE, valid_to::DATE FROM s.history") == [
        ("bronze", "1970-01-01", "2024-01-04"),
        ("gold", "2024-01-07", None),
        ("silver", "2024-01-04", "2024-01-07"),
    ]
    assert contents(shop).keys() == before.keys()


def test_the_command_line_rebuilds_nothing_and_remembers_its_alert(shop):
    shop.restore("held")
    before = contents(shop)
    spoil_sources(shop)
    shop.mesh("run", at(6, 1), ok=False, mentions=["accepted_range"])
    shop.mesh("plan --dry-run", at(6, 1), mentions=["No changes"])
    assert (contents(shop), shop.alerts()) == (before, MIGRATED)

    shop.sql(MEND)
    shop.mesh("run", at(6, 2))
    assert (values(shop, "s.order_total"), shop.alerts()) == ([15], RECOVERED)


def test_dev_goes_on_and_is_promoted_with_the_table_that_it_had(shop):
    shop.restore("held")
    tables = relations(shop, "mesh__s").keys()
    spoil_sources(shop, last_day=3)
    shop.sql(MEND)
    shop.mesh("run", at(6, 1))
    shop.mesh("run dev", at(6, 1))
    assert (values(shop, "s__dev.visits"), values(shop, "s__dev.visit_total")) == ([10, 20, 30, 40, 50], [150])
    assert values(shop, "s.visits") == [1, 2, 3, 4, 5]

    file = shop.player.folder / "models/visits.sql"
    file.write_text(file.read_text().replace("day, v FROM", "day, v * 10 AS v FROM"))
    shop.mesh("plan --auto-apply", at(6, 2))
    assert (values(shop, "s.visits"), values(shop, "s.visit_total")) == ([10, 20, 30, 40, 50], [150])
    assert relations(shop, "mesh__s").keys() == tables


def test_a_command_that_only_looks_leaves_the_state_as_it_is(shop):
    shop.restore("held")
    before = relations(shop, "mesh")
    shop.mesh("status", at(6, 1), mentions=["held: s.orders [2024-01-05]"])
    shop.mesh("plan --dry-run", at(6, 1), mentions=["No changes"])
    assert (relations(shop, "mesh"), shop.alerts()) == (before, {})


def test_the_held_batch_can_be_accepted_and_readers_follow_a_restatement(shop):
    shop.restore("held")
    shop.mesh("accept s.orders", at(6, 1))
    assert values(shop, "s.order_total") == [510]
    spoil_sources(shop)
    restated = "--restate-model s.orders --restate-model s.visits --start 2024-01-01 --end 2024-01-01"
    shop.mesh(f"plan --auto-apply {restated}", at(6, 2))
    assert (values(shop, "s.order_total"), values(shop, "s.visit_total")) == ([508], [13])


def test_the_page_shows_what_it_showed_before_any_run_has_written_it_again(shop):
    shop.restore("held")
    shown = page(shop)
    assert {name: one["result"] for name, one in shown.items()} == {
        **dict.fromkeys(("s.visits", "s.visit_view", "s.visit_total", "s.journal", "s.history"), "passed"),
        "s.orders": "held",
        "s.order_total": "blocked",
    }
    assert shown["s.orders"]["timeline"]["held"] == [(at(5), at(6))]
    assert [(audit["name"], audit["state"]) for audit in shown["s.orders"]["audits"]] == [("accepted_range", "failed")]


def test_the_red_sensor_of_an_old_run_can_be_cleared_and_the_page_follows(shop):
    run = shop.restore("held")
    spoil_sources(shop)
    shop.sql(MEND)
    shop.mesh("migrate", at(6, 1))
    assert shop.alerts() == MIGRATED
    assert_recovers(shop, run.clear("s.orders-audits", now=at(6, 1)).execute())
    shown = page(shop)
    assert [one["result"] for one in shown.values()] == ["passed"] * 7
    assert (shown["s.visits"]["last"]["at"], shown["s.visits"]["last"]["rows"]) == (at(6), 2)


def test_a_partly_built_run_is_finished_and_a_cleared_task_recomputes_its_share(shop):
    run = shop.restore("running")
    history = shop.rows("SELECT * FROM s.history")
    spoil_sources(shop, last_day=6)
    run.execute(now=at(7, 1))
    assert (failed(run), shop.alerts()) == (["s.orders-audits", "report"], {}), run.log
    assert events(run) == {
        **dict.fromkeys(("s.visits", "s.journal"), (6, 7, 1)),
        "s.visit_view": (6, 7, None),
        "s.visit_total": WHOLE,
        "s.history": (None, None, 0),
    }
    assert (values(shop, "s.visits"), values(shop, "s.visit_total")) == ([1, 2, 3, 4, 5, 6], [6])

    run.assets.clear()
    run.clear("s.visits", now=at(7, 2)).execute()
    assert (failed(run), shop.alerts()) == (["s.orders-audits", "report"], {}), run.log
    spans = {model: event[:2] for model, event in events(run).items()}
    assert spans == {"s.visits": (6, 7), "s.visit_view": (6, 7), "s.visit_total": (None, None)}
    assert (values(shop, "s.visits"), values(shop, "s.visit_total")) == ([-6, 1, 2, 3, 4, 5], [5])
    assert (values(shop, "s.journal"), shop.rows("SELECT * FROM s.history")) == ([1, 2, 3, 4, 5, 6], history)


def test_a_partly_built_run_still_publishes_its_change_if_a_task_is_cleared_first(shop):
    run = shop.restore("running")
    spoil_sources(shop, last_day=6)
    run.clear("s.visits", now=at(7, 1)).execute()
    assert (failed(run), shop.alerts()) == (["s.orders-audits", "report"], {}), run.log
    assert (values(shop, "s.visits"), values(shop, "s.visit_total")) == ([-6, 1, 2, 3, 4, 5], [5])


@pytest.mark.slow
@pytest.mark.parametrize("point", ["after write 1", "after write 7", "before commit", "after commit"])
def test_a_killed_migration_rebuilds_nothing_loses_nothing_and_tells_nothing_twice(shop, point):
    shop.restore("held")
    before = contents(shop)
    spoil_sources(shop)
    process = start(shop.player, killing.migrate, point)
    process.join()
    assert process.exitcode == -signal.SIGKILL

    is_committed = point == "after commit"
    assert is_migrated(shop) == is_committed
    assert_stays_held(shop, before, {} if is_committed else MIGRATED)
    assert is_migrated(shop)
    shop.sql(MEND)
    assert_recovers(shop, shop.start(at(6, 2)).execute())
