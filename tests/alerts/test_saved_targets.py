"""The targets that are kept for a config that no longer loads hold no secret, and still get their alert."""

import pytest

from airflow_provider_mesh.core.alerts.saved_targets import WITHHELD, withhold
from tests.alerts.support import heard
from tests.engine.harness import Shop
from tests.servers import Mailbox

SECRETS = ["hunter22", "path-token", "bearer-token", "signing-key", "from-the-environment"]
TARGETS = """\
notification_targets:
  - type: smtp
    host: 127.0.0.1
    port: {box.port}
    ca_file: {box.ca_file}
    user: mesh
    password: hunter22
    sender: mesh@example.com
    recipients:
    - oncall@example.com
  - {{type: webhook, url: "{url}/path-token", headers: {{Authorization: Bearer bearer-token}}, secret: signing-key}}
  - type: webhook
    url: "{{{{ env_var('HOOK') }}}}"
"""
BOTH = ["/hook/from-the-environment", "/hook/path-token"]


@pytest.mark.parametrize(
    "break_it, mails, paths",
    [
        pytest.param(lambda text: text + "\t: [broken", 1, BOTH, id="at the end"),
        pytest.param(lambda text: "{{ oops\n" + text, 1, BOTH, id="Jinja at the top"),
        pytest.param(lambda text: text.replace("gateways:", "gateways: ["), 1, BOTH, id="in another setting"),
        pytest.param(lambda text: text.replace("user: mesh", "user: [mesh"), 0, BOTH, id="in one target"),
        pytest.param(lambda text: text.replace("host: 127.0.0.1", "host: localhost") + "[", 0, BOTH, id="other host"),
        pytest.param(lambda text: "[", 0, BOTH[:1], id="all of it"),
    ],
)
def test_a_broken_config_is_alerted_with_no_secret_in_a_variable(tmp_path, server, monkeypatch, break_it, mails, paths):
    monkeypatch.setenv("HOOK", f"{server.url}/from-the-environment")
    with Mailbox("starttls", ("mesh", "hunter22")) as box:
        shop = Shop(tmp_path, TARGETS.format(box=box, url=server.url))
        shop.model("a", "SELECT 1 AS v")
        assert shop.dag(3).ok
        shop.write({"config.yaml": break_it((tmp_path / "config.yaml").read_text())})
        run = shop.dag(4)
    assert (len(box.messages), sorted(post.path for post in server.posts)) == (mails, paths), run.log
    assert set(heard(server)) == {"run_failure"}
    assert ("A smtp target gets no alert" in run.log) == (not mails)
    assert [secret for secret in SECRETS if secret in str(shop.scheduler.variables)] == []


@pytest.mark.parametrize(
    "name, value, is_kept",
    [
        ("password", 12345678, False),
        ("password", "{{ env_var('P') }}", True),
        ("password", "half{{ env_var('P') }}", False),
        ("url", "https://hooks.example.com/{{ env_var('PATH') }}", True),
        ("url", "https://hooks.example.com/T0KEN?channel={{ env_var('CHANNEL') }}", False),
        ("url", "dingtalk://{{ env_var('SECRET') }}@{{ env_var('TOKEN') }}", True),
        ("url", "dingtalk://SECRET@{{ env_var('TOKEN') }}", False),
        ("headers", {"Authorization": "Bearer {{ env_var('TOKEN') }}", "Accept": "text/plain"}, True),
        ("headers", {"X-Signed": "abc"}, False),
        ("body", {"routing_key": "abc"}, False),
        ("options", {"store": "redis://me:abc@localhost"}, False),
        ("options", {"tokens": ["abc"]}, False),
        ("allow_plaintext_password", True, True),
        ("conn_id", "slack", True),
    ],
)
def test_what_is_kept(name, value, is_kept):
    saved = withhold({name: value})
    assert saved == {name: value} if is_kept else WITHHELD in str(saved)
