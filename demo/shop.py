"""The demo's three commands: serve the shop, break its order feed, and repair it."""

import contextlib
import fcntl
import json
import signal
import sys
from pathlib import Path

import duckdb
import tenacity

from demo.airflow import LocalAirflow
from demo.client import AirflowClient, AirflowError, Run
from demo.inbox import Inbox

DAG_ID = "shop"
ROOT = Path(__file__).resolve().parents[1]
STATE = ROOT / ".demo"
ALERTS = STATE / "alerts"
LOGIN = STATE / "login.json"
PROJECT = ROOT / "dags" / "shop"
# Where the config has it by default, so that the `mesh` commands in the alerts find it.
WAREHOUSE = PROJECT / "warehouse.duckdb"

WELCOME = """
  Airflow    {url}/dags/shop
  Models     {url}/plugin/models
  Login      {user} / {password}
  Alerts     {alerts} (mails as .eml, webhook posts as .json)
  Warehouse  {warehouse}
  Commands   cd {project} && {mesh} status
"""
NEXT_STEPS = """
In another terminal:
  make demo-break   sends a bad batch: an audit holds it back, its sensor turns red, and a mail arrives
  make demo-fix     repairs the source and clears the sensor

Ctrl-C stops the demo."""


def environment(inbox: Inbox, warehouse: Path) -> dict[str, str]:
    """The variables that dags/shop/config.yaml reads."""
    return {
        "SHOP_WAREHOUSE": str(warehouse),
        "SHOP_SMTP_HOST": inbox.smtp_host,
        "SHOP_SMTP_PORT": str(inbox.smtp_port),
        "SHOP_SMTP_TLS": "none",
        "SHOP_WEBHOOK_URL": inbox.webhook_url,
    }


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(duckdb.IOException),
    wait=tenacity.wait_fixed(0.5),
    stop=tenacity.stop_after_delay(60),
    reraise=True,
)
def set_bad_batch(warehouse: Path, *, on: bool) -> None:
    """Throw the switch that raw.orders looks at, once no task holds the file."""
    with duckdb.connect(warehouse) as connection:
        connection.sql("CREATE OR REPLACE TABLE bad_batch (unused INT)" if on else "DROP TABLE IF EXISTS bad_batch")


def serve() -> None:
    STATE.mkdir(mode=0o700, exist_ok=True)
    with contextlib.ExitStack() as running:
        _claim(running)
        print("Starting Airflow...")
        inbox = running.enter_context(Inbox(ALERTS))
        airflow = running.enter_context(LocalAirflow(STATE / "airflow", ROOT / "dags", environment(inbox, WAREHOUSE)))
        login = {"url": airflow.url, "password": airflow.password}
        LOGIN.write_text(json.dumps(login))
        running.callback(LOGIN.unlink)

        airflow.wait_for_dag(DAG_ID)
        airflow.unpause(DAG_ID)
        places = {"alerts": ALERTS, "warehouse": WAREHOUSE, "project": PROJECT}
        print(WELCOME.format(**login, **places, user=airflow.user, mesh=Path(sys.executable).with_name("mesh")))
        _follow(airflow, airflow.wait_for_scheduled_run(DAG_ID))
        print(NEXT_STEPS)
        signal.pause()


def break_feed() -> None:
    airflow = _connect()
    earlier = set(ALERTS.iterdir())
    set_bad_batch(WAREHOUSE, on=True)
    print("The order feed now sends recent amounts in cents instead of euros.")
    _follow(airflow, airflow.trigger(DAG_ID))
    for alert in sorted(set(ALERTS.iterdir()) - earlier):
        print(f"  alert: {alert}")
    print("`make demo-fix` repairs the feed.")


def fix_feed() -> None:
    airflow = _connect()
    set_bad_batch(WAREHOUSE, on=False)
    print("The order feed sends euros again.")
    run = airflow.runs(DAG_ID)[-1]
    if failed := airflow.wait_for_run(run).tasks("failed"):
        print(f"Clearing {', '.join(failed)}, as the Clear Task button does.")
        airflow.clear(run, *failed)
        _follow(airflow, run)


def _claim(running: contextlib.ExitStack) -> None:
    try:
        fcntl.flock(running.enter_context((STATE / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise AirflowError("The demo is already running in another terminal.") from None


def _connect() -> AirflowClient:
    if LOGIN.exists() and (airflow := AirflowClient(**json.loads(LOGIN.read_text()))).log_in():
        return airflow
    raise AirflowError("The demo is not running. Start `make demo` in another terminal first.")


def _follow(airflow: AirflowClient, run: Run) -> None:
    print(f"Waiting for {airflow.url}/dags/{run.dag_id}/runs/{run.run_id}")
    outcome = airflow.wait_for_run(run)
    print(f"The run ended in state '{outcome.state}'.")
    for state in ("failed", "upstream_failed"):
        if tasks := outcome.tasks(state):
            print(f"  {state}: {', '.join(tasks)}")
