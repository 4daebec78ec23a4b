"""Damaged files give a `MeshError` with a file and a line. The seed is fixed; MESH_FUZZ sets the number of rounds."""

import contextlib
import os
import random
import re

import pytest

from airflow_provider_mesh.core.common import selectors
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.loaders.files import UNEXPECTED
from tests.project.support import load, write

ROUNDS = int(os.environ.get("MESH_FUZZ", "80"))
SOUND = {"models/sound.sql": "MODEL (name f.sound); SELECT 1 AS a"}
SAMPLES = {
    "models/block.sql": """MODEL (name f.a, kind INCREMENTAL_BY_TIME_RANGE (time_column (day, '%Y-%m-%d'), lookback 2),
        cron '@daily', cron_tz 'UTC', start '2024-01-01', columns (a INT, day DATE), tags [x], grains (a, (a, day)),
        depends_on (f.sound), audits (not_null(columns := (a)), own(n := 1)), blueprints ((x := 1)), dialect duckdb);
        SET threads = 1; SELECT a, @start_date AS day FROM f.sound; AUDIT (name own); FROM @this_model WHERE a > @n""",
    "models/history.sql": """MODEL (name f.h, kind SCD_TYPE_2_BY_COLUMN (unique_key (a), columns [a]),
        partitioned_by a, interval_unit day); WITH c AS (FROM f.sound AS s JOIN t USING (a)) SELECT c.* FROM c
        ORDER BY 1; ON_VIRTUAL_UPDATE_BEGIN; COMMENT ON VIEW @this_model IS 'x'; ON_VIRTUAL_UPDATE_END;""",
    "models/macros.sql": """MODEL (name f.m); @DEF(f, (x, y) -> x + y); SELECT @EACH([1, 2], x -> @f(x, 1) AS c_@{x}),
        @IF(@VAR('v', 1) > 0, @'@{gateway}', @EVAL(1 + 1)), @STAR(f.sound, exclude := [a]), @PIVOT(a, ['x']),
        @SAFE_DIV(a, 2), @REDUCE(@FILTER([1, 2], x -> x > 1), (l, r) -> l + r), @GENERATE_SURROGATE_KEY(a)
        FROM (@UNION('all', f.sound, t)), (@DATE_SPINE('day', '2024-01-01', '2024-01-02')),
        (@DEDUPLICATE(t, [a], ['a DESC'])) @WHERE(TRUE) @AND(a > 1, @SQL('a < 2'))""",
    "models/jinja.sql": """MODEL (name f.j);
        JINJA_QUERY_BEGIN; SELECT {% for x in [1, 2] %}{{ x }}, {% endfor %}{{ var('v', 1) }}; JINJA_END;""",
    "models/plain.sql": "-- name: A\n-- schema: f\n-- unique_key: a, b\n-- lint:\n--   TS0400: allow\nSELECT a FROM t",
    "audits/own.sql": "AUDIT (name own, blocking false, defaults (n = 1), standalone true); FROM t WHERE a > @n",
    "external_models.yaml": """- name: raw.t
  columns: {a: int, b: text}
  audits: [{name: not_null, columns: "[a]"}]
  gateway: ''""",
    "config.yaml": """gateways:
  local:
    connection: {type: duckdb, catalogs: {a: a.db, b: {type: sqlite, path: b.db}}, extensions: [x], secrets: [{k: v}]}
    variables: {v: {{ env_var('NO_SUCH', 1) }}, w: [1]}
default_gateway: local
model_defaults: {dialect: duckdb, kind: {name: FULL}, audits: [not_null(columns := a)], pre_statements: [SET a = 1]}
model_naming: {infer_names: true}
ignore_patterns: [old/*]
""",
}
NOISE = [
    *"()[]{},;'\"`@\\\n\t\0:=-*#&!%|.é",
    "/*",
    "--",
    "->",
    ":=",
    "{{",
    "{%",
    "NULL",
    "()",
    "[]",
    "''",
    "1e999",
    "-1",
]


def damaged(text, chance):
    pieces = re.findall(r"\w+|\s+|.", text)
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(pieces) + 1)
        pieces[start : start + chance.choice([0, 1, 1, 1, 4])] = [chance.choice(chance.choice([NOISE, [""], pieces]))]
    return "".join(pieces)


def errors_of(folder, path, text):
    try:
        project = load(folder, {path: text.encode()})
    except MeshError as error:
        assert path == "config.yaml", text
        return [error]
    if path != "config.yaml" and "f.sound" not in project.problems:
        assert "f.sound" in project.models and len(set(map(str, project.problems.values()))) <= 1, text
    return list(project.problems.values())


@pytest.mark.parametrize("path", SAMPLES)
def test_damage_is_reported_with_a_place(tmp_path, path):
    chance = random.Random(path)
    assert errors_of(write(tmp_path, SOUND), path, SAMPLES[path]) == []
    for _ in range(ROUNDS):
        text = damaged(SAMPLES[path], chance)
        for error in errors_of(tmp_path, path, text):
            assert error.at and error.at.path and error.at.line >= 1, f"{error}\n{text}"
            assert UNEXPECTED not in error.message, f"{error}\n{text}"


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"SELECT " + b"(" * 5000, id="open brackets"),
        pytest.param(b"SELECT " + b"(" * 150 + b"1" + b")" * 150, id="deep brackets"),
        pytest.param(b"SELECT " + b"NOT " * 5000 + b"a", id="deep operators"),
        pytest.param(b"MODEL (" * 5000, id="many blocks"),
        pytest.param(
            b"MODEL (name f.a); SELECT " + b"@EACH([1, 2, 3], x -> " * 5 + b"'" + b"x" * 99_999 + b"'" + b")" * 5,
            id="vast",
        ),
        pytest.param(b"MODEL (name f.a); SELECT @EVAL(POWER(9, POWER(9, 9)))", id="vast number"),
        pytest.param(bytes(range(256)), id="binary"),
        pytest.param(b" " * 2_000_001, id="large"),
    ],
)
def test_one_broken_file_is_one_problem(tmp_path, content):
    project = load(tmp_path, SOUND | {"models/a.sql": content})
    assert list(project.models) == ["f.sound"]
    assert [error.at.path for error in project.problems.values()] == ["models/a.sql"]


def test_a_damaged_selector_chooses_models_or_says_why_not():
    chance, parents = random.Random(0), {"a.x": [], "a.y": ["a.x"], 'b."z z"': ["a.y"]}
    for _ in range(ROUNDS * 20):
        text = damaged('(+a.y+ | tag:raw*) & ^(b."z z")+ | a.* & ^^x', chance)
        with contextlib.suppress(MeshError):
            assert selectors.select([text], parents, {"a.x": ["raw"]}) <= parents.keys(), text
