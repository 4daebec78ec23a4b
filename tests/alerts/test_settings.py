import subprocess
import sys
from datetime import timedelta

import pytest

from airflow_provider_mesh.core.alerts.settings import read_alerts
from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.yaml import read_yaml

HOOK = "type: webhook\nurl: http://localhost/hook\n"
MAIL = "type: smtp\nhost: localhost\nsender: a@example.com\nrecipients: [b@example.com]\n"

SQLMESH_CONFIG = """
username: sales
notification_targets:
  - {type: console, notify_on: [run_start]}
  - {type: slack_webhook, url: "http://localhost/services/T0/B0/abcdefghijklmnopqrst", notify_on: [apply_failure]}
  - {type: slack_webhook, url: null, notify_on: [apply_failure]}
  - {type: slack_api, token: xoxb-12345, channel: "#data", notify_on: [audit_failure, migration_failure]}
users:
  - username: sales
    github_username: sales
    slack_username: sales
    email: sales@example.com
    roles: [required_approver]
    notification_targets:
      - type: smtp
        host: localhost
        port: "465"
        user: mesh
        password: 20240101
        sender: Mesh <mesh@example.com>
        recipients: [sales@example.com]
        subject: null
        notify_on: [audit_failure]
"""


def read(text):
    return read_alerts(read_yaml(text, "config.yaml"))


def target(text):
    return "notification_targets:\n  - " + text.replace("\n", "\n    ")


def test_a_sqlmesh_config_loads_and_its_secrets_are_remembered(caplog):
    settings = read(SQLMESH_CONFIG)
    assert [found.channel.type for found in settings.targets] == ["console", "slack_webhook", "slack_api", "smtp"]
    assert "config.yaml:6: notification_targets.2.url is empty" in caplog.text
    assert secrets.mask("xoxb-12345 20240101 abcdefghijklmnopqrst") == "*** *** ***"
    assert "20240101" not in repr(settings)
    assert settings.unknown_owners(["sales", "ops", "ops"]) == ["ops"]


@pytest.mark.parametrize("url, recovers", [("pagerduty://key@token", False), ("feishu://token", True)])
def test_what_a_target_hears_by_default(url, recovers):
    [only] = read(target(f"type: apprise\nurl: {url}")).targets
    assert ("run_failure" in only.notify_on, "recovered" in only.notify_on) == (True, recovers)


@pytest.mark.parametrize("text, hours", [("120m", 2), ("4 hours", 4), ("1d", 24), ("1 week", 168)])
def test_remind_every_takes_short_and_long_durations(text, hours):
    assert read(f"alerts:\n  remind_every: {text}").remind_every == timedelta(hours=hours)


def test_no_config_means_no_alerts():
    settings = read("")
    assert (settings.is_empty, settings.include_rows, settings.unknown_owners(["ops"])) == (True, False, [])


@pytest.mark.parametrize(
    "text, line, words",
    [
        (target(HOOK + "notify_on:\n  - run_end\n  - run_failur"), 6, "Did you mean 'run_failure'?"),
        (target("type: smpt"), 2, "Did you mean 'smtp'?"),
        (target("url: x"), 2, "needs a type"),
        (target(HOOK + "header: {}"), 4, "Did you mean 'headers'?"),
        (target("type: webhook"), 2, "url: a target of type webhook needs this"),
        (target("type: webhook\nurl: localhost/hook"), 3, "not a URL"),
        (target("type: slack_webhook\nurl: http://localhost:port/"), 3, "not a URL"),
        (target(HOOK + 'headers: {A: "b\\nC: d"}'), 4, "one line"),
        (target(HOOK + "body: {text: '${ mesage }'}"), 4, "'mesage' is undefined"),
        (target(HOOK + "body: {text: '${ title.__class__ }'}"), 4, "unsafe"),
        (target(HOOK + "body: hello"), 4, "got `str`"),
        (target(MAIL + "port: 70000"), 6, "65535"),
        (target(MAIL + "tls: ssl"), 6, "implicit, starttls, none"),
        (target(MAIL + "user: me"), 6, "both user and password"),
        (target(MAIL + "user: me\npassword: hunter22\ntls: none"), 8, "in the clear"),
        (target(MAIL.replace("b@example.com", "oncall")), 5, "not a mail address"),
        (target(MAIL.replace("localhost", "localhost:25")), 3, "its port as `port`"),
        (target("type: slack_api\ntoken: xoxb-1\nchannel: #data"), 4, "Quote a name"),
        (target("type: generic\nclass: Pager"), 3, "with its module"),
        (target("type: apprise\nurl: dingtalk://"), 3, "Apprise cannot read"),
        ("notification_targets: {type: console}", 1, "expected `array`"),
        ("notification_targets: [console]", 1, "expected `object`"),
        ("users:\n  - username: a\n  - username: a", 3, "listed twice"),
        ("users:\n  - email: a@example.com", 2, "needs a username"),
        ("alerts:\n  include_row: true", 2, "Did you mean 'include_rows'?"),
        ("alerts:\n  remind_every: 4", 2, "such as 30m"),
        ("alerts:\n  remind_every: 0 days", 2, "such as 30m"),
        ("alerts:\n  remind_every: 1M", 2, "such as 30m"),
        ("alerts:\n  digest_hour: 24", 2, "0 to 23"),
        ("alerts:\n  timeout: 0", 2, "above 0"),
    ],
)
def test_a_mistake_is_reported_where_it_stands(text, line, words):
    with pytest.raises(MeshError) as caught:
        read(text)
    assert str(caught.value.at) == f"config.yaml:{line}"
    assert words in caught.value.message


def test_reading_a_config_loads_no_heavy_library():
    script = f"""
import sys
from airflow_provider_mesh.core.alerts.settings import read_alerts
from airflow_provider_mesh.core.common.yaml import read_yaml
read_alerts(read_yaml({SQLMESH_CONFIG!r}, "config.yaml"))
print(sorted({{"httpx", "smtplib", "jinja2", "apprise", "airflow", "tenacity"}} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
