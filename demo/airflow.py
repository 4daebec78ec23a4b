"""Starts and stops an API server, a scheduler and a DAG processor on loopback."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import psutil

from demo.client import AirflowClient, AirflowError

LOOPBACK = "127.0.0.1"
SERVICES = (
    ("api-server",),
    ("scheduler", "--skip-serve-logs"),  # The log server would listen on every interface.
    ("dag-processor",),
)
SETTINGS = {
    "AIRFLOW__API__HOST": LOOPBACK,
    "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
    "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
    "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
    "AIRFLOW__CORE__PARALLELISM": "8",
    "AIRFLOW__DAG_PROCESSOR__BUNDLE_REFRESH_CHECK_INTERVAL": "1",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "10",
    "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "1",
    "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.3",
    "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",
    # A finished task can keep its slot for this long.
    "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "2",
    "DO_NOT_TRACK": "1",
    "SCARF_NO_ANALYTICS": "true",
    "NO_PROXY": LOOPBACK,
    "no_proxy": LOOPBACK,
}


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


class LocalAirflow(AirflowClient):
    """An Airflow that keeps everything in `home`, and runs for the length of a `with` block."""

    roles: Mapping[str, str] = {"admin": "admin"}
    """By user. They share one password."""
    prefix = ""
    """The path under which it is served, such as `/airflow`."""

    def __init__(self, home: Path, dags: Path, env: Mapping[str, str] | None = None) -> None:
        port = free_port()
        super().__init__(f"http://{LOOPBACK}:{port}{self.prefix}", password=secrets.token_hex(8))
        self.home = home.resolve()
        self.dags = dags.resolve()
        self._passwords = self.home / "passwords.json"
        self._services: dict[str, subprocess.Popen[bytes]] = {}
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
            **SETTINGS,
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__CORE__DAGS_FOLDER": str(self.dags),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self._passwords),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(map(":".join, self.roles.items())),
            "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH": str(self.home / "bundles"),
            # SQLite has one writer at a time, and by default the others give up after 5 s.
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self.home}/airflow.db?timeout=60",
            "AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT": str(free_port()),
            "XDG_CACHE_HOME": str(self.home / "cache"),
            **(env or {}),
        }

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._passwords.write_text(json.dumps(dict.fromkeys(self.roles, self.password)))
        self.migrate()
        for name, *options in SERVICES:
            with self.service_log(name).open("ab") as log:
                self._services[name] = subprocess.Popen(
                    [sys.executable, "-m", "airflow", name, *options],
                    cwd=self.home,
                    env=self.env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        self.wait_until(self.log_in, "the API server")

    def migrate(self) -> None:
        """Create the database, and airflow.cfg with the generated keys that the services then share."""
        self.cli("db", "migrate")

    def stop(self) -> None:
        # Tasks have process groups of their own, so signalling the services' groups would miss them.
        processes = self.processes()
        self._services.clear()
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    end(process)
            _, processes = psutil.wait_procs(processes, timeout=3)

    def processes(self) -> list[psutil.Process]:
        """The services, and everything that they started."""
        services = [psutil.Process(service.pid) for service in self._services.values() if service.poll() is None]
        return services + [child for service in services for child in service.children(recursive=True)]

    def cli(
        self, *arguments: str, check: bool = True, env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run an `airflow` command against this installation."""
        command = [sys.executable, "-m", "airflow", *arguments]
        env = {**self.env, **(env or {})}
        done = subprocess.run(command, cwd=self.home, env=env, input="", capture_output=True, text=True)
        if check and done.returncode:
            raise AirflowError(f"airflow {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
        return done

    def service_log(self, name: str) -> Path:
        return self.home / f"{name}.log"

    def _check_alive(self) -> None:
        for name, service in self._services.items():
            if service.poll() is not None:
                tail = self.service_log(name).read_text(errors="replace")[-4000:]
                raise AirflowError(f"the {name} exited with status {service.returncode}:\n{tail}")
