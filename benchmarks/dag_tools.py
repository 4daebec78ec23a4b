"""The tools that make a DAG, and how each is set up."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import formats
from benchmarks.commands import Shell
from benchmarks.project import HISTORY, Project, day
from benchmarks.settings import MESH, SINGLE

_DAGS = Path(__file__).with_name("dags")
WARM_UP = "bench_warm_up"


@dataclass(frozen=True)
class DagTool:
    key: str
    title: str
    environment: str
    write: Callable[[Project, Path], Path]
    history_command: tuple[str, ...] = ()
    """Empty for a tool that builds nothing."""

    @property
    def dag_id(self) -> str:
        return f"bench_{self.key}"

    def deploy(self, project: Project, folder: Path) -> Path:
        """Write the DAG into `folder / "dags"` and the project where it looks for it. Returns the project's root."""
        (folder / "dags").mkdir(exist_ok=True)
        for dag_id in (self.dag_id, WARM_UP):
            shutil.copy(_DAGS / f"{dag_id}.py", folder / "dags")
        return self.write(project, folder / self.key)

    def load_history(self, shell: Shell) -> None:
        shell.run(*self.history_command, variables={"FIRST_DAY": str(day(0)), "LAST_DAY": str(day(HISTORY - 1))})


PLAN_OPTIONS = ("--auto-apply", "--execution-time", str(day(HISTORY)))
_MESH_PLAN = ("mesh", "plan", *PLAN_OPTIONS)

TASKS = DagTool("mesh", MESH, "mesh", formats.write_mesh, _MESH_PLAN)
SINGLE_TASK = DagTool("single", SINGLE, "mesh", formats.write_mesh, _MESH_PLAN)
EMPTY = DagTool("empty", "empty tasks", "mesh", formats.write_shape)
WATCHER = DagTool("watcher", "Cosmos WATCHER", "cosmos", formats.write_dbt, ("dbt", "run"))
GENERATOR = DagTool(
    "generator", "sqlmesh-dag-generator", "generator", formats.write_mesh, ("sqlmesh", "plan", *PLAN_OPTIONS)
)
