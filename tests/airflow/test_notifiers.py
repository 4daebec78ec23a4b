"""Alerts from the callbacks of a real Airflow: the notifiers in an ordinary DAG, and a webhook that never answers."""

from tests.airflow.site import on_real_airflow
from tests.servers import Reply

pytestmark = on_real_airflow

PASSWORD = "pa$$w#rd: 1"
ORDINARY = """
    import os
    from airflow.sdk import DAG, task
    from airflow_provider_mesh.notifications import channels

    url = {url!r}
    login = {{"user": "airflow", "password": os.environ["MAIL_PASSWORD"], "ca_file": {ca_file!r}}}
    mail = channels.SmtpNotifier(conn_id="notifier_mail", recipients=["team@shop.example"], **login)
    on_failure = [
        mail,
        channels.WebhookNotifier(url=url + "/task"),
        channels.SlackWebhookNotifier(url=url + "/slack"),
        channels.SlackApiNotifier(token="xoxb-12345", channel="#data", base_url=url),
        channels.AppriseNotifier(url=url.replace("http", "json") + "/apprise"),
        channels.GenericNotifier("types.SimpleNamespace"),
        channels.ConsoleNotifier(),
    ]
    with DAG("ordinary", on_failure_callback=[mail, channels.WebhookNotifier(url=url + "/dag")]):

        @task(on_success_callback=channels.WebhookNotifier(url=url + "/passed", message="Extracted."))
        def extract():
            return "zelda"

        @task(on_failure_callback=on_failure)
        def load(who):
            raise ValueError("no {{{{ conn.notifier_mail.host }}}} account for " + who)

        load(extract())
"""
LEAKY = """
    import os
    from sqlmesh import model

    @model("shop.leaky", columns={"n": "int"})
    def execute(context, **kwargs):
        print("logging in with", os.environ["MAIL_PASSWORD"])
        raise ValueError("no account for " + "".join(reversed("adlez")))
"""


def test_the_notifiers_as_callbacks_of_an_ordinary_dag_and_its_tasks(airflow, new_site):
    site = new_site("ordinary", "starttls", ("airflow", PASSWORD))
    server = {"conn_type": "smtp", "host": "127.0.0.1", "port": site.mailbox.port}
    extra = '{"from_email": "airflow@shop.example"}'
    airflow.api("POST", "connections", {"connection_id": "notifier_mail", "extra": extra, **server})
    site.deploy(source=ORDINARY.format(url=site.webhook.url, ca_file=site.mailbox.ca_file))
    airflow.unpause(site.dag_id)
    run, outcome = site.trigger()
    assert outcome.state == "failed"
    airflow.wait_until(
        lambda: (len(site.mailbox.messages), len(site.webhook.posts)) == (2, 6), "the alerts", timeout=90
    )

    subjects = {mail["Subject"] for mail in site.mailbox.messages}
    assert subjects == {"[ordinary prod] Run failed: load", "[ordinary prod] Run failed: ordinary"}
    posts = {post.path.removeprefix("/hook/"): post for post in site.webhook.posts}
    kinds = {path: posts[path].json["event"] for path in ("passed", "task", "dag")}
    assert kinds == {"passed": "run_end", "task": "run_failure", "dag": "run_failure"}
    cause = "ValueError: no {{ conn.notifier_mail.host }} account for [hidden]"
    for path in ("task", "slack", "chat.postMessage", "apprise"):
        assert cause in posts[path].body.decode()
    assert "/dags/ordinary/runs/" in posts["task"].json["failures"][0]["log_url"]
    airflow.wait_until(lambda: "Run failed: load" in airflow.log(run, "load"), "the console's alert")
    assert "has no attribute 'send'" in airflow.log(run, "load")


def test_a_dead_webhook_loses_no_alert_and_repeats_no_mail(airflow, new_site):
    site = new_site("dead_webhook")
    # One attempt could outlast the 20 s that Airflow gives a task's callbacks.
    site.configure(posted="run_failure", extra="alerts: {timeout: 30}\n")
    site.webhook.default = Reply(504, delay=120)
    site.write({"models/leaky.py": LEAKY})
    site.deploy()
    run = site.first_run()
    assert airflow.wait_for_run(run).state == "failed"
    assert "no account for [hidden]" in site.wait_for_mail()
    airflow.wait_until(lambda: "It is kept, and will be tried again" in airflow.log(run, "report"), "the time limit")
    log = airflow.log(run, "shop.leaky")
    assert ("logging in with ***" in log, "zelda" in log) == (True, False)

    site.webhook.default = Reply()
    assert site.trigger()[1].state == "failed"
    assert site.wait_for_post("run_failure")["run_id"] == run.run_id
    assert (len(site.mailbox.messages), len(site.posts("run_failure"))) == (1, 1)
