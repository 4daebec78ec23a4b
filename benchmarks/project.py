"""The seeded project, in no tool's format."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Literal, Self

Kind = Literal["time", "key", "table", "view"]

SEED = 1
LAYERS = 5
SCHEMA = "bench"
SOURCE = "raw.events"
COLUMNS = {"id": "BIGINT", "event_date": "DATE", "customer_id": "BIGINT", "status": "TEXT", "amount": "BIGINT"}
STATUSES = ("new", "paid", "sent")
HISTORY = 14
"""The days that are loaded before a DAG is timed, and that a first plan loads."""
_KINDS: tuple[Kind, ...] = ("time", "table", "key", "view", "time")


def day(number: int) -> date:
    return date(2024, 1, 1) + timedelta(days=number)


@dataclass(frozen=True)
class Model:
    name: str
    kind: Kind
    parents: tuple[str, ...]
    """Empty for a model that reads the source."""
    factor: int

    def query(self, table: Callable[[str], str], first: str, last: str) -> str:
        """`table` spells a model's name. `first` and `last` spell the days to load."""
        tables = [table(parent) for parent in self.parents] or [SOURCE]
        amount, join = "a.amount", ""
        if len(tables) > 1:
            amount = "(a.amount + COALESCE(b.amount, 0))"
            join = f"LEFT JOIN {tables[1]} AS b ON a.id = b.id AND a.event_date = b.event_date\n"
        window = f"WHERE a.event_date BETWEEN {first} AND {last}\n" if self.kind in ("time", "key") else ""
        return (
            "SELECT\n  a.id,\n  a.event_date,\n  a.customer_id,\n  a.status,\n"
            f"  CAST({amount} * {self.factor} % 9973 + 1 AS BIGINT) AS amount\n"
            f"FROM {tables[0]} AS a\n{join}{window}"
        )


@dataclass(frozen=True)
class Project:
    models: tuple[Model, ...]
    """Parents first."""
    rows_a_day: int = 1000
    source_days: int = HISTORY + 7
    audits: int = 3

    @classmethod
    def generate(cls, size: int) -> Self:
        chance = random.Random(SEED)
        models: list[Model] = []
        above: list[str] = []
        for layer in range(LAYERS):
            names = [f"layer{layer}_{number}" for number in range(size // LAYERS)]
            for name in names:
                kind = _KINDS[len(models) % len(_KINDS)] if layer else "time"
                parents = tuple(chance.sample(above, min(2, len(above))))
                models.append(Model(name, kind, parents, factor=chance.randint(2, 99)))
            above = names
        return cls(tuple(models))

    def edited(self) -> tuple[Self, Model]:
        """With a change to the rows of one model in the middle layer."""
        old = self.models[len(self.models) // 2]
        new = replace(old, factor=old.factor + 1)
        return replace(self, models=tuple(new if model is old else model for model in self.models)), new
