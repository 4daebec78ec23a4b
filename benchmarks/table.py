"""The Markdown that the benchmark prints."""

import platform
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from benchmarks.environments import Environment
from benchmarks.results import Cell, Cost, Results
from benchmarks.settings import MESH, SINGLE

HEADER = (
    "| Work | Tool | Time, s | ÷ mesh | ÷ single task | CPU, s | ÷ mesh | Peak memory, MB | Runs |",
    "|---|---|--:|--:|--:|--:|--:|--:|--:|",
)
_PACKAGES = (
    *("airflow-provider-mesh", "astronomer-cosmos", "dbt-core", "dbt-duckdb", "sqlmesh-dag-generator", "sqlmesh"),
    *("apache-airflow", "duckdb", "sqlglot"),
)


def rows(results: Results) -> Iterator[str]:
    for work, cells in results.cells.items():
        mesh, single = (cells.get(tool, Cell()).median() for tool in (MESH, SINGLE))
        for position, (tool, cell) in enumerate(sorted(cells.items(), key=lambda item: item[0] != MESH)):
            yield f"| {' | '.join(['' if position else work, tool, *_figures(cell, mesh, single)])} |"


def _figures(cell: Cell, mesh: Cost | None, single: Cost | None) -> list[str]:
    if not (cost := cell.median()):
        return ["failed: " + cell.failure[:160].replace("|", "/"), *[""] * 6]
    return [
        _seconds(cost.seconds),
        f"{cost.seconds / mesh.seconds:.2f}" if mesh else "",
        f"{cost.seconds / single.seconds:.2f}" if single else "",
        _seconds(cost.cpu_seconds),
        f"{cost.cpu_seconds / mesh.cpu_seconds:.2f}" if mesh else "",
        f"{cost.peak_bytes / 1e6:.0f}",
        str(len(cell.costs)),
    ]


def _seconds(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:.2f}" if value < 10 else f"{value:.1f}"


def machine(environments: Iterable[Environment]) -> Iterator[str]:
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    yield (
        f"- Machine: {psutil.cpu_count()} cores of {named[1] if named else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, Python {platform.python_version()}"
    )
    for environment in environments:
        found = environment.versions()
        yield f"- {environment.name}: " + ", ".join(f"{name} {found[name]}" for name in _PACKAGES if name in found)
