"""Each built-in audit, fused and not, against its rule in plain Python."""

import math
import random
import re
import statistics
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import pytest
from sqlglot import exp

from airflow_provider_mesh.core.audits.builtin import BUILTIN
from airflow_provider_mesh.core.audits.evaluation import evaluate
from airflow_provider_mesh.core.loaders.registry import load_project
from airflow_provider_mesh.core.render.renderer import Rendering
from tests.engine.harness import Shop

UUID = "123E4567-e89b-42d3-a456-426614174000"
TEXTS = [None, "", "ab", "éb", "abc", "GET", "get", "a@b.io", "a@b", "ftp://a.io", "http://a b", UUID, UUID + "0"]


def known(values):
    return [value for value in values if value is not None]


def repeats(values):
    return len(set(values)) < len(values)


def any_text(is_bad):
    return lambda t: any(map(is_bad, known(t.s)))


def overlap(t):
    if None in t.x + t.y:
        return True
    return any(a > b for a, b in pairwise(edge for pair in sorted(zip(t.x, t.y, strict=True)) for edge in pair))


def outlier(t):
    values = known(t.x)
    deviation = statistics.stdev(values) if len(values) > 1 else 0
    return bool(deviation) and any(abs(x - statistics.mean(values)) > 1.13 * deviation for x in values)


def divergence(t):
    p, q = ({value: n / len(known(column)) for value, n in Counter(known(column)).items()} for column in (t.x, t.y))
    return sum((p[v] - q[v]) * math.log(p[v] / q[v]) for v in p) if p.keys() == q.keys() else math.inf


def chi_square(t):
    """Not a number without rows, so that no comparison holds."""
    pairs = [pair for pair in zip(t.x, t.y, strict=True) if None not in pair]
    xs, ys = Counter(x for x, _ in pairs), Counter(y for _, y in pairs)
    expected = {(x, y): xs[x] * ys[y] / len(pairs) for x in xs for y in ys}
    return sum((pairs.count(cell) - n) ** 2 / n for cell, n in expected.items()) if pairs else math.nan


FAILS_WHEN = {
    "not_null(columns := (x, y))": lambda t: None in t.x + t.y,
    "not_null(columns := x, condition := y > 1)": lambda t: any(
        x is None and (y or 0) > 1 for x, y in zip(t.x, t.y, strict=True)
    ),
    "unique_values(columns := (x, y))": lambda t: repeats(t.x) or repeats(t.y),
    "unique_combination_of_columns(columns := (x, y))": lambda t: repeats([*zip(t.x, t.y, strict=True)]),
    "number_of_rows(threshold := 2)": lambda t: len(t.x) <= 2,
    "at_least_one(column := x)": lambda t: t.x and not known(t.x),
    "not_constant(column := x)": lambda t: len(set(known(t.x))) < 2,
    "not_null_proportion(column := x, threshold := 0.25)": lambda t: t.x.count(None) > len(t.x) / 4,
    "forall(criteria := (x > 0, y < 3))": lambda t: None in t.x + t.y or 0 in t.x or 3 in t.y,
    "accepted_values(column := x, is_in := (1, 2, NULL))": lambda t: set(known(t.x)) - {1, 2},
    "not_accepted_values(column := x, is_in := (3, NULL))": lambda t: 3 in t.x,
    "accepted_range(column := x, min_v := 1, max_v := 2)": lambda t: {0, 3} & set(t.x),
    "accepted_range(column := x, max_v := 2, inclusive := false)": lambda t: {2, 3} & set(t.x),
    "sequential_values(column := x)": lambda t: any(b - a != 1 for a, b in pairwise(sorted(known(t.x)))),
    "mutually_exclusive_ranges(lower_bound_column := x, upper_bound_column := y)": overlap,
    "mean_in_range(column := x, min_v := 1, max_v := 2)": lambda t: not 1 <= statistics.mean(known(t.x) or [1]) <= 2,
    "stddev_in_range(column := x, min_v := 0.61, max_v := 1.31)": lambda t: (
        len(known(t.x)) > 1 and not 0.61 <= statistics.stdev(known(t.x)) <= 1.31
    ),
    "z_score(column := x, threshold := 1.13)": outlier,
    "kl_divergence(column := x, target_column := y, threshold := 0.1)": lambda t: divergence(t) > 0.1,
    "chi_square(column_a := x, column_b := y, critical_value := 2.13)": lambda t: chi_square(t) <= 2.13,
    "chi_square(column_a := x, column_b := y, critical_value := 2.13, dependent := false)": lambda t: (
        chi_square(t) > 2.13
    ),
    "not_empty_string(column := s)": any_text(lambda s: not s),
    "string_length_equal(column := s, v := 2)": any_text(lambda s: len(s) != 2),
    "string_length_between(column := s, min_v := 2, max_v := 3)": any_text(lambda s: len(s) not in (2, 3)),
    "valid_uuid(column := s)": any_text(lambda s: s != UUID),
    "valid_email(column := s)": any_text(lambda s: s != "a@b.io"),
    "valid_url(column := s)": any_text(lambda s: s != "ftp://a.io"),
    "valid_http_method(column := s)": any_text(lambda s: s != "GET"),
    "match_regex_pattern_list(column := s, patterns := ('b$', '@'))": any_text(lambda s: not re.search("b$|@", s)),
    "not_match_regex_pattern_list(column := s, patterns := ('b$', '@'))": any_text(lambda s: re.search("b$|@", s)),
    "match_like_pattern_list(column := s, patterns := ('_b', 'G%'))": any_text(lambda s: not re.match(".b$|G", s)),
    "not_match_like_pattern_list(column := s, patterns := ('_b', 'G%'))": any_text(lambda s: re.match(".b$|G", s)),
}


def tables(count):
    draw = random.Random(4)
    yield []
    yield [(None, None, None)] * 2
    yield from ([(n % 3, n % 4, text)] for n, text in enumerate(TEXTS[1 :: 1 if count > 10 else 4]))
    for _ in range(count):
        numbers, texts = draw.sample([None, 0, 1, 2, 3], draw.randint(2, 5)), draw.sample(TEXTS, 2)
        yield [(*draw.choices(numbers, k=2), draw.choice(texts)) for _ in range(draw.randint(2, 7))]


@pytest.mark.parametrize("count", [3, pytest.param(60, marks=pytest.mark.slow)])
def test_each_audit_fails_exactly_when_its_rule_is_broken(shop, count):
    shop.model("t", "SELECT 1 AS x, 1 AS y, '' AS s", more=f"audits ({', '.join(FAILS_WHEN)})")
    with shop.session() as session:
        project, warehouse = load_project(session.config), session.warehouse
        model = project.models["s.t"]
        assert {audit.name for audit in model.audits} == set(BUILTIN)
        audited = [(audit, exp.table_("t")) for audit in model.audits]
        for rows in tables(count):
            warehouse.execute("CREATE OR REPLACE TEMP TABLE t (x INT, y INT, s TEXT)")
            for row in rows:
                warehouse.execute("INSERT INTO t VALUES (?, ?, ?)", row)
            columns = SimpleNamespace(**{name: [row[n] for row in rows] for n, name in enumerate("xys")})
            rules = zip(model.audits, FAILS_WHEN.values(), strict=True)
            expected = {audit.label: "" for audit, fails in rules if fails(columns)}
            for fused in (True, False):
                verdicts = evaluate(warehouse, Rendering(model, project.files), audited, fused=fused)
                assert {verdict.audit: verdict.error for verdict in verdicts} == expected, rows


@pytest.mark.parametrize("key", ["n", "n::INT - 70000", "n * 1000003", "n::TEXT", "NULLIF(n, 5)", "NULL::INT"])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_repeat_is_found_among_many_rows(tmp_path, key, repeats):
    shop, extra = Shop(tmp_path), " UNION ALL SELECT 5" * repeats
    query = f"SELECT {key} AS k FROM (SELECT range AS n FROM range(150000){extra})"
    shop.model("a", query, more="audits (number_of_rows(threshold := 1), unique_values(columns := k))")
    is_unique = not repeats and key != "NULL::INT"
    shop.plan(3, ok=is_unique, mentions=["2 audit(s) passed" if is_unique else "unique_values found"])
