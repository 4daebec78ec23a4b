"""Whatever was done to a project, prod shows what its published queries give over the source from scratch.

MESH_SEEDS=100:200 plays other histories.
"""

import os
import random
import re
from dataclasses import dataclass, replace

import pytest

from airflow_provider_mesh.core.catalog import Catalog
from tests.engine.harness import IN_BATCH, DagRun, Shop, by_time, date, days

FIRST, LAST = map(int, os.environ.get("MESH_SEEDS", "0:12").split(":"))
STEPS = 20

# The kind, the model's query, and the same rule over all of time where that reads otherwise.
MODELS = {
    "a": (
        by_time("lookback 1"),
        f"SELECT id, day, v * {{n}} AS v{{extra}} FROM raw.events WHERE {IN_BATCH}",
        "SELECT id, day, v * {n} AS v{extra} FROM raw.events WHERE day < getvariable('today')",
    ),
    "seen": ("VIEW", "SELECT id, day, v * {n} AS v{extra} FROM s.a", ""),
    "inlined": ("EMBEDDED", "SELECT id, day, v * {n} AS v{extra} FROM s.seen", ""),
    "sums": (
        by_time("batch_size 3"),
        f"SELECT day, (SUM(v) * {{n}})::BIGINT AS v{{extra}} FROM s.inlined WHERE {IN_BATCH} GROUP BY day",
        "",
    ),
    "running": (
        by_time(),
        "SELECT day, (v * {n} + COALESCE((SELECT MAX(r.v) FROM s.running AS r WHERE r.day = @start_date - 1), 0))"
        f"::BIGINT AS v{{extra}} FROM s.sums WHERE {IN_BATCH}",
        "SELECT day, SUM(v * {n}) OVER (ORDER BY day)::BIGINT AS v{extra} FROM s.sums",
    ),
    "latest": (
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key k)",
        f"SELECT id % 3 AS k, day, v * {{n}} AS v{{extra}} FROM s.a WHERE {IN_BATCH} "
        "QUALIFY ROW_NUMBER() OVER (PARTITION BY id % 3 ORDER BY day DESC, id DESC) = 1",
        "",
    ),
    "total": (
        "FULL",
        "SELECT ((SELECT SUM(v) FROM s.running) + (SELECT SUM(v) FROM s.latest)) * {n} AS v{extra}",
        "",
    ),
    "copy": ("FULL", "SELECT *, v * {n} AS w{extra} FROM s.sums", ""),
}


@dataclass(frozen=True)
class Variant:
    n: int = 1
    extra: str = ""
    owner: str = "ann"
    comment: str = ""
    fails: bool = False
    padding: str = ""
    """Changes the query, and not its rows."""


class History:
    def __init__(self, folder, seed):
        self.shop, self.random, self.log = Shop(folder), random.Random(seed), []
        self.day, self.next_id = 4, 100
        self.files, self.earlier_files = dict.fromkeys(MODELS, Variant()), []
        self.settled_on = 0
        """The day on which the lookback takes in the late rows so far."""
        self.last_run = None
        self.write()
        self.plan_prod()

    def play(self):
        steps = [
            *(self.edit, self.edit, self.edit, self.revert, self.plan_dev, self.plan_dev, self.run_dev),
            *(self.plan_prod, self.deploy, self.deploy, self.failing_deploy, self.next_day, self.next_day),
            *(self.late_row, self.correction, self.correction, self.rollback, self.sweep, self.trigger, self.clear),
            *(self.forward_only, self.bad_day, self.lose_a_file, self.two_dags, self.overlap, self.deploy_to_dev),
        ]
        for _ in range(STEPS):
            step = self.random.choice(steps)
            self.log.append(step.__name__)
            step()
            self.check()
        self.day += 1
        self.plan_prod()
        self.check()

    def choose(self, *choices):
        self.log.append(f"    {(choice := self.random.choice(choices))}")
        return choice

    def write(self):
        for name, variant in self.files.items():
            kind, query, _ = MODELS[name]
            rule = f"forall(criteria := v >= {10**9 * variant.fails})"
            more = f"owner {variant.owner}" + f", audits ({rule})" * (kind != "EMBEDDED")
            query = query.format(n=f"{variant.n}{variant.padding}", extra=variant.extra)
            self.shop.model(name, query + variant.comment, kind, more)

    def edit(self):
        self.earlier_files.append(dict(self.files))
        name = self.choose(*MODELS)
        extra = {"extra": "" if self.files[name].extra else f", 7 AS {name}_extra"}
        change = self.choose({"n": 1}, {"n": 2}, {"n": 3}, extra, extra, {"owner": "bob"}, {"comment": " -- why"})
        self.files[name] = replace(self.files[name], **change)
        self.write()
        if then := self.choose("", "plan_dev", "plan_prod", "deploy"):
            getattr(self, then)()

    def revert(self):
        self.files = self.earlier_files.pop() if self.earlier_files else self.files
        self.write()
        getattr(self, self.choose("plan_prod", "deploy"))()

    def plan_dev(self):
        first, last = sorted(self.random.randrange(1, self.day) for _ in "12")
        window = self.choose("", "", f"--start {date(first)}", f"--start {date(first)} --end {date(last)}")
        before, is_up_to_date = self.rows(), str(*self.shop.values("s.running", "MAX(day)")) == date(self.day - 1)
        self.shop.plan(self.day, f"{self.choose('dev', 'dev', 'qa')} --include-unmodified {window}")
        # Given a time, a plan also loads what is due in the tables that it shares with prod.
        assert self.rows() == before or not is_up_to_date

    def run_dev(self):
        if "dev" in self.shop.run("environments"):
            self.shop.load(self.day, "dev")

    def plan_prod(self):
        self.shop.plan(self.day)
        assert self.published() == {name: (variant.n, variant.extra) for name, variant in self.files.items()}

    def deploy(self, **request):
        self.last_run = self.shop.dag(self.day, **request)
        assert (self.last_run.causes, self.last_run.promotion.withheld) == ("", {})

    def failing_deploy(self):
        good, name = dict(self.files), self.choose(*(name for name in MODELS if name != "inlined"))
        self.files[name] = replace(good[name], n=5, fails=True)
        self.write()
        self.day += self.choose(0, 1)
        assert self.shop.dag(self.day).failed == {f"s.{name}"}
        assert self.published()[name][0] != 5
        self.files = good
        self.write()

    def forward_only(self):
        self.plan_prod()
        name = self.choose(*MODELS)
        self.files[name] = replace(self.files[name], padding=self.files[name].padding + " + 0")
        self.write()
        if self.choose("previewed", "at once") == "previewed":
            self.shop.plan(self.day, "dev --forward-only")
            self.deploy()
        else:
            self.day += self.choose(0, 1)
            self.shop.plan(self.day, "--forward-only")

    def bad_day(self):
        before = self.shop.values("s.a", "day")
        self.shop.sql(f"INSERT INTO raw.events VALUES (0, '{date(self.day)}', -1)")
        self.day += 1
        run = self.shop.dag(self.day)
        assert (run.failed, self.shop.values("s.a", "day")) == ({"s.a"}, before)
        self.shop.sql("DELETE FROM raw.events WHERE id = 0")
        if self.choose("clear", "next run") == "clear":
            run.build(attempt=1).promote()
        else:
            self.deploy()

    def lose_a_file(self):
        path = f"models/{(name := self.choose(*MODELS))}.sql"
        self.shop.write({path: self.choose("", f"MODEL (name s.{name}); SELECT (")})
        self.day += 1
        assert {failure.subject for failure in self.shop.dag(self.day).failures} <= {f"s.{name}"}
        self.write()

    def two_dags(self):
        upper = (f"+s.{self.choose(*MODELS)}",)
        self.day += self.choose(0, 1)
        assert not self.shop.dag(self.day, dag="upper", select=upper).causes
        assert not self.shop.dag(self.day, dag="lower", exclude=upper).causes

    def overlap(self):
        self.day += 1
        run = DagRun(self.shop, self.day)
        if self.choose("built", "planned") == "built":
            run.build()
        getattr(self, self.choose("edit", "next_day", "correction", "rollback", "deploy_to_dev"))()
        assert not run.build().promote().causes

    def deploy_to_dev(self):
        assert not self.shop.dag(self.day, dag="preview", environment="dev").causes

    def next_day(self):
        self.day += self.choose(1, 1, 2)
        if self.choose("cli", "dag") == "cli":
            self.shop.load(self.day)
        else:
            self.deploy()

    def add_row(self, day):
        self.next_id += 1
        self.shop.sql(f"INSERT INTO raw.events VALUES ({self.next_id}, '{date(day)}', {self.next_id})")

    def late_row(self):
        self.add_row(self.day - 1)
        self.settled_on = self.day + 1

    def correction(self):
        self.add_row(day := self.choose(*range(1, self.day)))
        how = self.choose("backfill", "s.a", "raw.events")
        if how == "backfill":
            self.deploy(until=days(day).end, recompute=days(day), scheduled=False)
        else:
            self.shop.plan(self.day, f"--restate-model {how} --start {date(day)} --end {date(day)}")

    def rollback(self):
        with self.shop.session() as session:
            state = session.state
            previous = state.lineup(state.environment("prod").previous)
            is_possible = previous and all(state.versions.get(name, one.version) for name, one in previous.items())
        self.shop.run(f"rollback --auto-apply --execution-time {date(self.day)}", ok=bool(is_possible))

    def sweep(self):
        if self.choose("keep dev", "give up dev") != "keep dev" and "dev" in self.shop.run("environments"):
            self.shop.run("invalidate dev")
        self.shop.run("janitor --ignore-ttl")
        self.last_run = None

    def trigger(self):
        self.deploy(repeat_latest=True)

    def clear(self):
        run: DagRun | None = self.last_run
        if run:
            run.build(attempt=len(self.log)).promote()
            assert not run.causes

    def published(self):
        with self.shop.session() as session:
            catalog = Catalog.published(session, "prod")
            texts = {name: catalog.model(f"s.{name}").query.text for name in MODELS}
        return {
            name: (int(re.search(r"\* (\d)", text)[1]), "".join(re.findall(r", 7 AS \w+", text)))
            for name, text in texts.items()
        }

    def rows(self, schema="s", set_up=""):
        with self.shop._connect("warehouse.duckdb") as connection:
            connection.execute(set_up or "SELECT 1")
            shown = (name for name in MODELS if name != "inlined")
            return {name: connection.execute(f"FROM {schema}.{name} ORDER BY ALL").fetchall() for name in shown}

    def check(self):
        if self.day < self.settled_on:
            return
        views = [f"SET VARIABLE today = DATE '{date(self.day)}'"]
        for name, (n, extra) in self.published().items():
            _, query, over_all_time = MODELS[name]
            query = (over_all_time or query).format(n=n, extra=extra).replace(IN_BATCH, "TRUE")
            views.append(f"CREATE TEMP TABLE {name} AS {query.replace(' s.', ' temp.')}")
        assert self.rows() == self.rows("temp", ";".join(views))


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n > 0)) for n in range(FIRST, LAST)])
def test_prod_equals_a_build_from_scratch(tmp_path, seed):
    history = History(tmp_path, seed)
    try:
        history.play()
    except Exception as error:
        error.add_note("\n".join([*history.log, history.shop.output]))
        raise
