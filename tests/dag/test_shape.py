"""What parsing a DAG file gives. No Airflow service runs here."""

from datetime import timedelta

import pytest
from airflow.sdk import DAG, BaseSensorOperator

from airflow_provider_mesh import MeshDag, MeshTaskGroup


def model(name, properties="", query="SELECT 1 AS n"):
    return f"MODEL (name {name}, kind FULL, {properties}); {query}"


CHAIN = {
    "models/a.sql": model("s.a", "audits (not_null(columns := n), unique_values(columns := n)), tags (core)"),
    "models/b.sql": model("s.b", "audits (not_null_non_blocking(columns := n)), owner finance", "SELECT n FROM s.a"),
    "models/c.sql": model("t.c", "cron '@hourly'", "SELECT n FROM s.b"),
}
JOINS_BOTH = "AUDIT (name agree); SELECT * FROM s.a JOIN s.b USING (n) WHERE n < 0"


def waits(dag):
    return {
        task.task_id: sorted(task.upstream_task_ids)
        for task in dag.tasks
        if task.task_id not in ("plan", "promote", "report")
    }


@pytest.mark.parametrize(
    "files, arguments, expected",
    [
        pytest.param(
            CHAIN,
            {},
            {"s.a": ["plan"], "s.a-audits": ["s.a"], "s.b": ["s.a-audits"], "s.b-audits": ["s.b"], "t.c": ["s.b"]},
            id="only a blocking sensor is waited for",
        ),
        pytest.param(
            CHAIN,
            {"sensor_per_audit": True, "select": "tag:core"},
            {"s.a": ["plan"], "s.a-audit-not_null": ["s.a"], "s.a-audit-unique_values": ["s.a"]},
            id="a sensor for each audit",
        ),
        pytest.param(
            CHAIN,
            {"exclude": ["s.b"], "group_by_schema": True},
            {"s.a": ["plan"], "s.a-audits": ["s.a"], "t.c": ["s.a-audits"]},
            id="order holds across a model that is left out",
        ),
        pytest.param(
            {
                "models/a.sql": model("s.a", "audits (agree)"),
                "models/b.sql": model("s.b", query="SELECT n FROM s.a"),
                "audits/agree.sql": JOINS_BOTH,
            },
            {},
            {"s.a": ["plan"], "s.b": ["s.a"], "s.a-audit-agree": ["s.a", "s.b"]},
            id="F18 an audit that reads a descendant",
        ),
        pytest.param(
            {
                "models/a.sql": model("s.a", "audits (agree)"),
                "models/b.sql": model("s.b"),
                "audits/agree.sql": JOINS_BOTH,
            },
            {},
            {"s.b": ["plan"], "s.a": ["s.b"], "s.a-audits": ["s.a"]},
            id="a table that an audit reads comes first",
        ),
        pytest.param(
            {
                "external_models.yaml": "- {name: raw.t, audits: [{name: not_null, columns: [n]}]}",
                "models/e.sql": "MODEL (name s.e, kind EMBEDDED); SELECT n FROM raw.t",
                "models/a.sql": model("s.a", query="SELECT n FROM s.e"),
            },
            {},
            {"raw.t-audits": ["plan"], "s.a": ["raw.t-audits"]},
            id="an audited source is a gate",
        ),
        pytest.param(
            {"models/a.sql": "SELECT * FROM b", "models/b.sql": "SELECT * FROM a", "models/c.sql": "SELECT * FROM b"},
            {},
            {"models.a": ["plan"], "models.b": ["plan"], "models.c": ["models.b"]},
            id="a cycle is red tasks, not an import error",
        ),
    ],
)
def test_shape(write, files, arguments, expected):
    dag = MeshDag("shop", write(files), **arguments)
    assert waits(dag) == expected
    assert dag.get_task("promote").upstream_task_ids == {"plan", *expected}
    assert [task.task_id for task in dag.leaves] == ["report"]


def test_arguments_reach_their_tasks(write):
    def theirs(context):
        pass

    dag = MeshDag(
        "shop",
        write(CHAIN),
        default_args={"retries": 2, "on_failure_callback": theirs},
        on_failure_callback=theirs,
        operator_args={"queue": "sql", "timeout": 60},
        model_args={"tag:core": {"pool": "heavy"}},
    )
    sensor = dag.get_task("s.a-audits")
    assert isinstance(sensor, BaseSensorOperator)
    assert (sensor.timeout, sensor.mode) == (60, "reschedule")
    assert [dag.get_task(name).pool for name in ("s.a", "s.b")] == ["heavy", "default_pool"]
    assert (dag.get_task("s.b").owner, dag.get_task("s.b").retries, dag.get_task("report").retries) == ("finance", 2, 0)
    assert all(task.queue == "sql" and theirs in task.on_failure_callback for task in dag.tasks)
    assert theirs in dag.on_failure_callback
    assert dag.timetable.summary == "@daily, @hourly"


def test_plain_selects_have_their_own_defaults(write):
    dag = MeshDag("shop", write({"models/a.sql": "-- name: Orders\nSELECT 1 AS n"}))
    task = dag.get_task("models.a")
    assert (dag.timetable.summary, dag.max_active_tasks) == ("0 */4 * * *", 4)
    assert (task.execution_timeout, task.task_display_name) == (timedelta(hours=4), "Orders")


def test_any_name_gets_a_lasting_task_id(write):
    names = ['sales."注文"', 'sales."顧客"', 'sales."net total"', "sales.net_total", 'sales."a..b/c"']
    root = write({f"models/{n}.sql": model(name) for n, name in enumerate(names)})
    ids = {task.task_display_name: task.task_id for task in MeshDag("shop", root).tasks}
    assert len(set(ids.values())) == len(names) + 3
    assert {"sales.注文", 'sales."net total"'} < ids.keys()
    write({"models/new.sql": model('sales."net-total"')})
    assert ids.items() < {task.task_display_name: task.task_id for task in MeshDag("shop", root).tasks}.items()


def test_the_cache_follows_content_and_environment_and_survives_damage(write, tmp_path, monkeypatch):
    config = "variables: {layer: {{ env_var('LAYER', 'a') }}, token: {{ env_var('ONLY_ON_WORKERS') }} }"
    root = write({"config.yaml": config, "models/m.sql": model("@{layer}.m")})
    assert list(waits(MeshDag("shop", root))) == ["a.m"]
    monkeypatch.setenv("LAYER", "b")
    assert list(waits(MeshDag("shop", root))) == ["b.m"]
    write({"models/m.sql": model("@{layer}.n")})
    assert list(waits(MeshDag("shop", root))) == ["b.n"]
    for file in (tmp_path / "home").rglob("*.json"):
        file.write_text('{"project": 1')
    assert list(waits(MeshDag("shop", root))) == ["b.n"]
    write({"config.yaml": "gateways: ["})
    assert list(waits(MeshDag("shop", root))) == ["b.n"]
    assert sorted(path.name for path in root.rglob("*")) == ["config.yaml", "m.sql", "models"]


def test_two_groups_in_one_dag(write):
    root = write(CHAIN)
    with DAG("host") as dag:
        first = MeshTaskGroup("first", project=root, select="s.*", group_by_schema=True)
        first >> MeshTaskGroup("second", project=root, exclude="s.*", group_by_schema=True)
    assert dag.get_task("second.plan").upstream_task_ids == {"first.report"}
    assert dag.get_task("second.t.c").upstream_task_ids == {"second.plan"}


@pytest.mark.parametrize(
    "assets, silent", [(True, []), (False, ["s.a", "s.b", "t.c"]), ("s.*", ["t.c"]), (["tag:core", "t.c"], ["s.b"])]
)
def test_assets_can_be_chosen(write, assets, silent):
    assert sorted(MeshDag("shop", write(CHAIN), assets=assets).get_task("promote").spec.without_asset) == silent


def test_what_follows_a_single_task_waits_for_it_and_not_for_its_assets(write):
    with DAG("host"):
        export = MeshTaskGroup(project=write(CHAIN), mode="single") >> BaseSensorOperator(task_id="export")
    assert export.upstream_task_ids == {"mesh.run"}


@pytest.mark.parametrize(
    "arguments, message",
    [({"catchup": True}, "needs no catchup"), ({"mode": "fast"}, "'single'"), ({"environment": "a b"}, "cannot name")],
)
def test_wrong_arguments(write, arguments, message):
    with pytest.raises(ValueError, match=message):
        MeshDag("shop", write(CHAIN), **arguments)


@pytest.mark.slow
def test_a_cached_parse_loads_no_engine_and_is_the_same_everywhere(write, in_airflow):
    root = write(
        CHAIN | {"config.yaml": "model_defaults: {start: 3 days ago}\nnotification_targets: [{type: console}]"}
    )
    script = """
        import sys
        import airflow.plugins_manager
        from airflow.providers.common.compat.sdk import SkipMixin

        airflows_own = set(sys.modules)
        from airflow_provider_mesh import MeshDag, plugin

        dag = MeshDag("shop", "shop")
        loaded = sys.modules.keys() - airflows_own
        print(sorted({"sqlglot", "duckdb", "fastapi", "airflow_provider_mesh.core.api"} & loaded))

        from airflow.serialization.serialized_objects import LazyDeserializedDAG

        print(LazyDeserializedDAG.from_dag(dag).hash, dag.fileloc == __file__)
    """
    cold, warm, again = (in_airflow(script, PYTHONHASHSEED=seed).splitlines() for seed in "123")
    assert (cold[0], warm[0]) == ("['sqlglot']", "[]")
    assert cold[1] == warm[1] == again[1]
    assert cold[1].endswith("True")
    assert not list(root.glob("*.duckdb"))


@pytest.mark.parametrize("running, made", [("s.b-audits", ["s.b", "s.b-audits"]), ("promote", None)])
def test_a_models_task_makes_no_other_unless_the_file_asks_for_it(write, monkeypatch, running, made):
    root = write(CHAIN)
    everything = sorted(waits(MeshDag("shop", root)))
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "shop")
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", running)
    dag = MeshDag("shop", root)
    assert sorted(waits(dag)) == (made or everything)
    assert (dag.get_task("s.a-audits").subject, dag.task_dict["t.c"].subject) == ("s.a", "t.c")
    assert not dag.has_task("s.nothing")
    with DAG("shop"):
        monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", f"mesh.{running}")
        assert MeshTaskGroup(project=root).get_child_by_label("t.c").task_id == "mesh.t.c"
