"""The cached shape of a project follows what its Python reads."""

import time
from unittest import mock

import pytest

from airflow_provider_mesh.core.loaders import manifest_maker
from airflow_provider_mesh.core.loaders.manifest_cache import read_manifest
from airflow_provider_mesh.core.render.python import code
from tests.dag.driver import clock
from tests.project.support import write

MODEL = """
from sqlmesh import model
{}

@model("s.a", cron=CRON, columns={{"n": "int"}})
def execute(context, **kwargs): ...
"""
IMPORT = "from lib.schedule import CRON"
CONFIG = f"""
from sqlmesh.core.config import *
{IMPORT}
config = Config(model_defaults=ModelDefaultsConfig(cron=CRON))
"""
MACRO = f"from sqlmesh import macro\n{IMPORT}\n@macro()\ndef tick(evaluator): return repr(CRON)"


@pytest.fixture
def manifest_with(tmp_path):
    return lambda files: read_manifest(write(tmp_path / "shop", files), None, tmp_path / "cache")


@pytest.mark.parametrize(
    "files",
    [
        pytest.param({"models/a.py": MODEL.format(IMPORT)}, id="a model"),
        pytest.param({"config.py": CONFIG, "models/a.sql": "MODEL (name s.a); SELECT 1 AS n"}, id="the config"),
        pytest.param({"macros/m.py": MACRO, "models/a.sql": "MODEL (name s.a, cron @tick()); SELECT 1"}, id="a macro"),
    ],
)
def test_an_edit_to_a_helper_of_a_helper_changes_the_shape(manifest_with, files):
    first = manifest_with(files | {"lib/schedule.py": "from .deep.b import CRON", "lib/deep/b.py": "CRON = '@daily'"})
    second = manifest_with({"lib/deep/b.py": "CRON = '@hourly'"})
    assert (first.nodes[0].cron[0], second.nodes[0].cron[0]) == ("@daily", "@hourly")
    assert first.content != second.content
    with mock.patch.object(manifest_maker, "make_manifest") as make:
        assert manifest_with({"lib/unused.py": ""}) == second
    make.assert_not_called()


def test_a_helper_that_is_added_and_then_mended_brings_its_model_back(manifest_with):
    assert manifest_with({"models/a.py": MODEL.format(IMPORT)}).nodes[0].cron is None
    assert manifest_with({"lib/schedule.py": "CRON = ("}).nodes[0].cron is None
    assert manifest_with({"lib/schedule.py": "CRON = '@hourly'"}).nodes[0].cron[0] == "@hourly"


def test_whatever_else_python_reads_is_followed_within_five_minutes(manifest_with, monkeypatch):
    manifest_with({"models/a.py": MODEL.format("CRON = open('cron.txt').read()"), "cron.txt": "@daily"})
    # Airflow parses in a new process, which has imported nothing yet.
    monkeypatch.setattr(code, "_loaded", {})
    with clock(time.time() + 301):
        assert manifest_with({"cron.txt": "@hourly"}).nodes[0].cron[0] == "@hourly"
