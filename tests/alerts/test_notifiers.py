import json
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.notifications.channels import SmtpNotifier, WebhookNotifier
from tests.servers import Reply


def context(state=None, **more):
    task = SimpleNamespace(task_id="load", state=state, log_url="http://localhost:8080/log")
    return {"dag": DAG("etl"), "run_id": "manual", "ti": task, **more}


@pytest.mark.parametrize(
    "given, kind, words",
    [
        ({"exception": ValueError("{{ range }}")}, "run_failure", "ValueError: {{ range }}"),
        ({"exception": KeyError("zelda")}, "run_failure", "KeyError: [hidden]\nTo see hidden values, open the task's"),
        ({"state": "failed"}, "run_failure", "Log: http://localhost:8080/log"),
        ({"state": "success"}, "run_end", "Task load."),
        ({"state": "running"}, "run_start", "Run started"),
        ({"state": "success", "reason": "timed_out"}, "run_failure", "etl\ntimed_out"),
        ({"state": "failed", "reason": "success"}, "run_end", "[etl prod] Run finished"),
    ],
)
def test_a_notifier_reports_what_happened(server, given, kind, words):
    WebhookNotifier(url=server.url)(context(**given))
    [post] = server.posts
    assert post.json["event"] == kind
    assert words in post.json["message"]


def test_a_notifier_can_send_an_errors_values(server):
    WebhookNotifier(url=server.url, include_rows=True)(context(exception=KeyError("zelda")))
    assert server.posts[0].json["failures"][0]["cause"] == "KeyError: 'zelda'"


def test_mail_through_an_airflow_connection(mailbox, monkeypatch):
    found = {"conn_type": "smtp", "host": "127.0.0.1", "port": mailbox.port, "extra": {"from_email": "a@example.com"}}
    monkeypatch.setenv("AIRFLOW_CONN_MAIL", json.dumps(found))
    SmtpNotifier(conn_id="mail", recipients=["b@example.com"])(context("failed"))
    assert [mail["Subject"] for mail in mailbox.messages] == ["[etl prod] Run failed: load"]


def test_mistakes_are_raised(server):
    with pytest.raises(MeshError, match=r"^unknown setting 'uri' in WebhookNotifier"):
        WebhookNotifier(uri=server.url)
    server.default = Reply(404)
    with pytest.raises(MeshError, match="answered 404"):
        WebhookNotifier(url=server.url)(context("failed"))
