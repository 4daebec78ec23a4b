"""A Postgres connection that sets `iam`, with Apache's provider. Only the cloud's answer is made up."""

import json

from tests.dag.conftest import in_airflow
from tests.postgres.server import PASSWORD

__all__ = ["in_airflow"]


def test_the_token_is_the_password_and_a_missing_provider_is_named(in_airflow, postgres, tmp_path):
    connection = {"conn_type": "postgres", "host": "127.0.0.1", "login": "role", "schema": postgres.new_database()}
    printed = in_airflow(
        f"""
        import sys

        from airflow.providers.postgres.hooks.postgres import PostgresHook

        from airflow_provider_mesh.core.common.errors import MeshError
        from airflow_provider_mesh.hooks.mesh import MeshHook

        # So that no cloud is asked, whatever is installed.
        sys.modules["airflow.providers.amazon.aws.hooks.base_aws"] = None
        try:
            MeshHook({str(tmp_path)!r}, conn_id="rds").config
        except MeshError as error:
            print(error)
        PostgresHook.get_aws_iam_token = lambda *_: ("mesh", {PASSWORD!r}, {postgres.port})
        print(MeshHook({str(tmp_path)!r}, conn_id="rds").get_records("SELECT current_user::TEXT"))
        """,
        AIRFLOW_CONN_RDS=json.dumps(connection | {"extra": {"iam": True, "aws_conn_id": "aws"}}),
    )
    refusal, rows = printed.splitlines()
    assert refusal.startswith("the connection rds: it sets iam") and "providers-amazon not installed" in refusal
    assert rows == "[('mesh',)]"
