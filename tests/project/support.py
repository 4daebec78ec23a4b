"""Small projects, written to a folder and then loaded or built."""

from textwrap import dedent

from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.core.loaders.registry import load_project
from tests.conformance.player import DEFAULT_CONFIG, Player

PLAN = "plan --auto-apply --no-prompts --execution-time 2024-01-03"
CONFIG = {"config.yaml": DEFAULT_CONFIG}


def write(folder, files):
    """A file is text, which is dedented, or bytes."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
    return folder


def load(folder, files):
    return load_project(load_config(write(folder, files)))


def build(folder, files, **options):
    player = Player(write(folder, files))
    player.run(PLAN, **options)
    return player


def columns(player, view):
    return [row[0] for row in player.rows(f"SELECT column_name FROM (DESCRIBE {view})")]


def rows(player, query, database="warehouse.duckdb"):
    return [tuple(row) for row in player.rows(query, database)]


def model(name, query, properties="kind FULL"):
    return f"MODEL (name {name}, {properties});\n{query}"
