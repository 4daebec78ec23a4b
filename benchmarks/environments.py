"""A virtual environment for each tool, as their requirements conflict."""

import compileall
import os
import shutil
import subprocess
import sys
import venv
from dataclasses import dataclass
from importlib.metadata import distributions, version
from pathlib import Path

from benchmarks.results import BenchmarkError, progress

REPOSITORY = Path(__file__).resolve().parents[1]
_AIRFLOW = (f"apache-airflow=={version('apache-airflow')}", "psycopg[binary]")
REQUIREMENTS = {
    "mesh": (*_AIRFLOW, "--editable", str(REPOSITORY)),
    # Built from source, that parser downloads a binary.
    "cosmos": (*_AIRFLOW, "astronomer-cosmos", "dbt-duckdb", "--only-binary", "dbt-core-experimental-parser"),
    "generator": (*_AIRFLOW, "sqlmesh-dag-generator"),
    "sqlmesh": ("sqlmesh", "psycopg2-binary"),
}
NO_TELEMETRY = {
    "AIRFLOW__COSMOS__ENABLE_TELEMETRY": "False",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "False",
    "DO_NOT_TRACK": "1",
    "SCARF_NO_ANALYTICS": "true",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}


@dataclass(frozen=True)
class Environment:
    work: Path
    name: str

    @property
    def root(self) -> Path:
        return self.work / "envs" / self.name

    def program(self, name: str) -> str:
        return str(self.root / "bin" / name)

    def variables(self) -> dict[str, str]:
        """The caller's, less those that would configure a tool or change what it imports."""
        prefixes = ("AIRFLOW", "DBT_", "PYTHON", "SQLMESH")
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith(prefixes)},
            **NO_TELEMETRY,
            "PATH": os.pathsep.join([str(self.root / "bin"), os.environ["PATH"]]),
            "SQLMESH_HOME": str(self.work / "scratch" / "sqlmesh-home"),
        }

    def versions(self) -> dict[str, str]:
        folders = [str(folder) for folder in self.root.glob("lib/*/site-packages")]
        return {package.name.lower().replace("_", "-"): package.version for package in distributions(path=folders)}

    def install(self) -> None:
        """Does nothing if the same requirements are already there."""
        wanted, stamp = " ".join(REQUIREMENTS[self.name]), self.root / "installed"
        if self.name == "mesh":
            wanted += (REPOSITORY / "pyproject.toml").read_text()
            # The installer compiles the peers' code, but not that of an editable package.
            compileall.compile_dir(REPOSITORY / "airflow_provider_mesh", quiet=1)
        if stamp.exists() and stamp.read_text() == wanted:
            return
        progress(f"installing {self.name} into {self.root}")
        python = self.program("python")
        if not Path(python).exists():
            venv.create(self.root, with_pip=True, symlinks=True)
        installers = [[python, "-m", "pip", "install"]]
        if uv := shutil.which("uv"):
            installers.insert(0, [uv, "pip", "install", "--compile-bytecode", "--python", python])
        for installer in installers:
            if not subprocess.run([*installer, "--quiet", *REQUIREMENTS[self.name]], stdout=sys.stderr).returncode:
                stamp.write_text(wanted)
                return
        raise BenchmarkError(f"{self.name} does not install")
