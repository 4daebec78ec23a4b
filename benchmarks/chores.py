"""Projects that each press on one part of a tool, with the commands to time and the rows that they must give."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks.project import day
from benchmarks.settings import Sizes

Files = dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Step:
    title: str = ""
    """Without one, it is not timed."""
    command: tuple[str, ...]
    files: Files = field(default_factory=dict)
    """Written before the command, as `sql` is run."""
    sql: str = ""
    true_after: str = "SELECT true"


@dataclass(frozen=True)
class Chore:
    steps: tuple[Step, ...]
    on_postgres: bool = False


def chores(sizes: Sizes) -> Iterator[Chore]:
    yield _checks(sizes.cli_models[-1])
    yield _seed(sizes.large_rows // 20)
    yield _merge("Keyed merge", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)", sizes.large_rows // 4, versions=1)
    yield _merge("SCD2", "SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v])", sizes.large_rows // 10, versions=2)
    yield _comparison(sizes.large_rows // 10)
    yield _macros(sizes.cli_models[-1] // 3)
    yield _postgres(sizes.dag_models)


def growth(sizes: Sizes) -> Iterator[Chore]:
    for factor in (1, 10):
        yield _many_models(sizes.cli_models[-1] * factor)
    for years in (1, 10):
        yield _many_hours(years)


def _plan(*arguments: str, on: int = 2) -> tuple[str, ...]:
    return ("plan", *arguments, "--auto-apply", "--execution-time", str(day(on)))


def _model(name: str, kind: str, query: str, more: str = "") -> Files:
    return {f"models/{name}.sql": f"MODEL (name b.{name}, kind {kind}{more});\n{query}"}


def _tree(size: int, kind: str = "FULL", window: str = "") -> Files:
    """Each model adds one to its parent's value."""
    audit = ", audits (not_null(columns := (v)))"
    files = _model("m0", "FULL", f"SELECT 0 AS v, d::DATE AS d FROM (VALUES ('{day(0)}'), ('{day(2)}')) AS t(d)", audit)
    for number in range(1, size):
        files |= _model(f"m{number}", kind, f"SELECT v + 1 AS v, d FROM b.m{number // 2}{window}", audit)
    return files


def _is_built(size: int, rows: int = 2, more: str = "true") -> str:
    return f"SELECT MAX(v) = {(size - 1).bit_length()} AND COUNT(*) = {rows} AND {more} FROM b.m{size - 1}"


def _checks(size: int) -> Chore:
    row = "[{{v: %d, d: 2024-01-01}}]"
    test = "test_{0}: {{model: b.m{0}, inputs: {{b.m{1}: " + row % 1 + "}}, outputs: {{query: " + row % 2 + "}}}}\n"
    tests = "".join(test.format(number, number // 2) for number in range(1, size // 3 + 1))
    gone = "SELECT COUNT(*) = 0 FROM duckdb_views() WHERE schema_name = 'b__dev'"
    edit = _model("m1", "FULL", "SELECT v + 2 AS v, d FROM b.m0")
    return Chore(
        (
            Step(title="`--help`", command=("--help",)),
            Step(command=_plan(), files=_tree(size), true_after=_is_built(size)),
            Step(title=f"`lint`, {size} models", command=("lint",)),
            Step(command=_plan("dev"), files=edit),
            Step(command=("invalidate", "dev")),
            Step(title=f"`janitor`, a preview of {size} models", command=("janitor",), true_after=gone),
            Step(title=f"`test`, {size // 3} tests", command=("test",), files=_tree(2) | {"tests/test_a.yaml": tests}),
        )
    )


def _seed(rows: int) -> Chore:
    text = "id,name,price\n" + "".join(f"{n},item {n},{n % 997}.25\n" for n in range(rows))
    files = _model("items", "SEED (path '../seeds/items.csv')", "") | {"seeds/items.csv": text}
    loaded = f"SELECT SUM(id) = {rows * (rows - 1) // 2} FROM b.items"
    return Chore((Step(title=f"A seed of {_count(rows)} rows", command=_plan(), files=files, true_after=loaded),))


def _merge(title: str, kind: str, rows: int, versions: int) -> Chore:
    source = f"CREATE SCHEMA raw; CREATE TABLE raw.t AS SELECT range AS id, 0::BIGINT AS v FROM range({rows})"
    changed = rows // 5
    merged = f"SELECT SUM(v) = {changed} AND COUNT(*) = {rows + changed * (versions - 1)} FROM b.t"
    return Chore(
        (
            Step(command=_plan(), sql=source, files=_model("t", kind, "SELECT id::BIGINT, v::BIGINT FROM raw.t")),
            Step(
                title=f"{title}, {_count(rows)} rows, a fifth changed",
                command=("run", "--ignore-cron", "--end", str(day(3))),
                sql="UPDATE raw.t SET v = 1 WHERE id % 5 = 0",
                true_after=merged,
            ),
        )
    )


def _comparison(rows: int) -> Chore:
    def numbers(modulus: int) -> Files:
        query = f"SELECT n::BIGINT AS id, (n % {modulus})::BIGINT AS v FROM range({rows}) AS t(n)"
        return _model("t", "FULL", query, ", grain id")

    return Chore(
        (
            Step(command=_plan(), files=numbers(7)),
            Step(command=_plan("dev"), files=numbers(14)),
            Step(title=f"`table_diff`, {_count(rows)} rows", command=("table_diff", "prod:dev", "b.t")),
        )
    )


def _macros(size: int) -> Chore:
    each = f"@EACH({list(range(30))}, x -> @IF(@x > 9, @SAFE_DIV(v, @x), @twice(v)) AS c_@{{x}})"
    files = _tree(1) | {"macros/m.py": "from sqlmesh import macro\n\n@macro()\ndef twice(_, x):\n    return x * 2\n"}
    for number in range(1, size):
        query = f"SELECT v + 1 AS v, @GENERATE_SURROGATE_KEY(v, d) AS k, d, {each} FROM b.m{number // 2}"
        files |= _model(f"m{number}", "FULL", query)
    title = f"First plan, {size} models of 60 macro calls"
    expanded = _is_built(size, more="BOOL_AND(c_0 = (v - 1) * 2 AND c_10 = (v - 1) / 10)")
    return Chore((Step(title=title, command=_plan(), files=files, true_after=expanded),))


def _by_time(size: int) -> Files:
    return _tree(size, "INCREMENTAL_BY_TIME_RANGE (time_column d)", " WHERE d BETWEEN @start_date AND @end_date")


def _postgres(size: int) -> Chore:
    title = f"First plan on Postgres, {size} models"
    return Chore((Step(title=title, command=_plan(), files=_by_time(size), true_after=_is_built(size, 1)),), True)


def _many_models(size: int) -> Chore:
    run = ("run", "--execution-time", str(day(3)))
    return Chore(
        (
            Step(
                title=f"First plan, {size:,} small models",
                command=_plan(),
                files=_by_time(size),
                true_after=_is_built(size, 1),
            ),
            Step(title=f"Next day's run, {size:,} small models", command=run, true_after=_is_built(size)),
        )
    )


def _many_hours(years: int) -> Chore:
    query = "SELECT t FROM generate_series(@start_dtntz, @end_dtntz, INTERVAL 1 HOUR) AS hours(t)"
    schedule = f", cron '@hourly', start '{day(2 - 365 * years)}'"
    files = _model("hours", "INCREMENTAL_BY_TIME_RANGE (time_column t, batch_size 168)", query, schedule)
    title, loaded = f"{years * 8760:,} hours, in batches of a week", f"SELECT COUNT(*) = {years * 8760} FROM b.hours"
    return Chore((Step(title=title, command=_plan(), files=files, true_after=loaded),))


def _count(rows: int) -> str:
    return f"{rows / 1e6:g}M"
