"""Loading the DAG file, with and without the tool's cache."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import PROBES, Shell
from benchmarks.dag_tools import EMPTY, GENERATOR, TASKS, WATCHER
from benchmarks.environments import Environment
from benchmarks.project import Project
from benchmarks.results import BenchmarkError, Cost, Results
from benchmarks.settings import Settings


def measure(settings: Settings) -> Iterator[Results]:
    size = settings.sizes.parse_models
    cached, cold = f"DAG parse, {size} models, cached", f"DAG parse, {size} models, cold"
    results = Results([cached, cold])
    for tool in (TASKS, EMPTY, WATCHER, GENERATOR):
        if tool.environment in settings.without:
            continue
        with results.attempt([tool.title], [cached] if tool is EMPTY else [cached, cold]):
            folder = settings.folder("parse", tool.key)
            root = tool.deploy(Project.generate(size), folder)
            shell = Shell(Environment(settings.work, tool.environment), root, settings.timeout)
            file = folder / "dags" / f"{tool.dag_id}.py"
            if tool is WATCHER:
                # Cosmos's cache is the manifest.
                results.add(cold, tool.title, shell.run("dbt", "parse").then(_parse(shell, file, size)))
            elif tool is not EMPTY:
                results.add(cold, tool.title, _parse(shell, file, size))
            for _ in range(1 if tool is GENERATOR else settings.sizes.cheap_repeats):
                results.add(cached, tool.title, _parse(shell, file, size))
    yield results


def _parse(shell: Shell, file: Path, models: int) -> Cost:
    folder = file.parents[1]
    report = folder / "parsed.json"
    variables = {
        "AIRFLOW_HOME": str(folder / "airflow"),
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": str(shell.timeout),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__COSMOS__CACHE_DIR": str(folder / "cosmos"),
    }
    whole = shell.run("python", PROBES / "parse_dag.py", report, file, variables=variables)
    seconds, cpu_seconds, tasks = json.loads(report.read_text())
    if tasks < models:
        raise BenchmarkError(f"only {tasks} tasks for {models} models")
    return Cost(seconds, cpu_seconds, whole.peak_bytes)
