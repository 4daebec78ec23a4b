"""`mesh migrate` in a process that kills itself. It is apart from the tests so that the child does not load Airflow."""

import os
import signal

import duckdb
import psycopg

from airflow_provider_mesh.cli import main

_WRITES = ("CREATE", "ALTER", "DROP", "INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE")


def migrate(folder, point):
    """Dies at `point`, which is "after write N", "before commit" or "after commit", as the driver sees them."""
    writes = 0

    def reach(here):
        if here == point:
            os.kill(os.getpid(), signal.SIGKILL)

    def watching(execute):
        def watched(connection, statement, *arguments, **options):
            nonlocal writes
            text = (statement.decode() if isinstance(statement, bytes) else str(statement)).lstrip().upper()
            if text.startswith("COMMIT"):
                reach("before commit")
            result = execute(connection, statement, *arguments, **options)
            if text.startswith("COMMIT"):
                reach("after commit")
            if text.startswith(_WRITES):
                writes += 1
                reach(f"after write {writes}")
            return result

        return watched

    for driver in (duckdb.DuckDBPyConnection, psycopg.Cursor):
        driver.execute = watching(driver.execute)
    return main(["-p", str(folder), "migrate"])
