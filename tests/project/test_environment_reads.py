"""What project Python reads from the environment is masked, and invalidates the manifest."""

import os
from unittest import mock

import pytest

from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.loaders import manifest_maker
from airflow_provider_mesh.core.loaders.manifest_cache import read_manifest
from tests.conformance.player import Player
from tests.project.support import CONFIG, PLAN, build, model, rows, write

FAILING = """
import os
from sqlmesh import model
@model("s.a", kind="FULL", columns={{"v": "int"}})
def execute(context, **kwargs):
    {}
    raise RuntimeError(f"cannot log in to postgres with {{value}}.")
"""
CONFIG_PY = """
import os
from sqlmesh.core.config import Config, ModelDefaultsConfig
{}
config = Config(model_defaults=ModelDefaultsConfig(dialect="duckdb", start="2024-01-01", cron=cron))
"""


@pytest.fixture(autouse=True)
def restored_environment():
    with mock.patch.dict(os.environ, PGPASSWORD="postgres"):
        yield


@pytest.mark.parametrize(
    ("line", "env", "files", "shown"),
    [
        ('value = os.environ["crm".upper() + "_URL"]', {"CRM_URL": "x://me:sesame@db"}, {}, "x://me:***@db"),
        ('value = os.getenv("erp".upper() + "_PASSWORD")', {"ERP_PASSWORD": "sesame"}, {}, "***"),
        ('value = os.environ["hr".upper() + "_PASSWORD"]', {}, {".env": "HR_PASSWORD=sesame"}, "***"),
        ('value = os.environ.copy()["erp".upper() + "_PASSWORD"]', {"ERP_PASSWORD": "Tr0ub4dor"}, {}, "***"),
        ('value = os.environ.pop("erp".upper() + "_PASSWORD")', {}, {".env": "ERP_PASSWORD=sesame"}, "***"),
        (
            'import dotenv; dotenv.load_dotenv("prod.env"); value = os.popen("echo $API_TOKEN").read().strip()',
            {},
            {"prod.env": "API_TOKEN=tok_abcdefghijklmnop"},
            "***",
        ),
        (
            "import concurrent.futures as f; value = f.ThreadPoolExecutor().submit(os.getenv, 'a_pw'.upper()).result()",
            {"A_PW": "sesame"},
            {},
            "***",
        ),
    ],
)
def test_a_secret_is_masked_however_it_is_read(tmp_path, line, env, files, shown):
    player = Player(write(tmp_path, CONFIG | files | {"models/a.py": FAILING.format(line)}))
    with pytest.raises(AssertionError):
        player.run(PLAN, env=env)
    assert f"cannot log in to postgres with {shown}." in player.output


def test_a_secret_that_the_config_reads_by_a_computed_name_is_not_stored(tmp_path):
    config = CONFIG_PY.format("cron = '@daily'").replace(
        "Config(model", "Config(variables={'auth': 'Bearer ' + os.environ['prod_token'.upper()]}, model"
    )
    files = {"config.py": config, "models/a.sql": model("s.a", "SELECT length(@auth) AS v")}
    player = build(tmp_path, files, env={"PROD_TOKEN": "sesame"})
    assert rows(player, "FROM s.a") == [(13,)]
    assert "sesame" not in str(rows(player, "FROM mesh.definitions"))
    os.environ.get("PGPASSWORD")
    assert secrets.mask("postgres") == "postgres"


@pytest.mark.parametrize(
    ("line", "is_kept"),
    [
        ("cron = os.environ.get('shop_cron'.upper(), '@daily')", True),
        ("import dotenv; dotenv.load_dotenv('a.env'); cron = os.getenv('shop_cron'.upper(), '@daily')", True),
        ("cron = os.environ.copy().get('shop_cron'.upper(), '@daily')", False),
        ("cron = {**os.environ}.get('shop_cron'.upper(), '@daily')", False),
    ],
)
def test_the_manifest_follows_the_variables_that_the_config_reads(tmp_path, monkeypatch, line, is_kept):
    files = {"config.py": CONFIG_PY.format(line), "a.env": "A=1", "models/a.sql": model("s.a", "SELECT 1 AS v")}
    root = write(tmp_path / "shop", files)

    def cron():
        return read_manifest(root, None, tmp_path / "cache").nodes[0].cron[0]

    assert cron() == "@daily"
    monkeypatch.setenv("SHOP_CRON", "@hourly")
    assert cron() == "@hourly"
    monkeypatch.delenv("SHOP_CRON")
    assert cron() == "@daily"
    monkeypatch.setenv("UNRELATED", "1")
    with mock.patch.object(manifest_maker, "make_manifest", wraps=manifest_maker.make_manifest) as make:
        assert cron() == "@daily"
    assert make.called != is_kept
