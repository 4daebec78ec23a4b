"""A real Trino on loopback, with an Iceberg catalog named `warehouse` in a local folder.

One port asks for no login. The other speaks TLS, and takes a password, a token or a client's certificate.
"""

import base64
import hashlib
import secrets
import shutil
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import jwt
import trino
import trustme
from cryptography.hazmat.primitives import serialization

from demo.airflow import LOOPBACK, free_port

USER, PASSWORD = "ann", "plum-kettle-42"
JVM_OPTIONS = (
    "-Xmx2G",
    "-XX:+UseG1GC",
    # These tests end before the optimising compiler would pay for itself.
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=256M",
    "-Djdk.attach.allowAttachSelf=true",
)


class TrinoServer:
    def __init__(self, folder):
        self.port, self.tls_port, self._lake = free_port(), free_port(), folder / "lake"
        self.ca_file, self.client_file, self.token_file = (str(folder / name) for name in ("ca", "client", "token"))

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
    prefix, server = Path(program).parent.parent, TrinoServer(folder)
    home = prefix / "opt/trino-server"
    _configure(folder, home, server)
    _issue_logins(folder, server)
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


def _configure(folder, home, server):
    for name in ("etc/catalog", "plugin", "lake"):
        (folder / name).mkdir(parents=True)
    for plugin in ("plugin/iceberg", "plugin/password-authenticators"):
        (folder / plugin).symlink_to(home / plugin)
    files = {
        "config": {
            "node.environment": "test",
            "node.bind-ip": LOOPBACK,
            "node.internal-address": LOOPBACK,
            "http-server.http.port": server.port,
            "http-server.https.enabled": "true",
            "http-server.https.port": server.tls_port,
            "http-server.https.keystore.path": "server.pem",
            "http-server.https.truststore.path": server.ca_file,
            "http-server.authentication.type": "CERTIFICATE,JWT,PASSWORD",
            "http-server.authentication.certificate.user-mapping.pattern": ".*CN=([a-z]+).*",
            "http-server.authentication.jwt.key-file": "jwt.key",
            "http-server.authentication.allow-insecure-over-http": "true",
            "internal-communication.shared-secret": secrets.token_hex(),
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://{LOOPBACK}:{server.port}",
            "task.concurrency": 1,
            "query.min-hash-partition-count": 1,
            "query.max-hash-partition-count": 1,
        },
        "password-authenticator": {"password-authenticator.name": "file", "file.password-file": "passwords"},
        "catalog/warehouse": {
            "connector.name": "iceberg",
            "iceberg.catalog.type": "TESTING_FILE_METASTORE",
            "iceberg.extended-statistics.collect-on-write": "false",
            "hive.metastore.catalog.dir": (folder / "lake").as_uri(),
        },
    }
    for name, settings in files.items():
        (folder / f"etc/{name}.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


def _issue_logins(folder, server):
    authority, salt, key = trustme.CA(), secrets.token_bytes(), secrets.token_bytes()
    authority.cert_pem.write_to_path(server.ca_file)
    for path, name in ((folder / "server.pem", "server"), (server.client_file, USER)):
        issued = authority.issue_cert(LOOPBACK, common_name=name)
        # Trino reads only PKCS #8 keys of this type.
        private = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        Path(path).write_bytes(private + issued.cert_chain_pems[0].bytes())
    hashed = hashlib.pbkdf2_hmac("sha1", PASSWORD.encode(), salt, 1000)
    (folder / "passwords").write_text(f"{USER}:1000:{salt.hex()}:{hashed.hex()}\n")
    (folder / "jwt.key").write_bytes(base64.b64encode(key))
    signing_key = jwt.PyJWK({"kty": "oct", "k": base64.urlsafe_b64encode(key).decode()})
    Path(server.token_file).write_text(jwt.encode({"sub": USER}, signing_key) + "\n")
