"""A real Trino on loopback, with an Iceberg catalog named `warehouse` in a local folder."""

import shutil
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import trino

from demo.airflow import LOOPBACK, free_port

JVM_OPTIONS = (
    "-Xmx2G",
    "-XX:+UseG1GC",
    # These tests end before the optimising compiler would pay for itself.
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=256M",
    "-Djdk.attach.allowAttachSelf=true",
)


class TrinoServer:
    def __init__(self, port, lake):
        self.port, self._lake = port, lake

    def empty(self):
        """The metastore is these files, and caches nothing."""
        for entry in self._lake.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def fetch(self, text):
        settings = {"host": LOOPBACK, "port": self.port, "user": "mesh", "catalog": "warehouse", "timezone": "UTC"}
        with closing(trino.dbapi.connect(max_attempts=1, **settings)) as connection:
            return connection.cursor().execute(text).fetchall()

    def is_up(self):
        try:
            return bool(self.fetch("SHOW SCHEMAS"))
        except trino.exceptions.Error:
            return False


@contextmanager
def running_trino(folder):
    program = shutil.which("trino-server")
    assert program, "Trino is not on the PATH. Run: make test-distributed"
    prefix, server = Path(program).parent.parent, TrinoServer(free_port(), folder / "lake")
    home = prefix / "opt/trino-server"
    _configure(folder, home, server.port)
    command = [prefix / "bin/java", *JVM_OPTIONS, "-cp", f"{home}/lib/*", "-Dconfig=etc/config.properties"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([*command, "io.trino.server.TrinoServer"], cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 240
        while not server.is_up():
            assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()[-4000:]
            time.sleep(0.5)
        yield server
    finally:
        process.kill()
        process.wait()


def _configure(folder, home, port):
    for name in ("etc/catalog", "plugin", "lake"):
        (folder / name).mkdir(parents=True)
    (folder / "plugin/iceberg").symlink_to(home / "plugin/iceberg")
    files = {
        "config": {
            "node.environment": "test",
            "node.bind-ip": LOOPBACK,
            "node.internal-address": LOOPBACK,
            "http-server.http.port": port,
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://{LOOPBACK}:{port}",
            "task.concurrency": 1,
            "query.min-hash-partition-count": 1,
            "query.max-hash-partition-count": 1,
        },
        "catalog/warehouse": {
            "connector.name": "iceberg",
            "iceberg.catalog.type": "TESTING_FILE_METASTORE",
            "iceberg.extended-statistics.collect-on-write": "false",
            "hive.metastore.catalog.dir": (folder / "lake").as_uri(),
        },
    }
    for name, settings in files.items():
        (folder / f"etc/{name}.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
