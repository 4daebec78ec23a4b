"""What a batch reads of each table, as told from its rendered query."""

import random
import re
from collections import Counter
from datetime import UTC, datetime

import duckdb
import pytest
import sqlglot
from sqlglot import exp

from airflow_provider_mesh.core.common.time.spans import DAY, Span
from airflow_provider_mesh.core.common.time.units import Unit
from airflow_provider_mesh.core.planning.time_filters import sample_batch, time_reads
from airflow_provider_mesh.core.render.macros.scope import time_variables
from airflow_provider_mesh.core.state.records import Read

HOUR = 3600
AS_OF, EVERYTHING = Read(how="as_of"), Read(how="everything")
COLUMNS = {"a": ["id", "d", "ts", "x"], "b": ["id", "d", "ts", "x"], "c": ["id", "d", "ts", "x"], "dim": ["id", "name"]}
VIEWS = {"v": "SELECT id, ts::DATE AS day FROM a", "loop": "SELECT * FROM loop"}


def render(sql, batch, dialect="duckdb"):
    values = time_variables(batch, 0)
    sql = sql.replace("IN_BATCH", "BETWEEN @start_date AND @end_date")
    return re.sub(r"@(\w+)", lambda macro: exp.convert(values[macro[1]]).sql(dialect), sql)


class Tables:
    def __init__(self):
        self.asked = []

    def query(self, key):
        return sqlglot.parse_one(VIEWS[key], "duckdb") if key in VIEWS else None

    def columns(self, key):
        self.asked.append(key)
        return COLUMNS.get(key)


def reads(sql, unit=Unit.DAY, dialect="duckdb", time_column="", tables=None):
    batch = sample_batch(unit)
    statements = sqlglot.parse(render(sql, batch, dialect), dialect)
    before = [statement.copy() for statement in statements]
    found = time_reads(statements, batch, tables or Tables(), time_column=time_column)
    assert statements == before
    return {table: ways[0] if len(ways) == 1 else ways for table, ways in found.items()}


def by(column, back=0, ahead=0, joined=False):
    """A read that reaches so many days."""
    back, ahead = (None if days is None else round(days * DAY) for days in (back, ahead))
    return Read(how="by_time", column=column, back=back, ahead=ahead, joined=joined)


def via(column, back=0, ahead=0):
    return by(column, back, ahead, joined=True)


D, TS = by("d"), by("ts")

FILTERS = {
    "duckdb": {
        "d IN_BATCH": D,
        "ts::DATE IN_BATCH": TS,
        "ts >= @start_ts AND ts <= @end_ts": TS,
        "@start_dt <= ts AND @end_dt >= ts": TS,
        "ds = @start_ds": by("ds"),
        "d IN (@start_date, @start_date - 7)": by("d", 7),
        "date_trunc('day', ts) IN_BATCH": TS,
        "strftime(ts, '%Y-%m-%d') BETWEEN @start_ds AND @end_ds": TS,
        "strftime(ts, '%d/%m/%Y') BETWEEN @start_ds AND @end_ds": EVERYTHING,
        "strptime(ds, '%Y%m%d') IN_BATCH": by("ds"),
        "epoch_ms(ms) BETWEEN @start_dt AND @end_dt": by("ms"),
        "to_timestamp(ms / 1000) BETWEEN @start_dt AND @end_dt": by("ms"),
        "ms BETWEEN @start_millis - 86400000 AND @end_millis": by("ms", 1),
        "ms BETWEEN epoch_ms(@start_dt) - 86400000 AND epoch_ms(@end_dt)": by("ms", 1),
        "s + 3600 BETWEEN @start_epoch AND @end_epoch": by("s", 1 / 24),
        "k BETWEEN 21521231 AND 21530101": by("k"),
        "k BETWEEN 21521231 - 1 AND 21530101": by("k", None),
        "k BETWEEN strftime(@start_date - 1, '%Y%m%d')::INT AND '21530101'": by("k", 1),
        "d BETWEEN '2152-12-24' AND @end_date": by("d", 8),
        "d >= @start_date AND d < @end_date + 1": D,
        "d BETWEEN @start_date AND @end_date + 1": by("d", 0, 1),
        "d BETWEEN @start_date - 27 AND @end_date": by("d", 27),
        "d BETWEEN @end_date - 6 AND @end_date": by("d", 6),
        "d BETWEEN @start_date AND @start_date + 7": by("d", 0, 7),
        "d BETWEEN greatest(@start_date - 7, DATE '2020-01-01') AND @end_date": by("d", 7),
        "d BETWEEN least(@start_date, DATE '2020-01-01') AND @end_date": by("d", None),
        "k BETWEEN 21521231000000 AND 21530101235959": by("k"),
        "ts BETWEEN '2152-12-31T00:00:00Z' AND '2153-01-01T23:59:59Z'": TS,
        "ms - @start_millis BETWEEN 0 AND 1000": EVERYTHING,
        "path LIKE 'day=2152-12-31/%'": EVERYTHING,
        "d <= @end_date": by("d", None),
        "d >= @start_date": by("d", 0, None),
        "d + 7 IN_BATCH": by("d", 7),
        "d - INTERVAL 2 DAY IN_BATCH": by("d", 0, 2),
        "ts BETWEEN @start_dt - INTERVAL '1 day 12 hours' AND @end_dt": by("ts", 1.5),
        "d BETWEEN @start_date - INTERVAL 1 MONTH AND @end_date": by("d", 31),
        "d BETWEEN date_trunc('month', @start_date - 3) AND @end_date": by("d", 33),
        "d BETWEEN date_trunc('week', @start_date) AND @end_date": by("d", 6),
        "date_trunc('week', d) IN_BATCH": by("d", 0, 6),
        "time_bucket(INTERVAL 1 HOUR, ts) BETWEEN @start_dt AND @end_dt": TS,
        "(ts AT TIME ZONE 'UTC')::DATE IN_BATCH": TS,
        "(ts AT TIME ZONE 'Asia/Tokyo')::DATE IN_BATCH": by("ts", 1, 1),
        "d >= '2020-01-01' AND d < '9999-12-31'": AS_OF,
        "d IN_BATCH OR d + 7 IN_BATCH": by("d", 7),
        "d IN_BATCH OR ts::DATE IN_BATCH": (D, TS),
        "d IN_BATCH OR x = 1": EVERYTHING,
        "NOT d < @start_date": EVERYTHING,
        "mystery(d) IN_BATCH": EVERYTHING,
        "payload.day IN_BATCH": EVERYTHING,
        "year(d) = 2152": EVERYTHING,
        "mystery(ts) IN_BATCH AND d IN_BATCH": D,
        "ts <= @end_ts AND d BETWEEN @start_date - 3 AND @end_date": by("d", 3),
    },
    "postgres": {
        "to_char(ts, 'YYYY-MM-DD') BETWEEN @start_ds AND @end_ds": TS,
        "d BETWEEN @start_date - '3 days'::INTERVAL AND @end_date": by("d", 3),
        "extract(epoch FROM ts) BETWEEN @start_epoch AND @end_epoch": TS,
    },
    "trino": {
        "date(ts) BETWEEN date_add('day', -3, @start_date) AND @end_date": by("ts", 3),
        "from_unixtime(s) BETWEEN @start_dt AND @end_dt": by("s"),
    },
    "snowflake": {
        "to_date(ts) BETWEEN dateadd(day, -3, @start_date) AND @end_date": by("ts", 3),
        "to_char(ts, 'YYYY-MM-DD') = @start_ds": TS,
        "convert_timezone('UTC', 'Asia/Tokyo', ts)::DATE IN_BATCH": by("ts", 1, 1),
    },
    "bigquery": {
        "date(ts) BETWEEN date_sub(@start_date, INTERVAL 3 DAY) AND @end_date": by("ts", 3),
        "date(ts, 'Asia/Tokyo') IN_BATCH": by("ts", 1, 1),
        "d BETWEEN date_trunc(@start_date, WEEK(MONDAY)) AND @end_date": by("d", 6),
        "parse_date('%Y%m%d', ds) IN_BATCH": by("ds"),
    },
    "mysql": {
        "date(ts) BETWEEN date_sub(@start_date, INTERVAL 3 DAY) AND @end_date": by("ts", 3),
        "ts BETWEEN @start_dt AND @end_dt": TS,
        "date_format(ts, '%Y-%m-%d') = @start_ds": TS,
    },
}


@pytest.mark.parametrize(
    "dialect, condition, read", [(dialect, *case) for dialect, cases in FILTERS.items() for case in cases.items()]
)
def test_a_filter_on_one_table(dialect, condition, read):
    assert reads(f"SELECT * FROM t WHERE {condition}", dialect=dialect) == {"t": read}


@pytest.mark.parametrize(
    "unit, condition, read",
    [
        (Unit.MONTH, "date_trunc('month', d) IN_BATCH", D),
        (Unit.MONTH, "d >= @start_date AND d < @start_date + INTERVAL 1 MONTH", D),
        (Unit.MONTH, "d BETWEEN date_trunc('month', @start_date) AND last_day(@end_date)", D),
        (Unit.MONTH, "d BETWEEN @start_date - INTERVAL 2 MONTH AND @end_date", by("d", 62)),
        (Unit.YEAR, "date_trunc('year', d) IN_BATCH", D),
        (Unit.HOUR, "ts BETWEEN @start_ts AND @end_ts", TS),
        (Unit.HOUR, "date_trunc('hour', ts) BETWEEN @start_dt AND @end_dt", TS),
        (Unit.HOUR, "ts::DATE IN_BATCH", by("ts", 23 / 24, 23 / 24)),
        (Unit.HOUR, "ts::DATE BETWEEN @start_ts AND @end_ts", by("ts", 23 / 24, 23 / 24)),
        (Unit.HOUR, "ts >= @start_dt AND ts < @start_date + 1", by("ts", 0, 23 / 24)),
        (Unit.FIVE_MINUTE, "s BETWEEN @start_epoch AND @end_epoch", by("s")),
    ],
)
def test_other_units(unit, condition, read):
    assert reads(f"SELECT * FROM t WHERE {condition}", unit) == {"t": read}


SPINE = "generate_series(@start_date, @end_date, INTERVAL 1 DAY)"
QUERIES = {
    "WITH w AS (SELECT ts::DATE AS day FROM a) SELECT * FROM w WHERE day IN_BATCH": {"a": TS},
    "WITH w(k, day) AS (SELECT id, d FROM a) SELECT * FROM w WHERE day IN_BATCH": {"a": D},
    "WITH unused AS (SELECT * FROM a, b) SELECT * FROM a WHERE d IN_BATCH": {"a": D, "b": AS_OF},
    "SELECT * FROM v WHERE day IN_BATCH": {"v": by("day"), "a": TS},
    "SELECT * FROM loop WHERE d IN_BATCH": {"loop": D},
    "SELECT ts::DATE AS day FROM a WHERE day IN_BATCH": {"a": TS},
    "SELECT ts::DATE AS d FROM a WHERE d IN_BATCH": {"a": D},
    "FROM (SELECT * REPLACE (d + 1 AS d) FROM a) WHERE d IN_BATCH": {"a": by("d", 1)},
    "FROM (SELECT * RENAME (d AS day) FROM a) WHERE day IN_BATCH": {"a": D},
    "FROM (SELECT * EXCLUDE (d), ts::DATE AS d FROM a) WHERE d IN_BATCH": {"a": TS},
    "FROM (SELECT d, x FROM a UNION SELECT ts::DATE, x FROM b) WHERE d IN_BATCH": {"a": D, "b": TS},
    "FROM (SELECT d, x FROM a UNION BY NAME SELECT x, d FROM b) WHERE d IN_BATCH": {"a": D, "b": D},
    "FROM (FROM a UNION ALL FROM b) WHERE d IN_BATCH": {"a": D, "b": D},
    "FROM (FROM t UNION ALL FROM u) WHERE d IN_BATCH": {"t": D, "u": EVERYTHING},
    "FROM (SELECT ts::DATE AS day, sum(x) FROM a GROUP BY 1) WHERE day IN_BATCH": {"a": TS},
    "SELECT d, sum(x) FROM a GROUP BY ALL HAVING d IN_BATCH": {"a": D},
    "SELECT id, max(d) AS d FROM a GROUP BY id HAVING d IN_BATCH": {"a": EVERYTHING},
    "FROM (SELECT id, min(d) AS d FROM a GROUP BY id) WHERE d IN_BATCH": {"a": EVERYTHING},
    "FROM (SELECT d, sum(x) FROM a GROUP BY ROLLUP (d)) WHERE d IN_BATCH": {"a": EVERYTHING},
    "FROM (SELECT d FROM a JOIN dim USING (id) LIMIT 5) WHERE d IN_BATCH": {"a": EVERYTHING, "dim": AS_OF},
    "FROM (FROM a WHERE d + 1 IN_BATCH LIMIT 5) WHERE d IN_BATCH": {"a": by("d", 1)},
    "FROM (SELECT d, sum(x) OVER (PARTITION BY d) FROM a) WHERE d IN_BATCH": {"a": D},
    "FROM (SELECT d, sum(x) OVER w FROM a WINDOW w AS (ORDER BY d)) WHERE d IN_BATCH": {"a": by("d", None)},
    "FROM (SELECT d, lead(x) OVER (ORDER BY d) FROM a) WHERE d IN_BATCH": {"a": EVERYTHING},
    "FROM a QUALIFY row_number() OVER (PARTITION BY id ORDER BY d DESC) = 1 AND d IN_BATCH": {"a": EVERYTHING},
    "FROM (SELECT DISTINCT ON (id) * FROM a) WHERE d IN_BATCH": {"a": EVERYTHING},
    "FROM (SELECT DISTINCT ON (id, d) * FROM a) WHERE d IN_BATCH": {"a": D},
    "SELECT * FROM a WHERE d IN_BATCH USING SAMPLE 5 ROWS": {"a": EVERYTHING},
    "FROM a PIVOT (sum(x) FOR id IN (1, 2)) WHERE d IN_BATCH": {"a": EVERYTHING},
    "FROM (PIVOT a ON id USING sum(x)) WHERE d IN_BATCH": {"a": EVERYTHING},
    "WITH RECURSIVE r AS (SELECT d FROM a UNION SELECT d + 1 FROM r) FROM r WHERE d IN_BATCH": {"a": EVERYTHING},
    "SELECT @start_date AS d, count(*) FROM a": {"a": AS_OF},
    "SELECT count(*) FILTER (WHERE d IN_BATCH) FROM a": {"a": EVERYTHING},
    "SELECT CASE WHEN d < @start_date THEN 1 END FROM a": {"a": EVERYTHING},
    "FROM (SELECT @end_date - d AS age FROM a) WHERE age < 7": {"a": EVERYTHING},
    "FROM a JOIN dim USING (id) WHERE d IN_BATCH": {"a": D, "dim": AS_OF},
    "FROM t JOIN u USING (id) WHERE d IN_BATCH": {"t": D, "u": D},
    "FROM a JOIN b USING (d) WHERE d IN_BATCH": {"a": D, "b": via("d")},
    "FROM a FULL JOIN b USING (d) WHERE d IN_BATCH": {"a": D, "b": D},
    "FROM a NATURAL JOIN b WHERE d IN_BATCH": {"a": D, "b": via("d")},
    "FROM a, b WHERE b.d = a.d AND b.d IN_BATCH": {"a": via("d"), "b": D},
    "FROM a LEFT JOIN b ON b.d BETWEEN a.d - 6 AND a.d WHERE a.d IN_BATCH": {"a": D, "b": via("d", 6)},
    "FROM a LEFT JOIN b ON b.id = a.id AND b.d IN_BATCH": {"a": AS_OF, "b": D},
    "FROM a LEFT JOIN b ON b.id = a.id AND a.d IN_BATCH": {"a": EVERYTHING, "b": AS_OF},
    "FROM a LEFT JOIN b ON b.d = a.d WHERE b.d IN_BATCH": {"a": via("d"), "b": D},
    "FROM a LEFT JOIN b USING (id) WHERE b.d IN_BATCH OR b.d IS NULL": {"a": AS_OF, "b": EVERYTHING},
    "FROM a ASOF JOIN b ON a.d >= b.d WHERE a.d IN_BATCH": {"a": D, "b": via("d", None)},
    "FROM a JOIN b ON mystery(b.d) = a.d WHERE a.d IN_BATCH": {"a": D, "b": EVERYTHING},
    "FROM a JOIN a AS old USING (id) WHERE a.d IN_BATCH": {"a": (D, AS_OF)},
    "FROM a JOIN a AS old ON old.d = a.d - 7 WHERE a.d IN_BATCH": {"a": by("d", 7)},
    "FROM (FROM a WHERE d IN_BATCH) AS w JOIN b ON b.d = w.d": {"a": D, "b": via("d")},
    "FROM a WHERE d IN_BATCH AND NOT EXISTS (FROM b WHERE b.d < a.d)": {"a": D, "b": via("d", None)},
    "FROM a WHERE EXISTS (FROM b WHERE b.d = a.d AND b.d IN_BATCH)": {"a": via("d"), "b": D},
    "FROM a WHERE NOT EXISTS (FROM b WHERE b.d = a.d AND b.d IN_BATCH)": {"a": EVERYTHING, "b": D},
    "FROM a WHERE d IN (SELECT d FROM b WHERE d IN_BATCH)": {"a": via("d"), "b": D},
    "FROM a WHERE d IN_BATCH AND d IN (SELECT d FROM b)": {"a": D, "b": via("d")},
    "FROM a WHERE id IN (SELECT id FROM b WHERE d IN_BATCH)": {"a": AS_OF, "b": D},
    "SELECT (SELECT sum(x) FROM b WHERE b.d = a.d - 1) FROM a WHERE d IN_BATCH": {"a": D, "b": via("d", 1)},
    "FROM a, LATERAL (FROM b WHERE b.d <= a.d LIMIT 1) WHERE a.d IN_BATCH": {"a": D, "b": via("d", None)},
    f"FROM {SPINE} AS s(day) LEFT JOIN a ON a.d BETWEEN day - INTERVAL 6 DAY AND day": {"a": by("d", 6)},
    f"WITH s AS (SELECT unnest({SPINE})::DATE AS day) FROM s JOIN a ON a.d = s.day": {"a": D},
    "WITH w AS (SELECT @start_date AS lo, @end_date AS hi) FROM a, w WHERE d BETWEEN lo AND hi": {"a": D},
    "WITH w AS (SELECT @start_date AS lo) FROM a WHERE d = (SELECT lo FROM w)": {"a": D},
    "FROM a, (VALUES (@start_date, @end_date)) AS w(lo, hi) WHERE d BETWEEN lo AND hi": {"a": D},
    "FROM a WHERE (id, d) IN (SELECT id, d FROM b WHERE d IN_BATCH)": {"a": EVERYTHING, "b": D},
    "FROM a LEFT JOIN b ON b.d = a.d AND b.d IN_BATCH": {"a": EVERYTHING, "b": D},
    "FROM t ANTI JOIN b USING (id) WHERE d IN_BATCH": {"t": D, "b": AS_OF},
    "SELECT * FROM (a JOIN b ON a.d = b.d) JOIN dim ON dim.id = a.id WHERE a.d IN_BATCH": {
        "a": D,
        "b": via("d"),
        "dim": AS_OF,
    },
    "SELECT * FROM a JOIN (b JOIN c USING (d)) ON a.d = b.d WHERE a.d IN_BATCH": {
        "a": D,
        "b": EVERYTHING,
        "c": EVERYTHING,
    },
    "SELECT * FROM a, unnest(generate_series(d, d + 3)) AS u(day) WHERE day IN_BATCH": {"a": EVERYTHING},
    "SELECT * FROM a, unnest(a.tags) AS u(tag) JOIN dim ON name = tag WHERE a.d IN_BATCH": {"a": D, "dim": AS_OF},
    "SELECT CASE WHEN d > name THEN 1 END FROM a JOIN dim USING (id) WHERE d IN_BATCH": {"a": D, "dim": AS_OF},
    "MERGE INTO b USING a ON a.id = b.id AND a.d IN_BATCH WHEN MATCHED THEN DELETE; SELECT 1": {
        "a": EVERYTHING,
        "b": EVERYTHING,
    },
    "CREATE TABLE tmp AS FROM a; FROM tmp WHERE d IN_BATCH": {"a": D, "tmp": D},
    "INSERT INTO log FROM a WHERE d IN_BATCH; DELETE FROM b WHERE d IN_BATCH; SELECT 1": {
        "a": D,
        "b": D,
        "log": AS_OF,
    },
}


@pytest.mark.parametrize("sql, expected", QUERIES.items())
def test_a_query(sql, expected):
    assert reads(sql) == expected


@pytest.mark.parametrize(
    "sql, expected",
    [
        ("SELECT ts::DATE AS d, sum(x) FROM a GROUP BY 1", {"a": TS}),
        ("SELECT a.d FROM a LEFT JOIN b ON b.d = a.d - 1", {"a": D, "b": via("d", 1)}),
        ("SELECT @start_date AS d, count(*) FROM a", {"a": AS_OF}),
        ("SELECT max(d) AS d FROM a", {"a": EVERYTHING}),
        ("SELECT d, sum(x) OVER (ORDER BY d) FROM a WHERE d >= @start_date - 6", {"a": by("d", 6)}),
    ],
)
def test_the_engine_filters_on_the_time_column(sql, expected):
    assert reads(sql, time_column="d") == expected


def test_columns_are_not_asked_for_unless_a_name_is_ambiguous():
    tables = Tables()
    reads("WITH w AS (FROM a WHERE d IN_BATCH) SELECT w.d FROM w JOIN b ON b.d = w.d", time_column="d", tables=tables)
    assert not tables.asked


@pytest.mark.parametrize("shift, read", [("0", D), ("{step}", EVERYTHING)])
def test_a_chain_of_ctes_that_are_each_read_twice(shift, read):
    ctes = ", ".join(
        f"c{n + 1} AS (SELECT d FROM c{n} UNION ALL SELECT d + {shift.format(step=2 ** (n % 20))} FROM c{n})"
        for n in range(30)
    )
    assert reads(f"WITH c0 AS (FROM a), {ctes} FROM c30 WHERE d IN_BATCH") == {"a": read}


class Generator:
    """Writes random queries with the columns id, d, ts and x, reading each table at most once."""

    def __init__(self, seed):
        self.pick = random.Random(seed).choice
        self.tables = ["c", "b", "a"]

    def moved(self, time):
        shape = self.pick(
            ["{}"] * 6
            + ["{}::DATE", "({}::DATE + 2)", "({} - INTERVAL 3 DAY)", "({} + INTERVAL 5 HOUR)"]
            + ["({} - INTERVAL 1 MONTH)", "date_trunc('week', {})", "date_trunc('month', {})", "last_day({})"]
        )
        return self.moved(shape.format(time)) if self.pick([0, 0, 0, 1]) else shape.format(time)

    def time(self, table):
        return self.moved(f"{table}.{self.pick(['d', 'd', 'ts'])}")

    def condition(self, *tables):
        time, other = self.time(self.pick(tables)), self.time(self.pick(tables))
        low = self.moved(self.pick(["@start_date", "@start_dtntz", "@end_date"]))
        high = self.moved(self.pick(["@end_date", "@end_dtntz", "@start_date"]))
        within = f"{time} BETWEEN {low} AND {high}"
        return self.pick(
            [within] * 5
            + [f"{time} < {high}", f"{time} > {low}", f"{time} = {low}", f"{within} AND {other} <= {time}", "TRUE"]
            + [f"({within} OR {other} = {high})", f"({within} OR {other} IS NULL)", f"NOT {within}"]
        )

    def link(self):
        left, right = self.time("l"), self.time("r")
        return self.pick(
            [
                "l.d = r.d",
                f"{left} = {right}",
                f"{right} BETWEEN {left} - INTERVAL 2 DAY AND {left}",
                f"l.id = r.id AND {right} <= {left}",
                f"l.d = r.d AND {self.condition('l', 'r')}",
            ]
        )

    def source(self, depth):
        return f"({self.query(depth - 1)})" if depth and self.pick([0, 1]) else (self.tables or ["other"]).pop()

    def query(self, depth):
        left = f"{self.source(depth)} AS l"
        where = self.pick(["TRUE", self.condition("l")])
        if not self.tables or self.pick([0, 1]):
            window = self.pick(["PARTITION BY l.d", f"PARTITION BY {self.time('l')}", "ORDER BY l.d", "ORDER BY l.x"])
            return self.pick(
                [
                    f"SELECT id, {self.time('l')}::DATE AS d, ts, x FROM {left} WHERE {where}",
                    f"SELECT id, d, ts, sum(x) OVER ({window}) AS x FROM {left} WHERE {where}",
                    f"SELECT id, l.d, max(ts) AS ts, sum(x) AS x FROM {left} WHERE {where} GROUP BY ALL",
                    f"SELECT DISTINCT ON ({self.time('l')}) * FROM {left} WHERE {where} ORDER BY x, id, d, ts",
                    f"SELECT * FROM {left} WHERE {where} ORDER BY x, id, d, ts LIMIT 20",
                ]
            )
        right, link = f"{self.source(depth)} AS r", self.link()
        columns = f"l.id, {self.pick(['l.d', 'r.d', 'coalesce(l.d, r.d)'])} AS d, {self.pick('lr')}.ts"
        pair = f"SELECT {columns}, coalesce(l.x, 0) + coalesce(r.x, 0) AS x FROM {left}"
        both, inner = self.pick(["TRUE", self.condition("l", "r")]), self.pick(["TRUE", self.condition("r")])
        joins = [f"{pair} {side} JOIN {right} ON {link} WHERE {both}" for side in ("", "LEFT", "RIGHT", "FULL")]
        return self.pick(
            [
                *joins,
                f"SELECT * FROM {left} WHERE {where} UNION ALL SELECT * FROM {right} WHERE {inner}",
                f"SELECT * FROM {left} WHERE {where} AND EXISTS (FROM {right} WHERE {link} AND {inner})",
                f"SELECT * FROM {left} WHERE {where} AND NOT EXISTS (FROM {right} WHERE {link} AND {inner})",
                f"SELECT * FROM {left} WHERE {where} AND l.d IN (SELECT r.d FROM {right} WHERE {inner})",
                f"SELECT id, d, ts, (SELECT sum(r.x) FROM {right} WHERE {link}) AS x FROM {left} WHERE {where}",
            ]
        )


def covered(ways, batch):
    """SQL that is true for the rows that a batch is said to read."""
    if any(read.how != "by_time" for read in ways):
        return "TRUE"
    ranges = []
    for read in ways:
        start = 0 if read.back is None else batch.start - read.back
        end = 2**40 if read.ahead is None else batch.end + read.ahead
        ranges.append(f"epoch({read.column}) >= {start} AND epoch({read.column}) < {end}")
    return " OR ".join(ranges)


def check_soundness(seeds):
    """Returns how many of the queries had rows, and a table read by time."""
    database = duckdb.connect(config={"threads": 1})
    march = int(datetime(2024, 3, 1, tzinfo=UTC).timestamp())
    for name in ("a", "b", "c", "other"):
        for copy in ("old", "new"):
            database.execute(f"""
                CREATE TABLE {name}_{copy} AS
                SELECT (hash(n, 1) % 3)::INT AS id, DATE '2024-01-20' + (hash(n, 2) % 80)::INT AS d,
                    d + INTERVAL ((hash(n, 3) % 144)::INT * 30 - 1440) MINUTE AS ts, (hash(n, 4) % 1e6)::INT AS x
                FROM (SELECT range || '{name}{copy}' AS n FROM range(160))""")
    checked = 0
    for seed in seeds:
        generator = Generator(seed)
        sql, pick = generator.query(2), generator.pick
        unit, time_column = pick([Unit.DAY, Unit.DAY, Unit.HOUR, Unit.MONTH]), pick(["", "d", "ts"])
        claimed = time_reads(
            [sqlglot.parse_one(render(sql, sample_batch(unit)), "duckdb")],
            sample_batch(unit),
            Tables(),
            time_column=time_column,
        )
        start = unit.floor(march + pick(range(-4 * DAY, 4 * DAY, HOUR)))
        batch = Span(start, unit.shift(start, pick([1, 1, 3])))
        if time_column:
            sql = f"FROM ({sql}) WHERE {time_column} BETWEEN @start_dtntz AND @end_dtntz"
        inside = {table: covered(ways, batch) for table, ways in claimed.items()}
        if set(inside.values()) == {"TRUE"}:
            continue
        same = ", ".join(f"{table} AS (FROM {table}_old)" for table in inside)
        changed = ", ".join(
            f"{table} AS (FROM {table}_old WHERE {rows} UNION ALL FROM {table}_new WHERE NOT ({rows}))"
            for table, rows in inside.items()
        )
        before, after = (
            Counter(database.execute(f"WITH {tables} {render(sql, batch)}").fetchall()) for tables in (same, changed)
        )
        assert before == after, f"seed {seed}, {unit} batch {batch}: {sql} reads more than {claimed}"
        checked += bool(before)
    database.close()
    return checked


def test_rows_outside_the_claimed_range_never_change_a_batch():
    assert check_soundness(range(300)) > 50
