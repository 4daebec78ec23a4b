"""However a run fails, each target hears of it exactly once."""

import time
from dataclasses import dataclass, field

from tests.airflow.site import on_real_airflow
from tests.servers import Reply

pytestmark = on_real_airflow

PASSWORD = "pa$$w#rd: 1"
FINE = {"models/fine.sql": "MODEL (name shop.fine, kind FULL); SELECT 1 AS n"}
BAD_SQL = {"models/bad.sql": "MODEL (name shop.bad, kind FULL); SELECT error('no {{ conn.x }} luck') AS n"}
ENDLESS = {
    "models/slow.sql": "MODEL (name shop.slow, kind FULL); SELECT SUM(hash(n)) AS n FROM range(1e14::BIGINT) AS t(n)"
}
PYTHON_MODEL = """
    import os, pathlib, signal, sys, time
    from sqlmesh import model

    @model("shop.python", columns={{"n": "int"}})
    def execute(context, **kwargs):
        tried = pathlib.Path(__file__).with_suffix(".tried")
        {action}
        return "SELECT 1 AS n"
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
ASKS_FOR_EVER = "while True: sys.modules['airflow.sdk'].Variable.get('absent', None)"
RETRIES = "default_args={'retries': 1, 'retry_delay': timedelta(seconds=1)}"
KILLS_REPORT = """
    import os, signal
    from airflow_provider_mesh import MeshDag

    dag = MeshDag("killed_report", "killed_report")
    dag.get_task("report").on_execute_callback = [lambda _: os.kill(os.getpid(), signal.SIGKILL)]
"""


def python_model(action):
    return {"models/python.py": PYTHON_MODEL.format(action=action)}


@dataclass
class Case:
    files: dict
    says: list
    arguments: str = ""
    source: str | None = None
    mail: tuple = ("none", None)
    tries: dict = field(default_factory=dict)


CASES = {
    "sql_error": Case(
        FINE | BAD_SQL, ["shop.bad", "no {{ conn.x }} luck", "Traceback"], mail=("implicit", ("airflow", PASSWORD))
    ),
    "sql_error_retried": Case(BAD_SQL, ["shop.bad"], RETRIES, mail=("starttls", None), tries={"shop.bad": 2}),
    "blocking_audit": Case(
        {"models/a.sql": "MODEL (name shop.a, kind FULL, audits (not_null(columns := n))); SELECT NULL::INT AS n"},
        ["shop.a", "not_null"],
        RETRIES,
    ),
    "no_warehouse": Case(FINE | {"warehouse.duckdb": "not a database"}, ["plan", "warehouse.duckdb"]),
    "killed_twice": Case(python_model(KILL), ["shop.python", "killed"], RETRIES, tries={"shop.python": 2}),
    "killed_report": Case(FINE, ["its last task did not finish"], source=KILLS_REPORT),
    "task_timeout": Case(
        ENDLESS, ["shop.slow", "AirflowTaskTimeout"], "model_args={'*': {'execution_timeout': timedelta(seconds=4)}}"
    ),
    "single_timeout": Case(
        ENDLESS, ["AirflowTaskTimeout"], "mode='single', operator_args={'execution_timeout': timedelta(seconds=6)}"
    ),
    "timeout_in_request": Case(
        python_model(ASKS_FOR_EVER),
        ["execution_timeout of 0:00:04"],
        "mode='single', operator_args={'execution_timeout': timedelta(seconds=4)}",
    ),
    "broken_file": Case({"models/a.sql": "MODEL (name shop.a, owner finance); SELEC ("}, ["Owner: finance"]),
    "run_timeout": Case(python_model("time.sleep(60)"), ["dagrun_timeout"], "dagrun_timeout=timedelta(seconds=10)"),
}


def test_each_failure_is_told_once(airflow, new_site):
    sites = {name: new_site(name, *case.mail) for name, case in CASES.items()}
    for name, site in sites.items():
        site.write(CASES[name].files)
        site.deploy(CASES[name].arguments, CASES[name].source)
    runs = {name: site.first_run() for name, site in sites.items()}
    for name, site in sites.items():
        outcome, case = airflow.wait_for_run(runs[name]), CASES[name]
        assert outcome.state == "failed", name
        assert case.tries.items() <= outcome.tries.items(), name
        mail, post = site.wait_for_mail(), site.wait_for_post("run_failure")
        for part in case.says:
            assert part in mail, (name, mail)
        assert case.says[0] in post["message"], name
    wait_for_dag_callbacks(airflow, sites.values())
    told = {name: (len(site.mailbox.messages), len(site.posts("run_failure"))) for name, site in sites.items()}
    assert told == dict.fromkeys(CASES, (1, 1))
    for file in airflow.home.rglob("*"):
        assert not file.is_file() or PASSWORD.encode() not in file.read_bytes(), file


def test_a_config_that_no_longer_loads_and_a_webhook_that_is_down(airflow, new_site):
    site = new_site("bad_config")
    site.configure(mailed="run_failure, recovered", posted="run_failure", extra="alerts: {timeout: 2}\n")
    good = (site.root / "config.yaml").read_text()
    # F21: a task that is killed, and whose retry passes, raises no alarm.
    site.write(python_model(f"tried.exists() or tried.touch() or {KILL}"))
    site.deploy(RETRIES)
    outcome = airflow.wait_for_run(site.first_run())
    assert (outcome.state, outcome.tries["shop.python"], site.mailbox.messages) == ("success", 2, [])

    site.webhook.replies, site.webhook.default = [Reply(504, delay=60)], Reply(500)
    site.write({"config.yaml": good + "\t: [broken"})
    airflow.reparse(site.dag_id)
    _, outcome = site.trigger()
    assert (outcome.tasks("failed"), outcome.tasks("upstream_failed")) == (["plan", "report"], ["shop.python"])
    assert "config.yaml" in site.wait_for_mail()
    wait_for_dag_callbacks(airflow, [site])
    assert site.posts("run_failure") == []

    site.webhook.default = Reply()
    site.write({"config.yaml": good})
    assert site.trigger()[1].state == "success"
    assert "config.yaml" in site.wait_for_post("run_failure")["message"]
    assert "plan" in site.wait_for_mail(2)
    assert [message["Subject"].lower().count("recovered") for message in site.mailbox.messages] == [0, 1]
    assert len(site.posts("run_failure")) == 1


def wait_for_dag_callbacks(airflow, sites):
    """The DAG's own callback is the last thing that could repeat an alert."""

    def has_run(site):
        logs = (airflow.home / "logs" / "dag_processor").rglob(f"{site.dag_id}.py.log")
        return any("Executing on_failure dag callback" in log.read_text() for log in logs)

    airflow.wait_until(lambda: all(map(has_run, sites)), "the DAG callbacks", timeout=90)
    time.sleep(5)
