"""The models of one environment or one run, each with its version, its table and its ledger."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common import selectors
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import cycles, in_order, traverse
from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.model.kinds import Embedded, External
from airflow_provider_mesh.core.render.renderer import Rendering, TableResolver
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.records import Snapshots, TableState, Version
from airflow_provider_mesh.core.warehouse import Warehouse


def borrowed(version: str, environment: str) -> str:
    """The name under which another environment keeps the results of its own audits on a table of prod's."""
    return f"{version} in {environment}"


def _audit_results(table: TableState) -> dict[str, Any]:
    return {field: getattr(table, field) for field in ("accepted", "audited", "unchecked", "failing", "passed_in")}


class ModelGraph(TableResolver):
    def __init__(self, session: Session, snapshots: Snapshots, environment: str) -> None:
        self.session, self.state, self.warehouse = session, session.state, session.warehouse
        self.snapshots, self.environment = snapshots, environment

    @classmethod
    def published(cls, session: Session, environment: str) -> "ModelGraph":
        found = session.state.environment(environment)
        if not found.revision or found.invalidated:
            raise MeshError(f"the environment {environment} has not been planned. Run: mesh plan {environment}")
        return cls(session, session.state.snapshots(found.snapshots_id), environment)

    @cached_property
    def parents(self) -> dict[str, tuple[str, ...]]:
        return {name: tuple(snapshot.reads) for name, snapshot in self.snapshots.items()}

    @cached_property
    def waits_for(self) -> dict[str, tuple[str, ...]]:
        return {name: (*snapshot.reads, *snapshot.after) for name, snapshot in self.snapshots.items()}

    @cached_property
    def order(self) -> list[str]:
        # A partial promotion can mix bindings whose audits disagree on who goes first.
        return in_order(self.parents if cycles(self.waits_for) else self.waits_for)

    def read_through_views(self, name: str) -> set[str]:
        """Its parents, and theirs where they store no rows."""
        return traverse(
            lambda one: () if self.model(one).kind.stores_rows else self.snapshots[one].reads,
            self.snapshots[name].reads,
        )

    def stored_parents(self, name: str) -> list[str]:
        """The models that store the rows which it reads, directly or through views."""
        return sorted(parent for parent in self.read_through_views(name) if self.model(parent).kind.stores_rows)

    def model(self, name: str) -> Model:
        return self.state.model(self.snapshots[name].definition)

    def version(self, name: str) -> Version:
        return self.state.version(name, self.snapshots[name].version)

    def table_state(self, name: str) -> TableState:
        """For a table of prod's, another environment sees prod's intervals with the results of its own audits."""
        table = self.state.table_state(name, self.snapshots[name].version)
        if not self.is_shared_with_prod(name):
            return table
        own = self.state.table_state(name, borrowed(self.snapshots[name].version, self.environment))
        audits = self.state.model(self.version(name).definition).audits
        audited = tuple(sorted({*own.audited, *(audit.key for audit in audits)}))
        return replace(table, **_audit_results(own) | {"audited": audited, "holds": ()})

    def amend(self, name: str, change: Callable[[TableState], TableState]) -> None:
        """Changes a model's ledger. Another environment never changes one of prod's."""
        version = self.snapshots[name].version
        if self.is_shared_with_prod(name):
            own = borrowed(version, self.environment)
            self.state.amend(name, own, lambda _: TableState(**_audit_results(change(self.table_state(name)))))
        else:
            self.state.amend(name, version, change)

    def table_key(self, name: str) -> str:
        return names.physical(name, self.snapshots[name].version)

    def table(self, name: str) -> exp.Table:
        return names.table(self.table_key(name))

    def select(self, given: Iterable[str], *, sources: bool = False) -> set[str]:
        """With `sources`, a table that is only read may be named too."""
        if not (given := list(given)):
            return set()
        models = [self.model(name) for name in self.snapshots]
        parents: dict[str, tuple[str, ...]] = {parent: () for model in models for parent in model.parents if sources}
        parents |= {model.name: model.parents for model in models}
        return selectors.select(given, parents, {model.name: model.tags for model in models})

    def is_live(self, name: str, environment: str = "") -> bool:
        """Its table is the one that this environment, or the named one, shows."""
        live = self.state.published(environment or self.environment).get(name)
        return live is not None and live.version == self.snapshots[name].version

    def is_shared_with_prod(self, name: str) -> bool:
        """True outside prod for a table that prod shows, or in which it has left history."""
        if self.environment == PROD:
            return False
        if self.is_live(name, PROD):
            return True
        return self.version(name).was_live and (self.model(name).forward_only or not self.model(name).can_replay)

    def render(self, name: str, span: Span, now: int, stage: str = "evaluating") -> Rendering:
        return Rendering(self.model(name), self.session.files, self, span, now, stage)

    def relation(self, name: str, reader: Rendering) -> exp.Expr | None:
        if name not in self.snapshots:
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
