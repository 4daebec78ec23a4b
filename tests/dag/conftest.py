import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def in_airflow(tmp_path):
    """Runs a script beside its projects, in a process of its own with an Airflow home of its own."""

    def run(source, **env):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        settings = {"AIRFLOW_HOME": str(tmp_path / "home"), "AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR"}
        done = subprocess.run([sys.executable, script], env=os.environ | settings | env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "home"))

    def write_files(files):
        for path, text in files.items():
            (tmp_path / "shop" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "shop" / path).write_text(text, encoding="utf-8")
        return tmp_path / "shop"

    return write_files
