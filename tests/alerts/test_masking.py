"""Airflow masks each secret that a Python model could print, whenever the engine learns it."""

from tests.dag.conftest import in_airflow
from tests.project.support import write

__all__ = ["in_airflow"]

MODEL = """
import os
from airflow.providers.common.compat.sdk import redact
from sqlmesh import model

@model("s.a", kind="FULL", columns={"n": "int"})
def execute(context, **kwargs):
    secrets = [os.environ["CRM_TOKEN"], *os.environ["CRM_PRIVATE_KEY"].splitlines(), context.var("api_token")]
    print("printed:", *map(redact, secrets))
    return "SELECT 1 AS n"
"""


def test_a_secret_that_only_a_python_model_reads_is_masked(in_airflow, tmp_path):
    config = "model_defaults: {dialect: duckdb}\nvariables: {api_token: \"{{ env_var('API') }}\"}"
    write(tmp_path / "shop", {"config.yaml": config, "models/a.py": MODEL})
    printed = in_airflow(
        f"""
        from airflow_provider_mesh.cli import main
        from airflow_provider_mesh.hooks.mesh import MeshHook

        hook = MeshHook({str(tmp_path / "shop")!r})
        hook.config
        main(["--paths", str(hook.root), "plan", "--auto-apply"])
        """,
        CRM_TOKEN="plum-kettle-42",
        CRM_PRIVATE_KEY="first-line-1\nsecond-line-2",
        API="pear-teapot-7",
    )
    assert "printed: *** *** *** ***" in printed
