"""Random weeks in which models are added, removed, renamed, re-parented and given other kinds and crons.

Each model adds a number to its parent's rows, and each correction of the source is restated. So whatever tables a
promotion, a revert or a rollback brings back, prod must show the source plus those numbers. `MESH_SEEDS` plays more.
"""

import os
import random
from typing import NamedTuple

import pytest

from tests.engine.harness import IN_BATCH, Shop, by_time, date

SOURCE = "raw.events"
WINDOWED = [by_time(), by_time("lookback 1"), "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"]
KINDS = [*WINDOWED, "VIEW", "EMBEDDED", "FULL"]


class Model(NamedTuple):
    parent: str
    kind: str
    adds: int
    cron: str = "@daily"


class Team:
    def __init__(self, shop, seed):
        self.shop, self.dice = shop, random.Random(seed)
        self.day, self.minute, self.made = 3, 0, 0
        self.files, self.earlier_files, self.releases = {}, [], []
        shop.sql(f"CREATE TABLE raw.future AS FROM {SOURCE}; DELETE FROM {SOURCE} WHERE day >= '{date(self.day)}'")
        for _ in range(3):
            self.add()
        self.plan()

    def add(self):
        self.files[self._new_name()] = self._drawn(self.dice.choice([SOURCE, *self.files]))

    def insert(self):
        reader, name = self._any(), self._new_name()
        self.files[name] = self._drawn(self.files[reader].parent)
        self._edit(reader, parent=name)

    def remove(self):
        if len(self.files) > 2:
            name = self._any()
            self._redirect(name, self.files.pop(name).parent)

    def rename(self):
        old, new = self._any(), self._new_name()
        self.files[new] = self.files.pop(old)
        self._redirect(old, new)

    def change_kind(self):
        self._edit(self._any(), kind=self.dice.choice(KINDS))

    def change_cron(self):
        self._edit(self._any(), cron=self.dice.choice(["@daily", "@hourly", "0 1 * * *"]))

    def change_query(self):
        self._edit(self._any(), adds=self.dice.randrange(4))

    def revert(self):
        self.files = dict(self.dice.choice(self.earlier_files))

    def preview(self):
        self._mesh("plan dev --auto-apply --include-unmodified")

    def plan(self):
        self._mesh("plan --auto-apply")
        if self.releases[-1:] != [self.files]:
            self.releases.append(dict(self.files))

    def rollback(self):
        if len(self.releases) > 1:
            self._mesh("rollback --auto-apply")
            self.releases.append(self.releases[-2])

    def correct(self):
        day = date(self.dice.randrange(1, self.day))
        self.shop.sql(f"UPDATE {SOURCE} SET v = v + 100 WHERE day = '{day}'")
        self._mesh(f"plan --auto-apply --restate-model {SOURCE} --start {day} --end {day}")

    def wait(self):
        landed, self.day, self.minute = self.day, self.day + self.dice.choice([1, 1, 3]), 0
        self.shop.sql(f"INSERT INTO {SOURCE} FROM raw.future WHERE id >= {landed} AND id < {self.day}")

    def run(self):
        self._mesh("run")
        published = self.releases[-1]
        for name, model in published.items():
            if model.kind != "EMBEDDED":
                expected = self.shop.rows(f"SELECT id, v + {_added(published, name)} FROM {SOURCE} ORDER BY id")
                assert self.shop.rows(f"SELECT id, v FROM {name} ORDER BY id") == expected, name

    def _mesh(self, arguments):
        for path in (self.shop.folder / "models").glob("*.sql"):
            path.unlink()
        for name, model in self.files.items():
            where = f" WHERE {IN_BATCH}" * (model.kind in WINDOWED)
            query = f"SELECT id, day, v + {model.adds} AS v FROM {model.parent}{where}"
            self.shop.model(name.removeprefix("s."), query, model.kind, f"cron '{model.cron}'")
        self.earlier_files.append(dict(self.files))
        self.minute += 1
        print(f"{date(self.day)}: mesh {arguments}, with {self.files}")
        print(self.shop.run(f"{arguments} --execution-time '{date(self.day)} 02:{self.minute:02}'"))

    def _drawn(self, parent):
        return Model(parent, self.dice.choice(KINDS), self.dice.randrange(4))

    def _new_name(self):
        self.made += 1
        return f"s.m{self.made}"

    def _any(self):
        return self.dice.choice(list(self.files))

    def _edit(self, name, **changes):
        self.files[name] = self.files[name]._replace(**changes)

    def _redirect(self, old, new):
        for reader in [name for name, model in self.files.items() if model.parent == old]:
            self._edit(reader, parent=new)


def _added(models, name):
    return 0 if name == SOURCE else models[name].adds + _added(models, models[name].parent)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("MESH_SEEDS", 16))))
def test_prod_shows_its_source_through_any_restructuring(tmp_path, seed):
    team = Team(Shop(tmp_path), seed)
    edits = [team.add, team.insert, team.remove, team.rename, team.change_cron, team.change_query, team.revert]
    commands = [team.preview, team.plan, team.rollback, team.correct, team.wait, team.run]
    for _ in range(8):
        team.dice.choice([*edits, team.change_kind, team.change_kind])()
        for command in team.dice.choices(commands, k=3):
            command()
    team.run()
