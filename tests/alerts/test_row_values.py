"""An error that quotes a row says all but the value, everywhere but in a terminal."""

import base64
import json
import random
import string
import zlib
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from trino.exceptions import TrinoUserError

from airflow_provider_mesh.core.common import row_values
from airflow_provider_mesh.core.execution.causes import failure_of
from airflow_provider_mesh.core.execution.session import open_session
from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.core.warehouse.base import WarehouseError
from airflow_provider_mesh.core.warehouse.duckdb import IN_MEMORY
from tests.engine.harness import Shop
from tests.postgres.conftest import postgres
from tests.postgres.player import PostgresPlayer

__all__ = ["postgres"]

NAME, NUMBER = "zelda", 4111222
TABLES = f"""
    CREATE TABLE people AS SELECT '{NAME}'::TEXT AS who, {NUMBER} AS card;
    CREATE TABLE kept (who TEXT PRIMARY KEY, card INT NOT NULL CHECK (card > 0))
"""
TWICE = "INSERT INTO kept SELECT * FROM people UNION ALL SELECT * FROM people"
PYTHON = """
from sqlmesh import model

@model("s.a", kind="FULL", columns={{"n": "int"}})
def execute(context, **kwargs):
    [who] = context.fetchdf("SELECT who FROM raw.people")["who"]
    {statement}
"""


def refused(warehouse, statement):
    with pytest.raises(WarehouseError) as caught:
        warehouse.execute(statement)
    return failure_of("s.a", caught.value)


def assert_says(failure, words):
    assert words in failure.cause
    assert (row_values.HOW_TO_SEE in failure.cause) == ("[hidden]" in failure.cause)
    assert [value for value in (NAME, str(NUMBER)) if value in failure.cause + failure.traceback] == []


@pytest.mark.parametrize(
    "statement, words",
    [
        ("SELECT who::INT FROM people", "Could not convert string [hidden] to INT32"),
        ("SELECT who::DECIMAL(5, 2) FROM people", "string [hidden] to DECIMAL(5,2)"),
        ("SELECT who::DATE FROM people", "[hidden], expected format is (YYYY-MM-DD)"),
        ("SELECT card::SMALLINT FROM people", "Type INT32 with value [hidden] can't be cast"),
        ("SELECT card * card FROM people", "Overflow in multiplication of INT32 ([hidden])"),
        ("SELECT strptime(who, '%Y') FROM people", "Could not parse string [hidden] according to format"),
        ("SELECT timezone(who, now()) FROM people", "Unknown TimeZone [hidden]"),
        ("SELECT ('{\"a\": ' || who || '}')::JSON FROM people", "Malformed JSON"),
        ("SELECT error('no luck with ' || who) FROM people", "no luck with [hidden]"),
        (TWICE, "duplicate key [hidden]"),
        ("INSERT INTO kept SELECT who, NULL FROM people", "NOT NULL constraint failed: kept.card"),
        ("SELECT amount FROM people", 'Referenced column "amount"'),
    ],
)
def test_an_error_of_duckdb(statement, words):
    with closing(IN_MEMORY.open(Path())) as warehouse:
        warehouse.execute(TABLES)
        assert_says(refused(warehouse, statement), words)


@pytest.mark.parametrize(
    "statement, words",
    [
        ("SELECT who::INT FROM people", "invalid input syntax for type integer: [hidden]"),
        ("SELECT who::JSON FROM people", "Token [hidden] is invalid"),
        ("SELECT make_date(2020, card, 1) FROM people", "date field value out of range: [hidden]"),
        (TWICE, 'constraint "kept_pkey"\nKey (who)=[hidden] already exists'),
        ("INSERT INTO kept SELECT who, NULL FROM people", 'column "card" of relation "kept" violates not-null'),
        ("INSERT INTO kept SELECT who, -card FROM people", '"kept_card_check"\nFailing row contains [hidden]'),
        ("DO $$ BEGIN RAISE 'no luck with %', (SELECT who FROM people); END $$", "no luck with [hidden]"),
        ("SELECT amount FROM people", 'column "amount" does not exist'),
    ],
)
def test_an_error_of_postgres(postgres, tmp_path, monkeypatch, statement, words):
    project = PostgresPlayer(tmp_path, postgres)
    monkeypatch.setenv("PG_PASSWORD", project.env["PG_PASSWORD"])
    project.sql(TABLES, dialect="postgres")
    with open_session(load_config(tmp_path)) as session:
        assert_says(refused(session.warehouse, statement), words)


@pytest.mark.parametrize(
    "name, message, words",
    [
        ("INVALID_CAST_ARGUMENT", f"Cannot cast '{NAME}' to INT", "Cannot cast [hidden] to INT"),
        ("INVALID_CAST_ARGUMENT", f"Value cannot be cast to date: {NAME}", "cast to date: [hidden]"),
        ("NUMERIC_VALUE_OUT_OF_RANGE", f"Out of range for smallint: {NUMBER}", "for smallint: [hidden]"),
        ("COLUMN_NOT_FOUND", "line 1:8: Column 'amount' cannot be resolved", "Column 'amount'"),
    ],
)
def test_an_error_of_trinos_driver(name, message, words):
    try:
        try:
            raise TrinoUserError({"errorName": name, "errorType": "USER_ERROR", "message": message})
        except TrinoUserError as error:
            raise WarehouseError(error.message) from error
    except WarehouseError as error:
        assert_says(failure_of("s.a", error), words)


def in_a_group(who):
    error = ValueError(f"two\nlines about {who}")
    error.add_note(f"while reading {who}")
    raise ExceptionGroup("several", [error])


def unknown_customer(who):
    raise LookupError(f"unknown customer {who}, sorry")


@pytest.mark.parametrize(
    "function, words",
    [
        (int, "invalid literal for int() with base 10: [hidden]"),
        (lambda who: {}[who], "KeyError: [hidden]"),
        (lambda who: {who: 1}["amount"], "KeyError: 'amount'"),
        (lambda who: who + 1, 'can only concatenate str (not "int") to str'),
        (unknown_customer, "unknown customer [hidden], sorry"),
        (in_a_group, "several"),
    ],
)
def test_an_error_of_python(function, words):
    with pytest.raises(Exception) as caught:
        function(NAME)
    assert_says(failure_of("s.a", caught.value), words)


@pytest.mark.parametrize("in_terminal", [False, True])
def test_no_piece_of_a_value_is_left_whatever_it_holds(in_terminal):
    chance = random.Random(14)
    casts = ["?::INT", "?::DATE", "?::JSON", "?::INT[]", "strptime(?, '%Y')", "error('bad ' || ?)"]
    with closing(IN_MEMORY.open(Path())) as warehouse:
        for _ in range(200):
            pieces = ["q" + "".join(chance.choices(string.ascii_letters + "0189é订", k=7)) for _ in range(4)]
            gaps = chance.choices([" ", "'", '"', "' ", '" ', "\n", ") ", "=(", ", ", "@", ": ", "\\", "' to "], k=4)
            value = "".join(piece + gap for piece, gap in zip(pieces, gaps, strict=True))
            with pytest.raises(WarehouseError) as caught, row_values.shown() if in_terminal else nullcontext():
                warehouse.fetch(f"SELECT {chance.choice(casts)}", [value])
            failure = failure_of("s.a", caught.value)
            assert [piece for piece in pieces if piece in failure.cause + failure.traceback] == [], value


FAILING = {
    "cast": {"models/a.sql": "MODEL (name s.a, kind FULL); SELECT who::INT AS n FROM raw.people"},
    "python": {"models/a.py": PYTHON.format(statement="raise ValueError(f'no account for {who}')")},
    "duplicate key": {
        "models/a.sql": "MODEL (name s.a, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key who));"
        "SELECT who FROM raw.people, range(2)"
    },
    "audit that cannot run": {
        "models/a.sql": "MODEL (name s.a, kind FULL, audits (forall(criteria := who::INT > 0))); FROM raw.people"
    },
    "seed": {
        "models/a.sql": "MODEL (name s.a, kind SEED (path '../seeds/a.csv'), columns (n INT))",
        "seeds/a.csv": f"n\n1\n{NAME}\n",
    },
    "ragged seed": {
        "models/a.sql": "MODEL (name s.a, kind SEED (path '../seeds/a.csv'))",
        "seeds/a.csv": f"n,m\n1,2\n3,4,{NAME}\n",
    },
}
HELD = {"models/a.sql": "MODEL (name s.a, kind FULL, audits (forall(criteria := who = ''))); FROM raw.people"}


def shop_with(files, folder, server, config=""):
    shop = Shop.alerting(folder, server, config)
    shop.sql(f"CREATE TABLE raw.people AS SELECT '{NAME}' AS who")
    shop.write(files)
    return shop


def variables_of(shop):
    """All that the Variables hold, with the Models page's unpacked."""
    texts = shop.scheduler.variables.values()
    packed = [json.loads(text)["secret"] for text in texts if text.startswith('{"secret"')]
    return "".join([*texts, *(zlib.decompress(base64.b64decode(text)).decode() for text in packed)])


@pytest.mark.parametrize("files", [*FAILING.values(), HELD], ids=[*FAILING, "failed audit"])
def test_a_dag_shows_the_value_nowhere(tmp_path, server, files):
    shop = shop_with(files, tmp_path, server)
    run = shop.dag(3)
    alerts = "".join(post.body.decode() for post in server.posts)
    xcoms = "".join(text for instance in run.instances.values() for text in instance.xcoms.values())
    places = {"log": run.log, "alerts": alerts, "xcoms": xcoms, "variables": variables_of(shop)}
    assert [place for place, text in places.items() if NAME in text or "s.a" not in text] == []
    assert (row_values.HOW_TO_SEE in alerts) == (files is not HELD)


@pytest.mark.parametrize("files", FAILING.values(), ids=FAILING)
def test_a_terminal_shows_the_value_and_its_alert_does_not(tmp_path, server, files):
    shop = shop_with(files, tmp_path, server)
    shop.plan(3, ok=False, mentions=[NAME])
    alerts = "".join(post.body.decode() for post in server.posts)
    assert NAME not in alerts
    # A plan that is refused sends no alert.
    assert (row_values.HOW_TO_SEE in alerts) == ("seeds/a.csv" not in files)


@pytest.mark.parametrize("files", [*FAILING.values(), HELD], ids=[*FAILING, "failed audit"])
def test_include_rows_puts_the_value_into_the_alert(tmp_path, server, files):
    shop_with(files, tmp_path, server, "alerts: {include_rows: true}").dag(3)
    assert NAME in server.posts[0].json["message"]
