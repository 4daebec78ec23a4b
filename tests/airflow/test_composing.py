"""A project among other DAGs: assets, a sensor, a connection and lineage."""

import json

import duckdb

from tests.airflow.site import day, on_real_airflow

pytestmark = on_real_airflow

SECRET = "s3cr3t-s4lt"
SALES = {
    "models/sales.sql": """
        MODEL (
          name shop.sales,
          kind INCREMENTAL_BY_TIME_RANGE (time_column day),
          audits (accepted_range(column := amount, min_v := 0))
        );
        SELECT day, price * quantity AS amount FROM raw.sales WHERE day BETWEEN @start_date AND @end_date
    """,
    "models/total.sql": "MODEL (name shop.total, kind VIEW); SELECT SUM(amount) AS total FROM shop.sales",
}
SOURCES = f"""
    CREATE SCHEMA raw;
    CREATE TABLE raw.sales AS
    SELECT DATE '{day(0)}' - n::INT AS day, 5 AS price, 2 AS quantity FROM range(1, 9) AS days(n);
"""


def test_one_task_on_an_asset_and_a_connection_with_a_dag_that_waits_for_it(airflow, new_site, tmp_path):
    site, file = new_site("fed"), tmp_path / "elsewhere.duckdb"
    site.write(SALES | {"models/broken.sql": "MODEL (name shop.broken, kind FULL); SELECT error('no luck') AS id"})
    with duckdb.connect(file) as warehouse:
        warehouse.execute(SOURCES)
    airflow.api("POST", "connections", {"connection_id": "lake", "conn_type": "duckdb", "host": str(file)})
    site.deploy(
        source="""
        from airflow.providers.standard.operators.empty import EmptyOperator
        from airflow.sdk import DAG, Asset

        from airflow_provider_mesh import MeshDag, MeshModelSensor

        source, live = Asset("raw_sales"), {"is_paused_upon_creation": False}
        dag = MeshDag("fed", "fed", mode="single", conn_id="lake", schedule=[source], **live)

        with DAG("fed_loader", **live):
            EmptyOperator(task_id="load", outlets=[source])

        with DAG("fed_waiter", **live):
            MeshModelSensor(task_id="wait", project="fed", model="shop.total", conn_id="lake", poke_interval=2)
        """
    )
    waiter = airflow.trigger("fed_waiter")
    airflow.wait_until(lambda: airflow.outcome(waiter).tasks("up_for_reschedule"), "the sensor to wait")
    airflow.trigger("fed_loader")
    [run] = airflow.wait_until(lambda: airflow.runs("fed"), "the project to run on its source's asset")
    outcome = airflow.wait_for_run(run)
    assert (outcome.state, outcome.states) == ("failed", {"run": "failed", "assets": "success"})
    assert airflow.asset_events(run).keys() == {"mesh://fed/prod/shop.sales", "mesh://fed/prod/shop.total"}
    assert airflow.wait_for_run(waiter).state == "success"
    broken = airflow.get("/mesh/dags/fed/model", name="shop.broken").json()
    assert (broken["result"], broken["logs"]["shop.broken"].rpartition("/")[2]) == ("failed", "run")
    assert "no luck" in broken["errors"][0]["cause"]

    # A run that fails before it plans leaves on the page what is known of the models.
    assert site.trigger(select="shop.misspelt")[1].state == "failed"
    assert airflow.get("/mesh/dags/fed/model", name="shop.broken").json()["result"] == "failed"

    site.write({"models/broken.sql": "MODEL (name shop.broken, kind FULL); SELECT 1 AS id"})
    run, outcome = site.trigger()
    assert (outcome.state, outcome.states) == ("success", {"run": "success", "assets": "skipped"})
    assert len(airflow.asset_events(run)) == 3
    assert not (site.root / "warehouse.duckdb").exists()
    with duckdb.connect(file) as warehouse:
        assert warehouse.sql("FROM shop.total").fetchall() == [(80,)]


def test_lineage_is_emitted_and_secrets_are_not(airflow, new_site, tmp_path):
    site, file = new_site("lineage"), tmp_path / "events.jsonl"
    site.configure(extra=f"variables: {{api_token: {SECRET}}}")
    keyed = "MODEL (name shop.keyed, kind FULL, audits (not_null(columns := (id)))); SELECT md5(@api_token), NULL AS id"
    site.write(SALES | {"models/keyed.sql": keyed})
    site.sql(SOURCES)
    site.deploy()
    transport = json.dumps({"type": "file", "log_file_path": str(file), "append": True})
    airflow.cli("dags", "test", "lineage", check=False, env={"AIRFLOW__OPENLINEAGE__TRANSPORT": transport})

    events = [json.loads(line) for line in file.read_text().splitlines()]
    ended = {one["job"]["name"]: one for one in events if one["eventType"] in ("COMPLETE", "FAIL")}
    [source], [sales] = (ended["lineage.shop.sales"][side] for side in ("inputs", "outputs"))
    assert (source["name"], sales["name"]) == ("warehouse.raw.sales", "warehouse.shop.sales")
    assert sales["namespace"] == f"duckdb://{site.root}/warehouse.duckdb"
    assert sales["outputFacets"]["outputStatistics"]["rowCount"] == 8
    assert origins(sales, "amount") == [("warehouse.raw.sales", "price"), ("warehouse.raw.sales", "quantity")]
    assert origins(ended["lineage.shop.total"]["outputs"][0], "total") == [("warehouse.shop.sales", "amount")]
    assert verdicts(sales["facets"]) == {"accepted_range": True}
    assert verdicts(ended["lineage.shop.keyed-audits"]["inputs"][0]["inputFacets"]) == {"not_null": False}

    [run] = airflow.runs("lineage")
    rendered = airflow.api("GET", f"{run.path}/taskInstances/shop.keyed")["rendered_fields"]["sql"]
    assert "MD5('***')" in rendered
    shown = airflow.get("/mesh/dags/lineage/model", name="shop.keyed")
    assert shown.json()["result"] == "held"
    assert SECRET not in rendered + shown.text + file.read_text()


def origins(dataset, column):
    return [(one["name"], one["field"]) for one in dataset["facets"]["columnLineage"]["fields"][column]["inputFields"]]


def verdicts(facets):
    return {one["assertion"]: one["success"] for one in facets["dataQualityAssertions"]["assertions"]}
