"""`mesh init`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from airflow_provider_mesh.cli.output import say
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.loaders.files import CONFIG_NAMES


def init(context: typer.Context, warehouse: Annotated[str, typer.Argument()] = "duckdb") -> None:
    """Write a small starter project into the folder."""
    if warehouse.lower() != "duckdb":
        raise MeshError("the starter project runs on duckdb. Run `mesh init duckdb`, and then change its gateway.")
    root, starter = context.obj.root.resolve(), Path(__file__).parents[1] / "starter"
    paths = sorted(file.relative_to(starter) for file in starter.rglob("*") if file.suffix in (".sql", ".csv", ".yaml"))
    if taken := [path for path in (*paths, *CONFIG_NAMES) if (root / path).exists()]:
        raise MeshError(f"{taken[0]} already exists, so nothing was written. Start in an empty folder.")
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        text = (starter / path).read_text(encoding="utf-8")
        text = text.replace("project: starter", f"project: {json.dumps(root.name)}")
        (root / path).write_text(text, encoding="utf-8")
        say(f"wrote {path}")
    say("Next: mesh plan", "success")
