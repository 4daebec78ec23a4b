"""What a target hears while a real project fails and is mended."""

import pytest

from tests.alerts.support import heard
from tests.engine.harness import Shop, date


@pytest.fixture
def shop(tmp_path, server):
    shop = Shop.alerting(tmp_path, server)
    shop.daily(
        "a", "CASE WHEN v = 0 THEN error('no luck') ELSE 100 // v END", more="audits (forall(criteria := v > 0))"
    )
    shop.daily("b", source="s.a")
    shop.plan(4)
    return shop


@pytest.mark.parametrize(("value", "event"), [(0, "run_failure"), (-1, "audit_failure")])
def test_one_alert_and_no_recovery_until_the_failed_day_is_loaded(shop, server, value, event):
    shop.sql(f"UPDATE raw.events SET v = {value} WHERE id = 4")
    shop.load(5, ok=False)
    assert server.posts[0].json["failures"][0]["blocked"] == ["s.b"]
    shop.plan(4, f"--restate-model s.a --start {date(1)} --end {date(2)}")
    shop.load(5, ok=False)
    assert heard(server) == [event]
    shop.sql("UPDATE raw.events SET v = 4 WHERE id = 4")
    shop.load(5)
    assert heard(server) == [event, "recovered"]


def test_the_alert_says_where_the_rolled_back_rows_are(shop, server):
    shop.sql("UPDATE raw.events SET v = -1 WHERE id = 4")
    shop.load(5, ok=False)
    assert "`mesh status --show-sample`" in server.posts[0].json["message"]
    shop.run("status", omits=["-100"])
    shop.run("status --show-sample", mentions=["-100"])


def test_a_port_is_not_a_password(shop, server):
    shop.run("notify test", mentions=[server.url.split("/")[2]])
