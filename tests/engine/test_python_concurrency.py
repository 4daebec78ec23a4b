"""Python models that use asyncio or a pool of threads."""

from pathlib import Path

import pytest

from airflow_provider_mesh.core.render.python.code import Code
from airflow_provider_mesh.core.warehouse.base import Cancelled

MODEL = """
import asyncio
from concurrent.futures import ThreadPoolExecutor
from sqlmesh import model

@model("s.{name}", kind="FULL", columns={{"n": "int"}})
def execute(context, **kwargs):
    {body}
"""
POOL = """query = "SELECT {} AS n FROM range(200000) AS t(i) ORDER BY i DESC LIMIT 1"
    with ThreadPoolExecutor(3) as pool:
        yield from pool.map(context.fetchdf, map(query.format, range(30)))
"""


@pytest.mark.parametrize("threads", [1, 4])
def test_a_cancelled_coroutine_fails_only_its_model(shop, threads):
    shop.write({"models/a.py": MODEL.format(name="a", body="raise asyncio.CancelledError")})
    shop.model("b", "SELECT 1 AS n")
    shop.plan(3, f"--threads {threads}", ok=False, mentions=["models/a.py:8: CancelledError", "built s.b"])


@pytest.mark.parametrize("stop", [KeyboardInterrupt, Cancelled, BaseException])
def test_an_order_to_stop_passes_through(stop):
    with pytest.raises(stop) as raised, Code(Path("/shop"), {}).running():
        raise stop
    assert raised.type is stop


@pytest.mark.parametrize("threads", [1, 4])
def test_a_models_threads_take_turns_on_its_connection(shop, threads):
    shop.write({f"models/{name}.py": MODEL.format(name=name, body=POOL) for name in "ab"})
    shop.plan(3, f"--threads {threads}")
    assert shop.values("s.a", "n") == shop.values("s.b", "n") == list(range(30))
