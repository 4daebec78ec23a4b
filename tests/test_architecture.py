"""The shape of the package. `lint-imports` checks the order of its layers."""

import ast
import graphlib
import inspect
from pathlib import Path

import grimp
import pytest

import airflow_provider_mesh
from airflow_provider_mesh import MeshDag, MeshTaskGroup
from airflow_provider_mesh.core.model.kinds.registry import KINDS

PACKAGE = airflow_provider_mesh.__name__
ROOT = Path(airflow_provider_mesh.__file__).parent
TREES = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text()) for path in sorted(ROOT.rglob("*.py"))}
# Each of these loads a driver or a heavy library that most processes do not need.
IMPORTED_LATE = {
    "core.api",
    "core.alerts.channels.http",
    "core.alerts.channels.mail",
    "core.alerts.channels.template",
    "core.checks.unit.runner",
    "core.loaders.manifest_maker",
    "core.loaders.sqlmesh.hooks",
    "core.loaders.sqlmesh.project",
    "core.render.macros.jinja",
    "core.warehouse.duckdb.warehouse",
    "core.warehouse.postgres.warehouse",
    "dag.openlineage",
    "plugin.api",
}


def nodes(kind):
    return [(path, node) for path, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def test_there_is_no_import_circle_even_for_types_or_inside_functions():
    imports = grimp.build_graph(PACKAGE, cache_dir=None)
    assert len(imports.modules) == len(TREES)
    graphlib.TopologicalSorter(
        {name: imports.find_modules_directly_imported_by(name) for name in imports.modules}
    ).prepare()


def test_functions_import_only_the_api_and_what_is_heavy():
    late = {
        f"{node.module}.{alias.name}" if node.module.endswith(".core") else node.module
        for _, function in nodes(ast.FunctionDef | ast.AsyncFunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.ImportFrom) and node.module.startswith(PACKAGE)
        for alias in node.names
    }
    assert {name.removeprefix(f"{PACKAGE}.") for name in late} <= IMPORTED_LATE


def test_only_the_loader_and_the_readers_of_csv_know_a_particular_kind():
    classes = {kind.__name__ for kind in KINDS.values()}
    knowing = {
        path
        for path, node in nodes(ast.ImportFrom)
        if "kinds" in node.module and classes & {a.name for a in node.names}
    }
    knowing |= {
        path
        for path, node in nodes(ast.Compare)
        if any(getattr(v, "value", "") in KINDS.keys() - {"VIEW"} for v in node.comparators)
    }
    assert {path for path in knowing if not path.startswith(("core/model/kinds/", "core/loaders/sqlmesh/"))} == {
        "core/render/seeds.py",
        "core/checks/unit/fixtures.py",
    }


def test_no_private_module_of_airflow_is_imported():
    assert [
        (path, node.module)
        for path, node in nodes(ast.ImportFrom)
        if node.module.startswith("airflow.") and "._" in node.module
    ] == []


@pytest.mark.parametrize("front", [MeshDag, MeshTaskGroup])
def test_each_argument_is_named_and_documented(front):
    arguments = set(inspect.signature(front.__init__).parameters) - {"self"}
    assert {"project", "select", "mode", "assets", "model_args"} <= arguments
    assert {name for name in arguments if f":param {name}:" not in front.__doc__} == set()
