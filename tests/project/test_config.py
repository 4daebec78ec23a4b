import logging
import os

import pytest

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.loaders.config.config import load_config
from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.project.support import PLAN, build, load, model, rows, write
from tests.servers import Mailbox

IN_YAML = """
    gateways:
      other: {connection: {type: bigquery}}
      local:
        connection: {type: duckdb, database: db/shop.duckdb, secrets: [], filesystems: []}
        variables: {region: "{{ env_var('REGION', 'eu') }}"}
    default_gateway: local
    model_defaults: {dialect: duckdb, start: 2024-01-01, kind: {name: FULL}, on_destructive_change: warn}
    linter: {enabled: true, rules: [noselectstar]}
    users:
      - username: ann
        roles: [required_approver]
        notification_targets: [{type: console, notify_on: [audit_failure]}]
"""
IN_PYTHON = """
    import os
    from settings import FOLDER
    from sqlmesh.core.config import *
    from sqlmesh.core.model.kind import FullKind, OnDestructiveChange
    from sqlmesh.core.notification_target import ConsoleNotificationTarget, NotificationEvent
    from sqlmesh.core.user import User, UserRole

    local = GatewayConfig(
        connection=DuckDBConnectionConfig(database=FOLDER / "shop.duckdb"),
        variables={"region": os.getenv("REGION", "eu")},
    )
    target = ConsoleNotificationTarget(notify_on={NotificationEvent.AUDIT_FAILURE})
    config = Config(
        gateways={"other": GatewayConfig(connection=BigQueryConnectionConfig()), "local": local},
        model_defaults=ModelDefaultsConfig(
            dialect="duckdb", start="2024-01-01", kind=FullKind(), on_destructive_change=OnDestructiveChange.WARN
        ),
        linter=LinterConfig(enabled=True, rules=["noselectstar"]),
        plan=None,
    ).model_copy(update={"default_gateway": "local"})
    config.users.append(User(username="ann", roles=[UserRole.REQUIRED_APPROVER], notification_targets=[target]))
"""
PYTHON_FILES = {"config.py": IN_PYTHON, "settings.py": "import pathlib\nFOLDER = pathlib.Path('db')"}


def test_config_py_gives_what_yaml_gives(tmp_path):
    in_yaml = load_config(write(tmp_path, {"sqlmesh.yaml": IN_YAML}))
    (tmp_path / "sqlmesh.yaml").unlink()
    in_python = load_config(write(tmp_path, PYTHON_FILES))
    assert in_python.connection == in_yaml.connection
    assert in_python.settings.value == in_yaml.settings.value | {"notification_targets": []}
    assert "REGION" in in_python.environment_variables & in_yaml.environment_variables


def test_config_py_is_read_again_when_the_environment_changes(tmp_path):
    files = PYTHON_FILES | {"models/a.sql": "MODEL (name c.a); SELECT @region AS region"}
    for region in ("eu", "us"):
        player = build(tmp_path, files, env={"REGION": region})
        assert rows(player, "FROM c.a", "db/shop.duckdb") == [(region,)]


@pytest.mark.parametrize(
    ("files", "environment", "expected"),
    [
        pytest.param({}, {}, "project", id="the project's"),
        pytest.param({}, {"X": "007"}, "007", id="the environment, as text"),
        pytest.param({}, {"X": "7"}, 7, id="the environment, as a number"),
        pytest.param({".env": "X='dot env'"}, {"X": "shell"}, "dot env", id=".env over the environment"),
        pytest.param({"home/config.yaml": "env_vars: {X: personal}"}, {}, "personal", id="env_vars"),
        pytest.param({"home/config.yaml": "variables: {x: personal}"}, {}, "personal", id="the user's config"),
        pytest.param({"home/config.yml": "variables: {x: a}"}, {"SQLMESH__VARIABLES__X": "3"}, 3, id="override"),
        pytest.param({}, {"SQLMESH__GATEWAYS__LOCAL__VARIABLES__X": "[1, 2]"}, [1, 2], id="override in a gateway"),
    ],
)
def test_where_a_setting_comes_from(tmp_path, monkeypatch, files, environment, expected):
    monkeypatch.delenv("X", raising=False)
    for name, value in ({"SQLMESH_HOME": str(tmp_path / "home")} | environment).items():
        monkeypatch.setenv(name, value)
    write(tmp_path, files | {"config.yaml": DEFAULT_CONFIG + "variables:\n  x: {{ env_var('X', 'project') }}"})
    assert load_config(tmp_path).variables["x"] == expected
    assert os.environ.get("X") == environment.get("X")


IMPORTS = "from sqlmesh.core.config import *\n"


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"config.yaml": "project: a\nvariabels: {}"}, "config.yaml:2: unknown setting 'variabels'. Did you mean"),
        ({"config.yaml": "\n\nproject: {{ env_var('NO_SUCH') }}"}, "config.yaml:1: the environment variable NO_SUCH"),
        ({"config.yaml": "environment_suffix_target: table"}, "config.yaml:1: environment_suffix_target: this setting"),
        ({"config.yaml": "default_connection:\n  filesystems: [{fs: s3}]"}, "config.yaml:2: default_connection.file"),
        ({"config.yaml": "default_connection:\n  extensions: [{}]"}, "config.yaml:2: default_connection.extensions"),
        ({"config.yaml": "a:\n\tb: 1"}, "config.yaml:2: not valid YAML"),
        ({"config.yaml": "project: a".encode("utf-16")}, "config.yaml:1: the file's encoding is not UTF-8"),
        ({"config.yaml": "", "config.py": ""}, "config.py:1: both config.yaml and config.py exist"),
        ({"config.py": "settings = 1"}, "config.py:1: the file must set a variable named config"),
        ({"config.py": "import os\nos.environ['NO_SUCH']"}, "config.py:2: KeyError: 'NO_SUCH'"),
        ({"config.py": IMPORTS + "config = Config(projcet='a')"}, "config.py:2: unknown setting 'projcet'"),
        ({"config.py": IMPORTS + "config = Config(loader=int)"}, "config.py:2: loader: this setting is not supported"),
        ({"config.py": IMPORTS + "class Mine(ConsoleNotificationTarget): ..."}, "config.py:2: Mine extends a class"),
    ],
)
def test_mistake_has_file_line_and_cause(tmp_path, files, error):
    with pytest.raises(MeshError) as raised:
        load_config(write(tmp_path, files))
    assert str(raised.value).startswith(error)


def test_a_password_arrives_whole_and_is_never_shown(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "airflow_provider_mesh")
    password = "pa$$w#rd: 1"
    config = """
        notification_targets:
          - type: smtp
            host: 127.0.0.1
            port: {{ env_var('PORT') }}
            user: me
            password: {{ env_var('PW') }}
            tls: none
            allow_plaintext_password: true
            sender: a@example.com
            recipients: [b@example.com]
    """
    files = {"config.yaml": config, "models/a.sql": f"SELECT error('refused {password}')::INT AS n"}
    with Mailbox(login=("me", password)) as mailbox:
        player = build(tmp_path, files, ok=False, mentions=["refused ***"], env={"PW": password, "PORT": mailbox.port})
    [mail] = mailbox.messages
    assert password not in f"{mail} {player.output} {caplog.text}"


@pytest.mark.parametrize(
    ("variable", "secret"),
    [
        ("api_token: {{ env_var('PLAIN') }}", "s3cr'et-value"),
        ("api_token: {{ env_var('PLAIN') }}", "918273645"),
        ("pin: {{ env_var('CARD_SECRET') }}", "564738291"),
    ],
)
def test_a_secret_variable_reaches_the_query_but_not_state_or_logs(tmp_path, caplog, variable, secret):
    caplog.set_level(logging.DEBUG)
    name = variable.partition(":")[0]
    files = {
        "config.yaml": f"{DEFAULT_CONFIG}variables:\n  {variable}",
        "models/a.sql": model("c.a", f"SELECT length(@{name}) AS n", f"kind FULL, description @{name}"),
    }
    player = build(tmp_path, files, env={"PLAIN": secret, "CARD_SECRET": secret})
    assert rows(player, "FROM c.a") == [(len(secret),)]
    tables = rows(player, "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'mesh'")
    state = [player.rows(f'SELECT t::TEXT FROM mesh."{table}" AS t') for (table,) in tables]
    assert "length(" in str(state)
    assert secret[-6:] not in f"{state} {player.output} {caplog.text}"


def test_a_variable_that_only_sounds_secret_still_names_a_parent(tmp_path):
    files = {
        "config.yaml": DEFAULT_CONFIG + "variables: {token_table: transfers, tokens: balances}",
        "models/a.sql": model("c.a", "SELECT 1 FROM raw.@{token_table}, raw.@{tokens}"),
    }
    assert load(tmp_path, files).models["c.a"].parents == ("raw.balances", "raw.transfers")


def test_hooks_run_around_a_plan(tmp_path):
    hooks = """\
before_all: ["CREATE TABLE IF NOT EXISTS main.log AS SELECT 'before ' || @this_env AS line"]
after_all: ["INSERT INTO main.log SELECT 'after ' || @EACH(@schemas, s -> s) || count(*) FROM c.a"]
"""
    player = build(tmp_path, {"config.yaml": DEFAULT_CONFIG + hooks, "models/a.sql": model("c.a", "FROM main.log")})
    assert rows(player, "FROM c.a") == [("before prod",)]
    assert rows(player, "FROM main.log") == [("before prod",), ("after c1",)]


def test_catalogs_and_relative_paths_count_from_the_project(tmp_path):
    project = write(
        tmp_path / "project",
        {
            "config.yaml": "gateways: {local: {connection: {catalogs: {shop: db/shop.duckdb, side: side.duckdb}}}}",
            "data/ids.csv": "id\n1\n",
            "models/a.sql": model("side.raw.ids", "FROM read_csv('data/ids.csv')"),
            "models/b.sql": model("shop.ids", "SELECT id + 1 AS id FROM side.raw.ids"),
        },
    )
    elsewhere = write(tmp_path / "elsewhere", {"data/ids.csv": "id\n99\n"})
    Player(elsewhere).run(f"-p {project} {PLAN}")
    assert rows(Player(project), "FROM side.raw.ids", "side.duckdb") == [(1,)]
    assert rows(Player(project), "FROM shop.shop.ids", "db/shop.duckdb") == [(2,)]
    assert [path.name for path in elsewhere.iterdir()] == ["data"]


def test_ignore_patterns(tmp_path):
    files = {"config.yaml": "ignore_patterns: [models/old/**/*, '*_draft.sql']", "models/a.sql": "SELECT 1"}
    project = load(tmp_path, files | {"models/old/x/b.sql": "(", "models/c_draft.sql": "("})
    assert (list(project.models), project.problems) == (["models.a"], {})


def test_only_a_warehouse_without_a_lock_reads_state_connection(tmp_path):
    def config_with(connection, state):
        (tmp_path / "config.yaml").write_text(
            f"gateways: {{g: {{connection: {connection}, state_connection: {state} }} }}"
        )
        return load_config(tmp_path)

    trino = "{type: trino, host: 127.0.0.1, user: mesh, catalog: lake}"
    assert config_with("{database: own.duckdb}", "{type: mysql}").state_connection is None
    for lockless in (trino, "{database: 'md:shop'}", "{catalogs: {lake: {type: ducklake, path: 'postgres:dbname=x'}}}"):
        assert config_with(lockless, "{database: state.duckdb}").lock_holder.file.name == "state.duckdb"
        for state in ("null", trino):
            with pytest.raises(MeshError, match="Give the gateway a state_connection"):
                assert config_with(lockless, state).lock_holder
