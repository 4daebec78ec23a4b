"""A model is built interval by interval only if it refers to the bounds of its batch."""

import pytest

from tests.project.support import CONFIG, build, load, model, rows

KEYED = "kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id{})"
MACROS = '''
from sqlglot import exp
from sqlmesh import macro

def bound(evaluator):
    return evaluator.locals["end_ds"]

@macro("renamed")
def through_a_helper(evaluator):
    return repr(bound(evaluator)) if evaluator.runtime_stage == "evaluating" else "NULL"

@macro()
def as_text(evaluator):
    return "@renamed()" if evaluator.runtime_stage == "evaluating" else "NULL"

@macro()
def by_name(evaluator, side: str):
    return repr(evaluator.var(f"{side}_ds"))

@macro()
def a_column(evaluator):
    """Not @start_date."""
    start_date = exp.column("start_date")
    return start_date if evaluator.var("gateway") else "NULL"
'''
JINJA_MACROS = """
{% macro since() %}'{{ start_ds }}'{% endmacro %}
{% macro nested() %}{{ since() }}{% endmacro %}
{% macro quoted(start_date) %}'{{ start_date }}'{% endmacro %}
"""
FILES = CONFIG | {"macros/m.py": MACROS, "macros/j.sql": JINJA_MACROS}


def jinja(value):
    return f"JINJA_QUERY_BEGIN;\nSELECT 1 AS id, {value}\nAS v FROM raw.t\nJINJA_END;"


def plain(value):
    return f"SELECT 1 AS id, {value}\nAS v FROM raw.t"


def untaken(value):
    return plain(f"@IF(FALSE, {value}, 0)")


def uses_window(folder, files):
    project = load(folder, FILES | files)
    assert not project.problems
    return project.models["s.a"].uses_window


@pytest.mark.parametrize(
    "query",
    [
        plain("@START_DATE"),
        plain("@by_name('end')"),
        *map(untaken, ["@end_ts", "c_@{start_hour}", "@VAR('start_ds')", "@'on @start_ds'", "@SQL('@end_dt')"]),
        *map(untaken, ['"@start_ds"', "@renamed()", "@as_text()"]),
        *map(jinja, ["'{{ start_ds }}'", "{{ nested() }}", "{{ renamed() }}", "{% if end_hour %}1{% endif %}"]),
        jinja("{% if false %}{{ var('end_ds') }}{% endif %} 1"),
        jinja("{% if false %}@end_ds{% endif %} 1"),
        "@DEF(start_date, @start_date - 1); " + plain("@start_date"),
        "DELETE FROM raw.t WHERE day = @start_date; " + plain("1"),
    ],
)
def test_sql_that_uses_its_window(tmp_path, query):
    assert uses_window(tmp_path, {"models/a.sql": model("s.a", query, KEYED.format(""))})


@pytest.mark.parametrize(
    "query",
    [
        *map(plain, ["start_date", '"end_ts"', "'@start_ds'", "1 -- @start_ds", "@execution_ds", "@a_column()"]),
        plain("@a_column() + renamed"),
        *map(jinja, ["start_date", "1 {# it's {{ start_ds }} #}", "1 -- {{ start_ds }}", "{{ 'end_date' }}"]),
        *map(jinja, ["{{ quoted('x') }}", "since", "{% set end_date = 1 %}{{ end_date }}"]),
        "@DEF(start_date, '2020-01-01'); " + plain("@start_date"),
    ],
)
def test_sql_that_does_not(tmp_path, query):
    audited = KEYED.format("") + ", audits (forall(criteria := v < @end_date))"
    assert not uses_window(tmp_path, {"models/a.sql": model("s.a", query, audited)})


@pytest.mark.parametrize("bound, expected", [("@start_date", True), ("source.start_date", False)])
def test_the_options_of_the_kind_count(tmp_path, bound, expected):
    kind = KEYED.format(f", merge_filter target.v > {bound}")
    assert uses_window(tmp_path, {"models/a.sql": model("s.a", plain("1"), kind)}) == expected


@pytest.mark.parametrize(
    "parameters, result, expected",
    [
        ("start, end", "frame(end)", True),
        ("**kwargs", "frame(kwargs['start'])", True),
        ("**rest", "frame(rest.get('end'))", True),
        ("**kwargs", "frame(**kwargs)", True),
        ("start", "frame(**locals())", True),
        ("", "frame(context.var('start_ds'))", True),
        ("", "frame(**context.locals)", True),
        ("", "latest(context)", True),
        ("", "'SELECT @end_ds AS id'", True),
        ("start, end, execution_time, **kwargs", "frame(execution_time)", False),
        ("**kwargs", "frame(kwargs['execution_time'], start=1)['start_date']", False),
        ("", "frame(context.var('gateway'), context.engine_adapter.execute('end_date'))", False),
    ],
)
def test_a_python_model_uses_its_window_if_its_function_does(tmp_path, parameters, result, expected):
    source = f"""
        from sqlmesh import model

        KIND = dict(name="INCREMENTAL_BY_UNIQUE_KEY", unique_key="id")

        def latest(context):
            return context.var("end_ds")

        @model("s.other", kind=KIND, columns=dict(id="int"))
        def execute(context, start):
            return frame(start, context.var("start_ds"))

        @model("s.a", kind=KIND, columns=dict(id="int"))
        def execute(context, {parameters}):
            return {result}
    """
    assert uses_window(tmp_path, {"models/a.py": source}) == expected


def test_a_column_named_like_a_macro_does_not_repeat_a_count(tmp_path):
    query = """
        SELECT id, new.start_date, COALESCE(old.runs, 0) + 1 AS runs
        FROM (SELECT 7 AS id, DATE '2020-02-02' AS start_date) AS new LEFT JOIN s.a AS old USING (id)
    """
    properties = KEYED.format("") + ", columns (id INT, start_date DATE, runs INT)"
    assert rows(
        build(tmp_path, CONFIG | {"models/a.sql": model("s.a", query, properties)}), "SELECT runs FROM s.a"
    ) == [(1,)]
