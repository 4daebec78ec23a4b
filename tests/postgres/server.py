"""A real Postgres on loopback, from the programs that `tests/programs.py` finds."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg

from demo.airflow import LOOPBACK, free_port
from tests.programs import find_postgres

PASSWORD = "pa$$w#rd: 1"
# Postgres refuses to run as root.
USER = "nobody" if os.geteuid() == 0 else None


class PostgresServer:
    def __init__(self, folder):
        self._folder, self.port = folder, free_port()
        self._bin = find_postgres()
        assert self._bin, "Postgres is not installed. Run: make programs"

    def create(self):
        (self._folder / "password").write_text(PASSWORD)
        self._run(
            "initdb",
            "--username=mesh",
            "--pwfile=password",
            "--auth=password",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
            "data",
        )

    def control(self, action, mode="fast"):
        options = f"-p {self.port} -h {LOOPBACK} -k {self._folder} -c fsync=off -c jit=off"
        self._run("pg_ctl", action, "--pgdata=data", "--log=log", f"--mode={mode}", "--options", options)

    def connect(self, database, **options):
        settings = {"host": LOOPBACK, "port": self.port, "user": "mesh", "password": PASSWORD, "autocommit": True}
        return psycopg.connect(dbname=database, options="-c TimeZone=UTC", **settings | options)

    def new_database(self, name=None):
        name = name or f"warehouse_{uuid4().hex[:8]}"
        with self.connect("postgres") as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
            connection.execute(f"CREATE DATABASE {name}")
        return name

    def _run(self, program, *arguments):
        subprocess.run(
            [self._bin / program, *arguments], cwd=self._folder, user=USER, check=True, stdout=subprocess.DEVNULL
        )


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        server = PostgresServer(Path(folder))
        server.create()
        server.control("start")
        try:
            yield server
        finally:
            server.control("stop", "immediate")
