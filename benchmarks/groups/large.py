"""One large model, where the warehouse's work should be all there is."""

import shutil
from collections.abc import Iterator

from benchmarks.commands import PROBES, Shell
from benchmarks.dag_tools import PLAN_OPTIONS
from benchmarks.environments import Environment
from benchmarks.formats import write_mesh
from benchmarks.project import COLUMNS, HISTORY, SCHEMA, Model, Project, day
from benchmarks.results import Results
from benchmarks.settings import MESH, Settings
from benchmarks.warehouse import WAREHOUSE, Warehouse

_MODEL = Model("large", "time", parents=(), factor=7)


def measure(settings: Settings) -> Iterator[Results]:
    project = Project((_MODEL,), rows_a_day=settings.sizes.large_rows // HISTORY, source_days=HISTORY, audits=5)
    work = f"One model, {settings.sizes.large_rows / 1e6:g}M rows, {project.audits} audits"
    results = Results([work])
    source = Warehouse(settings.folder("large"), project)
    source.fill()
    insert = ("python", str(PROBES / "insert.py"), f"../{WAREHOUSE}", _insert())
    # The two tools run on different releases of DuckDB, so each has its own floor.
    commands = {
        MESH: (MESH, (MESH, "plan", *PLAN_OPTIONS)),
        "sqlmesh": ("sqlmesh", ("sqlmesh", "plan", *PLAN_OPTIONS)),
        "bare INSERT, mesh's DuckDB": (MESH, insert),
        "bare INSERT, sqlmesh's DuckDB": ("sqlmesh", insert),
    }
    for number, (title, (environment, command)) in enumerate(commands.items()):
        if environment in settings.without:
            continue
        with results.attempt([title], [work]):
            folder = settings.folder("large", str(number))
            shutil.copy(source.folder / WAREHOUSE, folder)
            shell = Shell(Environment(settings.work, environment), write_mesh(project, folder), settings.timeout)
            cost = shell.run(*command)
            Warehouse(folder, project).check()
            results.add(work, title, cost)
            (folder / WAREHOUSE).unlink()
    (source.folder / WAREHOUSE).unlink()
    yield results


def _insert() -> str:
    table, columns = f"{SCHEMA}.{_MODEL.name}", ", ".join(map(" ".join, COLUMNS.items()))
    query = _MODEL.query(str, f"'{day(0)}'", f"'{day(HISTORY - 1)}'")
    return f"CREATE SCHEMA {SCHEMA}; CREATE TABLE {table} ({columns}); INSERT INTO {table} {query}"
