"""Binds queries against the warehouse before their parents are built, by standing empty tables in for those."""

import re
from collections.abc import Iterable

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.errors import MeshError, located
from airflow_provider_mesh.core.kinds import Seed
from airflow_provider_mesh.core.planning.columns import as_declared, declared_columns, first_columns
from airflow_provider_mesh.core.rendering import Rendering
from airflow_provider_mesh.core.seeds import seed_columns
from airflow_provider_mesh.core.time.spans import DAY, Span

_MISSING_OBJECT = re.compile(r"does not exist|No files found")


class _Unknown(Exception):
    """A parent's columns cannot be known before it runs."""


class Shapes(Catalog):
    def __init__(self, catalog: Catalog, now: int) -> None:
        super().__init__(catalog.session, catalog.lineup, catalog.environment)
        self._now = now
        self.found: dict[str, sql.Columns] = {}
        """The columns of each table, as they will be."""
        self.errors: dict[str, MeshError] = {}
        self._bound: set[str] = set()

    def bind(self, chosen: Iterable[str]) -> "Shapes":
        chosen = set(chosen)
        for name in self.order:
            if name in chosen and self.model(name).kind.has_relation:
                try:
                    with located(self.model(name).at):
                        self.found[name] = self.model(name).kind.stored_columns(
                            self._columns(name), self.warehouse.dialect
                        )
                except _Unknown:
                    pass
                except MeshError as error:
                    if not self._may_be_made_later(name, error):
                        self.errors[name] = error
                self._bound.add(name)
        return self

    def relation(self, name: str, reader: Rendering) -> exp.Expr | None:
        if name in self.found and name in reader.model.parents:
            return sql.empty_table(self.found[name], self.warehouse.dialect)
        is_ours = name in reader.model.parents and name in self.lineup and self.model(name).kind.has_relation
        if is_ours and (name in self._bound or not self.ledger(name).created):
            raise _Unknown
        return super().relation(name, reader)

    def _columns(self, name: str) -> sql.Columns:
        model = self.model(name)
        if isinstance(model.kind, Seed):
            return seed_columns(model, self.session.library, self.warehouse)
        if not model.has_sql:
            if not model.columns:
                raise _Unknown
            return declared_columns(model, self.warehouse.dialect)
        today = self._now // DAY * DAY
        rendering = self.render(name, Span(today - DAY, today), self._now)
        if model.reads_itself and not self.ledger(name).created:
            return first_columns(rendering, self.table(name), self.warehouse)
        return as_declared(rendering.query, model, self.warehouse)[1]

    def _may_be_made_later(self, name: str, error: MeshError) -> bool:
        """Statements, and Python, can create what a query needs."""
        if any(not one.text.lower().startswith("@def") for one in self.model(name).before):
            return True
        if not _MISSING_OBJECT.search(error.message):
            return False
        models = map(self.model, self.lineup)
        return bool(self.session.config.settings["before_all"].value) or any(
            model.function or any(not one.text.lower().startswith("@def") for one in model.before + model.after)
            for model in models
        )
