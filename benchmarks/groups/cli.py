"""The commands of a working day, which both tools take with the same arguments."""

from collections.abc import Collection, Iterator
from pathlib import Path

from benchmarks.commands import Shell
from benchmarks.dag_tools import PLAN_OPTIONS
from benchmarks.environments import Environment
from benchmarks.formats import write_mesh, write_mesh_model
from benchmarks.project import HISTORY, SCHEMA, Project, day
from benchmarks.results import Cost, Results
from benchmarks.settings import MESH, Settings
from benchmarks.warehouse import Warehouse


def measure(settings: Settings) -> Iterator[Results]:
    sizes = settings.sizes
    restatement = f"{sizes.backfill_days}-day restatement"
    for size in sizes.cli_models:
        steps = ("First plan", "Plan with no change", "Audit", restatement, "Dev plan after one edit")
        works = [f"{step}, {size} models" for step in steps]
        results = Results(works)
        for tool in (MESH, "sqlmesh"):
            if tool in settings.without:
                continue
            is_cheap = size == min(sizes.cli_models)
            with results.attempt([tool], works):
                for repeat in range(sizes.cheap_repeats if is_cheap else 1):
                    folder = settings.folder("cli", f"{tool}-{size}-{repeat}")
                    for work, cost in zip(works, _steps(settings, tool, Project.generate(size), folder), strict=True):
                        results.add(work, tool, cost)
        yield results


def _steps(settings: Settings, tool: str, project: Project, folder: Path) -> Iterator[Cost]:
    root, warehouse = write_mesh(project, folder), Warehouse(folder, project)
    shell = Shell(Environment(settings.work, tool), root, settings.timeout)
    last, days = day(HISTORY - 1), settings.sizes.backfill_days

    def plan(*arguments: object, schema: str = SCHEMA, only: Collection[str] = ()) -> Cost:
        cost = shell.run(tool, "plan", *arguments, *PLAN_OPTIONS)
        warehouse.check(schema=schema, only=only)
        return cost

    warehouse.fill()
    shell.run(tool, "--help")  # Reads the program from disk.
    yield plan()
    yield plan()
    yield shell.run(tool, "audit", "--start", day(0), "--end", last)
    warehouse.correct(days)
    yield plan("--restate-model", f"{SCHEMA}.layer0_*", "--start", day(HISTORY - days), "--end", last)
    warehouse.project, edited = project.edited()
    write_mesh_model(edited, project.audits, root)
    changed = {edited.name}
    for model in project.models:
        changed |= {model.name} if changed.intersection(model.parents) else set()
    yield plan("dev", schema=f"{SCHEMA}__dev", only=changed)
