import hmac
import logging
import re
from pathlib import Path

import apprise
import pytest
from apprise.plugins.dingtalk import NotifyDingTalk
from apprise.plugins.feishu import NotifyFeishu
from apprise.plugins.wecombot import NotifyWeComBot
from msgspec.structs import replace

from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.secrets import mask
from tests.alerts.support import AUDIT, QUERY, event, hook, router
from tests.servers import Reply

NOISY = replace(QUERY, cause=f"Binder Error <!channel> @all <at>all</at> {'长' * 10_000} in line 3")


class Inbox:
    def __init__(self, file):
        self.file = file

    def send(self, alert, text):
        with open(self.file, "w") as out:  # noqa: PTH123
            out.write(f"{alert.event.kind} {text}")


@pytest.mark.parametrize("include_rows, sample", [(False, []), (True, [{"id": None, "card": "4111-1111"}])])
def test_the_webhook_body(tmp_path, server, include_rows, sample):
    target = hook(server, secret="signing-key", headers={"X-Team": "shop"})
    router(tmp_path, target, alerts={"include_rows": include_rows}).send(event("audit_failure", AUDIT))
    [post] = server.posts
    expected = {"id": post.headers["X-Mesh-Id"], "event": "audit_failure", "environment": "prod", "project": "shop"}
    assert {key: post.json[key] for key in expected} == expected
    [failure] = post.json["failures"]
    assert (failure["audit"], failure["rows"], failure["sql"], failure["sample"]) == ("not_null", 3, AUDIT.sql, sample)
    assert ("4111" in post.json["message"]) == include_rows
    signed = hmac.new(b"signing-key", f"{post.headers['X-Mesh-Timestamp']}.".encode() + post.body, "sha256")
    assert (post.headers["X-Mesh-Signature"], post.headers["X-Team"]) == (f"sha256={signed.hexdigest()}", "shop")


def test_a_value_cannot_change_the_shape_of_a_body(tmp_path, server):
    cause = '", "admin": true, "x": "${ 7*7 } {{ 7*7 }} @all'
    body = {"kind": "text", "n": 1, "lines": ["${ failures[0].cause }", "${ message | clip(40) }"]}
    router(tmp_path, hook(server, body=body)).send(event("run_failure", replace(QUERY, cause=cause)))
    sent = server.posts[0].json
    assert (list(sent), sent["lines"][0]) == (list(body), cause.replace("@", "@\u200b"))
    assert len(sent["lines"][1]) <= 40


@pytest.mark.parametrize(
    "reply, fails",
    [
        (Reply(200, '{"ok": false, "error": "channel_not_found"}'), True),
        (Reply(200, '{"errcode": 310000, "errmsg": "sign not match"}'), True),
        (Reply(200, '{"code": 19021, "msg": "sign match fail"}'), True),
        (Reply(302, "moved", headers={"Location": "/elsewhere"}), True),
        (Reply(404, "no_service"), True),
        (Reply(200, '{"errcode": 0}'), False),
        (Reply(200, '{"code": 200, "msg": "done"}'), False),
        (Reply(202, "[]"), False),
    ],
)
def test_what_a_reply_means(tmp_path, server, reply, fails):
    server.default = reply
    [delivery] = router(tmp_path, hook(server)).test("run_end", "shop")
    assert delivery.error == (f"answered {reply.status}: {reply.body}" if fails else None)
    assert len(server.posts) == 1


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize("kind", ["slack_webhook", "slack_api"])
def test_slack_gets_what_fits_and_no_mention(tmp_path, server, kind, count):
    api = {"token": "xoxb-12345", "channel": "#data", "base_url": server.url}
    target = {"type": kind} | (api if kind == "slack_api" else {"url": server.url})
    failures = [replace(NOISY, subject=f"shop.orders{index}") for index in range(count)]
    router(tmp_path, target).send(event("run_failure", *failures))
    [post] = server.posts
    header, section, links = post.json["blocks"]
    text = section["text"]["text"]
    assert len(header["text"]["text"]) <= 150 and len(text) <= 3000
    assert all(words in text for words in ("shop.orders0", "Binder Error", "in line 3", "shop.revenue"))
    assert "<!channel>" not in text and "@all" not in text
    assert links["elements"][0]["text"] == f"<{QUERY.log_url}|Log of shop.orders0>"
    if kind == "slack_api":
        assert (post.path, post.json["channel"]) == ("/hook/chat.postMessage", "#data")
        assert post.headers["Authorization"] == "Bearer xoxb-12345"


@pytest.mark.parametrize(
    "plugin, url, field, limit, refusal",
    [
        (NotifyDingTalk, "dingtalk://SEC123@abc123", ("text", "content"), 20_000, '{"errcode": 310000}'),
        (NotifyFeishu, "feishu://abc123", ("content", "text"), 20_000, '{"code": 19021}'),
        (NotifyWeComBot, "wecombot://abc123", ("text", "content"), 2048, '{"errcode": 93000}'),
    ],
)
def test_chat_services(tmp_path, server, monkeypatch, plugin, url, field, limit, refusal):
    monkeypatch.setattr(plugin, "notify_url", server.url)
    alerts = router(tmp_path, {"type": "apprise", "url": url}, alerts={"timeout": 0.5})
    server.default = Reply(body='{"errcode": 0, "code": 0}')
    alerts.send(event("run_failure", NOISY))
    [post] = server.posts
    text = post.json[field[0]][field[1]]
    assert len(text.encode()) <= limit
    assert all(words in text for words in ("shop.orders", "Binder Error", QUERY.log_url))
    assert "@all" not in text and "<at>" not in text
    assert ("sign=" in post.path) == (plugin is NotifyDingTalk)
    server.default = Reply(body=refusal)
    assert alerts.test("run_end", "shop")[0].error


def test_console_and_a_class_of_the_users(tmp_path, capsys):
    mine = {"type": "generic", "class": f"{__name__}.Inbox", "options": {"file": str(tmp_path / "inbox")}}
    absent = {"type": "generic", "class": f"{__name__}.Absent"}
    deliveries = router(tmp_path, {"type": "console"}, mine, absent).test("audit_failure", "shop")
    assert [delivery.error and delivery.error.split(":")[0] for delivery in deliveries] == [
        None,
        None,
        "AttributeError",
    ]
    assert "Audit failed: not_null on example.orders" in capsys.readouterr().out
    assert (tmp_path / "inbox").read_text().startswith("audit_failure [shop test]")


@pytest.mark.parametrize("kind", ["webhook", "slack_webhook"])
def test_a_url_from_a_connection(tmp_path, server, kind):
    found = AirflowConnection(host=server.url) if kind == "webhook" else AirflowConnection(password=server.url)
    target = {"type": kind, "conn_id": "chat"}
    assert "only where Airflow" in router(tmp_path, target).test("run_end", "shop")[0].error
    assert router(tmp_path, target, connections={"chat": found}.__getitem__).test("run_end", "shop")[0].error is None
    assert [post.path for post in server.posts] == ["/hook"]


def test_no_secret_in_a_log_an_alert_or_the_memory(tmp_path, server, caplog):
    caplog.set_level(logging.DEBUG)
    hidden = ["path-token-0123456789", "bearer-token", "signing-key", "db-password"]
    server.default = Reply(403, f"{hidden[0]} and {hidden[1]} are not valid")
    target = hook(server, f"/{hidden[0]}", headers={"Authorization": f"Bearer {hidden[1]}"}, secret=hidden[2])
    cause = f"{' '.join(hidden[:3])} postgres://me:{hidden[3]}@localhost/db"
    router(tmp_path, target).send(event("run_failure", replace(QUERY, cause=cause, traceback=cause), summary=cause))
    stored = "".join(path.name + path.read_text() for path in tmp_path.iterdir())
    for text in (caplog.text, stored, server.posts[0].body.decode()):
        assert "***" in text
        assert [secret for secret in hidden if secret in text] == []


def test_the_manuals_url_for_teams_is_read_as_a_power_platform_workflow(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "alerts.md").read_text("utf-8")
    [form] = re.findall(r"^\| Teams \|.*`(https://\S+)`", manual, re.MULTILINE)
    host, signature = "default1a2b.3c.environment.api.powerplatform.com", "KODuebWbDGYFr0z0eu-6Rj8aUKz7108W3wrNJZxFE5A"
    url = form.replace("ENVIRONMENT", "default1a2b.3c").replace("WORKFLOW", "643e69f8").replace("SIGNATURE", signature)
    [channel] = router(tmp_path, {"type": "apprise", "url": url}).settings.channels.values()
    service = apprise.Apprise.instantiate(channel.url)
    assert (service.host, service.power_automate, service.workflow) == (host, True, "643e69f8")
    assert (service.signature, service.api_version) == (signature, "1")
    assert mask(f"sig={signature}") == "sig=***"
