"""The models of one environment or one run, each with its version, its table and its ledger."""

from collections.abc import Callable, Iterable
from functools import cached_property

from sqlglot import exp

from airflow_provider_mesh.core import graph, names, selectors, sql
from airflow_provider_mesh.core.errors import MeshError
from airflow_provider_mesh.core.kinds import Embedded, External
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.rendering import Rendering, Tables
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import Ledger, Lineup, Version
from airflow_provider_mesh.core.time.spans import Span
from airflow_provider_mesh.core.warehouse import Warehouse


class Catalog(Tables):
    def __init__(self, session: Session, lineup: Lineup, environment: str) -> None:
        self.session, self.state, self.warehouse = session, session.state, session.warehouse
        self.lineup, self.environment = lineup, environment

    @classmethod
    def published(cls, session: Session, environment: str) -> "Catalog":
        found = session.state.environment(environment)
        if not found.revision or found.invalidated:
            raise MeshError(f"the environment {environment} has not been planned. Run: mesh plan {environment}")
        return cls(session, session.state.lineup(found.lineup), environment)

    @cached_property
    def parents(self) -> dict[str, tuple[str, ...]]:
        return {name: tuple(binding.reads) for name, binding in self.lineup.items()}

    @cached_property
    def waits_for(self) -> dict[str, tuple[str, ...]]:
        return {name: (*binding.reads, *binding.after) for name, binding in self.lineup.items()}

    @cached_property
    def order(self) -> list[str]:
        # A partial promotion can mix bindings whose audits disagree on who goes first.
        return graph.in_order(self.parents if graph.cycles(self.waits_for) else self.waits_for)

    def read_through_views(self, name: str) -> set[str]:
        """Its parents, and theirs where they store no rows."""
        return graph.follow(
            lambda one: () if self.model(one).kind.stores_rows else self.lineup[one].reads, self.lineup[name].reads
        )

    def model(self, name: str) -> Model:
        return self.state.model(self.lineup[name].definition)

    def version(self, name: str) -> Version:
        return self.state.version(name, self.lineup[name].version)

    def ledger(self, name: str) -> Ledger:
        return self.state.ledger(name, self.lineup[name].version)

    def amend(self, name: str, change: Callable[[Ledger], Ledger]) -> None:
        self.state.amend(name, self.lineup[name].version, change)

    def table_key(self, name: str) -> str:
        return names.physical(name, self.lineup[name].version)

    def table(self, name: str) -> exp.Table:
        return names.table(self.table_key(name))

    def select(self, given: Iterable[str], *, sources: bool = False) -> set[str]:
        """With `sources`, a table that is only read may be named too."""
        if not (given := list(given)):
            return set()
        models = [self.model(name) for name in self.lineup]
        parents: dict[str, tuple[str, ...]] = {parent: () for model in models for parent in model.parents if sources}
        parents |= {model.name: model.parents for model in models}
        return selectors.select(given, parents, {model.name: model.tags for model in models})

    def is_shared_with_prod(self, name: str) -> bool:
        live = self.state.published(names.PROD).get(name) if self.environment != names.PROD else None
        return live is not None and live.version == self.lineup[name].version

    def may_write(self, name: str) -> bool:
        """Another environment may fill a table of prod's only with just what prod would put there."""
        return not self.is_shared_with_prod(name) or self.state.published(names.PROD)[name] == self.lineup[name]

    def render(self, name: str, span: Span, now: int, stage: str = "evaluating") -> Rendering:
        return Rendering(self.model(name), self.session.library, self, span, now, stage)

    def relation(self, name: str, reader: Rendering) -> exp.Expr | None:
        if name not in self.lineup:
            return None
        model = self.model(name)
        if isinstance(model.kind, Embedded):
            return self.render(name, reader.span, reader.now, reader.stage).query
        if isinstance(model.kind, External):
            if model.columns and name in reader.model.starred:
                return exp.select(*map(sql.column, model.columns)).from_(names.table(name), copy=False)
            return None
        return self.table(name)

    def open_warehouse(self) -> Warehouse:
        return self.warehouse

    def columns(self, name: str, reader: Rendering) -> dict[str, exp.DataType] | None:
        found = self.warehouse.columns(self.relation(name, reader) or names.table(name))
        return {column: sql.data_type(kind, self.warehouse.dialect) for column, kind in found.items()}
