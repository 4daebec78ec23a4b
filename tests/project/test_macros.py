"""Each macro, judged by the rows of a model that uses it."""

import pytest

from tests.conformance.player import DEFAULT_CONFIG
from tests.project.support import columns, load, model, rows

# By name: the query, its columns, and its rows. m.t is (1, 2, 'a').
CASES = {
    "each_alias": ("SELECT @EACH([1, 4], x -> a = x AS is_@x) FROM m.t", ["is_1", "is_4"], [(True, False)]),
    "each_alias_from_digit": ("SELECT @EACH([4], x -> x AS @{x}_th)", ["4_th"], [(4,)]),
    "each_strings": ("SELECT @EACH(['a'], x -> '@x' || @'@{x}!' || x AS @x)", ["a"], [("@xa!a",)]),
    "each_over_variable": ("SELECT @EACH(@names, x -> s = x AS is_@x) FROM m.t", ["is_a", "is_b"], [(True, False)]),
    "list_after_in": ("SELECT a FROM m.t WHERE s IN @names", ["a"], [(1,)]),
    "negative_after_minus": ("SELECT 2-@low AS v", ["v"], [(4,)]),
    "cast_of_expansion": ("SELECT @SAFE_DIV(7, 2)::TEXT AS v, @low::TEXT AS w", ["v", "w"], [("3.5", "-2")]),
    "if_drops_columns": ("SELECT @IF(FALSE, b), a, @IF(FALSE, b), @IF(@low > 0, s) FROM m.t", ["a"], [(1,)]),
    "if_drops_first_condition": ("SELECT a FROM m.t WHERE @IF(FALSE, a = 9) AND b = 2", ["a"], [(1,)]),
    "if_keeps_the_or": ("SELECT a FROM m.t WHERE a = 1 OR @IF(FALSE, a = 9) AND b = 9", ["a"], [(1,)]),
    "clauses": ("SELECT a FROM m.t LEFT @JOIN(FALSE) m.none ON TRUE @WHERE(FALSE) a = 9 @LIMIT(TRUE) 1", ["a"], [(1,)]),
    "lambdas": ("@DEF(f, x -> x * 2); @DEF(g, (x, y) -> @f(x) + y); SELECT @g(b, a) AS v FROM m.t", ["v"], [(5,)]),
    "sql": ("SELECT * FROM (@SQL('SELECT a + @low AS v FROM m.t'))", ["v"], [(-1,)]),
    "star": ("SELECT @STAR(m.t, exclude := [B], prefix := 'p_') FROM m.t", ["p_a", "p_s"], [(1, "a")]),
    "pivot": ("SELECT @PIVOT(s, ['a', 'b'], then_value := b) FROM m.t", ["a", "b"], [(2, 0)]),
    "kilometres": ("SELECT round(@HAVERSINE_DISTANCE(0, 0, 0, 90, 'km'))::INT AS v", ["v"], [(10013,)]),
    "jinja_calls_python": ("JINJA_QUERY_BEGIN; SELECT {{ seven() + var('low') }} AS v; JINJA_END;", ["v"], [(5,)]),
    "python_list_of_one": ("SELECT @size(@one) AS v", ["v"], [(1,)]),
    "python_sets_a_local": ("@remember(5);\nSELECT @kept AS v", ["v"], [(5,)]),
    "python_asks_the_warehouse": ("SELECT @asked() AS v", ["v"], [(42,)]),
    "cast_keeps_the_name": ("WITH c AS (SELECT a::TEXT FROM m.t) SELECT (a)::INT FROM c", ["a"], [(1,)]),
    "names_fold": ('SELECT A, b AS "Total" FROM m.t', ["a", "total"], [(1, 2)]),
}
FILES = {
    "config.yaml": DEFAULT_CONFIG + "variables: {low: -2, names: [a, b], one: [a]}",
    "models/t.sql": model("m.t", "SELECT 1 AS a, 2 AS b, 'a' AS s"),
    "macros/mine.py": """
        from sqlmesh import macro

        @macro()
        def seven(evaluator):
            return 7

        @macro()
        def size(evaluator, values):
            return len(values.expressions)

        @macro()
        def remember(evaluator, value: int):
            evaluator.locals["kept"] = value

        @macro()
        def asked(evaluator):
            return 0 if evaluator.runtime_stage == "loading" else evaluator.engine_adapter.fetchone("SELECT 42")[0]
    """,
    **{f"models/{name}.sql": model(f"m.{name}", case[0]) for name, case in CASES.items()},
}


@pytest.mark.parametrize("name", CASES)
def test_macro(built, name):
    assert (columns(built, f"m.{name}"), rows(built, f"FROM m.{name}")) == CASES[name][1:]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT @lwo", "Did you mean 'low'?"),
        ("SELECT @EAHC([1], x -> x)", "Did you mean 'each'?"),
        ("SELECT @start_ds", "only known to incremental models"),
        ("SELECT @EACH([1], 2)", "must be a function"),
        ("@DEF(f, x -> @f(x)); SELECT @f(1)", "Does one call itself?"),
        ("SELECT @IF(a > 1, 1, 2)", "cannot evaluate"),
        ("SELECT @PIVOT(s, ['a'], then_value := '(', cmp := '(')", "syntax error"),
        ("JINJA_QUERY_BEGIN; SELECT {{ lwo }}; JINJA_END;", "'lwo' is undefined"),
    ],
)
def test_mistake_has_file_line_and_cause(tmp_path, query, cause):
    project = load(tmp_path, {"config.yaml": FILES["config.yaml"], "models/a.sql": model("m.a", query)})
    assert str(project.problems["m.a"]).startswith("models/a.sql:2: ")
    assert cause in project.problems["m.a"].message
