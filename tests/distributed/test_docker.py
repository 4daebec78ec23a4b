"""The compose file, as Compose reads it. No container is started."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from airflow_provider_mesh.core.loaders.config.config import load_config

ROOT = Path(__file__).parents[2]


def compose(env_file, *options):
    command = ["docker-compose", "--file", ROOT / "docker/compose.yaml", "--env-file", env_file, *options]
    env = {"PATH": os.environ["PATH"], "HOME": str(env_file.parent)}
    return subprocess.run([*command, "config", "--format", "json"], env=env, capture_output=True, text=True)


def services(env_file, *options):
    done = compose(env_file, *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.fixture
def env_file(tmp_path):
    (tmp_path / ".env").write_bytes(subprocess.check_output(["sh", ROOT / "docker/make-env.sh"]))
    return tmp_path / ".env"


def test_every_service_is_checked_listens_on_loopback_and_finds_its_files(env_file):
    found = services(env_file, "--profile", "trino")
    assert found.keys() - services(env_file).keys() == {"trino"}
    assert [name for name, service in found.items() if "healthcheck" not in service] == ["migrate"]
    assert {port["host_ip"] for service in found.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    mounted = [
        one["source"] for service in found.values() for one in service.get("volumes", ()) if one["type"] == "bind"
    ]
    build = found["worker"]["build"]
    lines = Path(build["context"], build["dockerfile"]).read_text().splitlines()
    copied = [Path(build["context"], name) for line in lines if line.startswith("COPY") for name in line.split()[2:-1]]
    assert mounted and copied and all(Path(path).exists() for path in [*mounted, *copied])


def test_no_secret_has_a_default(env_file):
    lines = env_file.read_text().splitlines()
    assert len(lines) == 6
    for line in lines:
        env_file.write_text("\n".join(other for other in lines if other != line))
        done = compose(env_file)
        assert done.returncode and line.partition("=")[0] in done.stderr


def test_the_example_loads_with_the_workers_settings(env_file, monkeypatch):
    worker = services(env_file)["worker"]
    for name, value in worker["environment"].items():
        if name.startswith("SHOP_"):
            monkeypatch.setenv(name, value)
    config = load_config(ROOT / "dags/shop")
    assert str(config.connection.file.parent) in [volume["target"] for volume in worker["volumes"]]
    assert not config.alerts.is_empty
