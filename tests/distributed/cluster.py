"""Airflow under CeleryExecutor, with Redis and Postgres. Each worker stands for a machine, and shares no folder."""

import contextlib
import secrets
import shutil
import subprocess
import sys
from urllib.parse import quote

import psutil

from demo.airflow import LOOPBACK, free_port
from tests.airflow.stack import Stack
from tests.postgres.server import PASSWORD

WORKERS = ("east", "west")
HOSTNAME = """\
from pathlib import Path


def name():
    return Path(__file__).with_name("hostname").read_text()
"""


class Cluster(Stack):
    """Each worker takes tasks from the default queue, and from one with its own name."""

    def __init__(self, folder, postgres):
        self.folder, self._redis_port, self._redis_password = folder, free_port(), secrets.token_hex(8)
        server = f"mesh:{quote(PASSWORD, safe='')}@{LOOPBACK}:{postgres.port}"
        redis = f"redis://:{self._redis_password}@{LOOPBACK}:{self._redis_port}"
        settings = {
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CELERY__BROKER_URL": f"{redis}/0",
            "AIRFLOW__CELERY__RESULT_BACKEND": f"{redis}/1",
            "AIRFLOW__CELERY__OPERATION_TIMEOUT": "30",
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg://{server}/{postgres.new_database('airflow')}",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "20",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "1",
            "AIRFLOW_CONN_WAREHOUSE": f"postgres://{server}/{postgres.new_database('cluster')}",
        }
        super().__init__(folder, settings)

    def start(self):
        options = ["--bind", LOOPBACK, "--port", str(self._redis_port), "--requirepass", self._redis_password]
        self.home.mkdir(parents=True)
        self._spawn("redis", ["redis-server", *options, "--save", ""], self.home, self.env)
        for name in WORKERS:
            self._start_worker(name)
        super().start()

    def ship(self):
        """Gives each worker its own copy of the DAGs."""
        for name in WORKERS:
            shutil.copytree(self.dags, self.dags_of(name), dirs_exist_ok=True)

    def dags_of(self, worker):
        return self.folder / worker / "dags"

    def rename(self, worker, hostname):
        (self.folder / worker / "config/hostname").write_text(hostname)

    def host_of(self, run, task_id):
        return self.api("GET", f"{run.path}/taskInstances/{task_id}")["hostname"]

    def log_on(self, worker, run, task_id):
        folder = self.folder / worker / f"logs/dag_id={run.dag_id}/run_id={run.run_id}/task_id={task_id}"
        return "".join(path.read_text() for path in folder.glob("*.log"))

    def lose(self, worker):
        """As a power cut would: none of its processes gets to report anything."""
        service = psutil.Process(self._services.pop(worker).pid)
        processes = [service, *service.children(recursive=True)]
        for end in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    end(process)

    def _start_worker(self, name):
        home = self.folder / name
        for folder in ("config", "dags"):
            (home / folder).mkdir(parents=True)
        (home / "config/machine.py").write_text(HOSTNAME)
        self.rename(name, name)
        own = {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(self.dags_of(name)),
            "AIRFLOW__CORE__HOSTNAME_CALLABLE": "machine.name",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
            "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH": str(home / "bundles"),
            "XDG_CACHE_HOME": str(home / "cache"),
        }
        command = [sys.executable, "-m", "airflow", "celery", "worker", "--skip-serve-logs", "--concurrency", "2"]
        command += ["--celery-hostname", name, "--queues", f"default,{name}", "--without-mingle", "--without-gossip"]
        self._spawn(name, command, home, self.env | own)

    def _spawn(self, name, command, folder, env):
        with self.service_log(name).open("ab") as log:
            self._services[name] = subprocess.Popen(
                command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
