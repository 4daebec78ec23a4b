"""The models of one environment or one run, each with its version, its table and that table's state."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core.common import selectors
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import cycles, in_order, reach, reverse, traverse
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.records import Snapshots, TableState, Version
from airflow_provider_mesh.core.state.state import State


def borrowed_version(version: str, environment: str) -> str:
    """Returns the key under which another environment keeps its own audit results for a table of prod's."""
    return f"{version} in {environment}"


def _audit_results(table: TableState) -> dict[str, Any]:
    return {field: getattr(table, field) for field in ("accepted", "audited", "unchecked", "failing", "passed_in")}


class ModelGraph:
    """A set of snapshots, read against the state. It knows no warehouse."""

    def __init__(self, state: State, snapshots: Snapshots, environment: str) -> None:
        self.state, self.snapshots, self.environment = state, snapshots, environment

    @classmethod
    def published(cls, state: State, environment: str) -> "ModelGraph":
        """Returns the graph that an environment shows. Raises if it has not been planned."""
        record = state.environment(environment)
        if not record.revision or record.invalidated:
            raise MeshError(f"the environment {environment} has not been planned. Run: mesh plan {environment}")
        return cls(state, state.snapshots(record.snapshots_id), environment)

    @cached_property
    def parents(self) -> dict[str, tuple[str, ...]]:
        """The models that each model reads."""
        return {name: tuple(snapshot.reads) for name, snapshot in self.snapshots.items()}

    @cached_property
    def waits_for(self) -> dict[str, tuple[str, ...]]:
        """The models that each model or its audits read."""
        return {name: (*snapshot.reads, *snapshot.after) for name, snapshot in self.snapshots.items()}

    @cached_property
    def children(self) -> dict[str, list[str]]:
        """The models that read each model."""
        return reverse(self.parents)

    @cached_property
    def build_after(self) -> dict[str, tuple[str, ...]]:
        """The models to build before each: `waits_for`, or `parents` if a partial promotion left a cycle in that."""
        return self.parents if cycles(self.waits_for) else self.waits_for

    @cached_property
    def order(self) -> list[str]:
        """The models in the order in which one thread builds them."""
        return in_order(self.build_after)

    @cached_property
    def with_own_code(self) -> set[str]:
        """The models whose builds run statements or Python: their own, or those of a model that is inlined."""
        own = [name for name in self.snapshots if self.model(name).has_own_code]
        return traverse(lambda name: self.children[name] if self.model(name).kind.is_inlined else (), own)

    def ordered(self, chosen: Collection[str]) -> list[str]:
        """Returns the chosen models in build order."""
        return [name for name in self.order if name in chosen]

    def downstream(self, models: Iterable[str]) -> set[str]:
        """Returns these models and all of their descendants."""
        return reach(self.children, models)

    def held_up_by(self, models: Iterable[str]) -> set[str]:
        """Returns these models and all that wait for them, through a query or through an audit."""
        return reach(reverse(self.waits_for), models)

    def read_through_views(self, name: str) -> set[str]:
        """Returns the model's parents, and in turn the parents of those that store no rows."""

        def above(parent: str) -> Iterable[str]:
            return () if self.model(parent).kind.stores_rows else self.snapshots[parent].reads

        return traverse(above, self.snapshots[name].reads)

    def stored_parents(self, name: str) -> list[str]:
        """Returns the models that store the rows which this one reads, directly or through views."""
        return sorted(parent for parent in self.read_through_views(name) if self.model(parent).kind.stores_rows)

    def model(self, name: str) -> Model:
        """Returns a model's definition."""
        return self.state.model(self.snapshots[name].definition)

    def version(self, name: str) -> Version:
        """Returns the record of a model's version."""
        return self.state.version(name, self.snapshots[name].version)

    def table_state(self, name: str) -> TableState:
        """Returns the state of a model's table. One that is shared with prod has this environment's audit results."""
        table = self.state.table_state(name, self.snapshots[name].version)
        if not self.is_shared_with_prod(name):
            return table
        own = self.state.table_state(name, borrowed_version(self.snapshots[name].version, self.environment))
        audits = self.state.model(self.version(name).definition).audits
        audited = tuple(sorted({*own.audited, *(audit.key for audit in audits)}))
        return replace(table, **_audit_results(own) | {"audited": audited, "holds": ()})

    def amend(self, name: str, change: Callable[[TableState], TableState]) -> None:
        """Changes the state of a model's table. If that is shared with prod, only this environment's results change."""
        version = self.snapshots[name].version
        if self.is_shared_with_prod(name):
            own = borrowed_version(version, self.environment)
            self.state.amend(name, own, lambda _: TableState(**_audit_results(change(self.table_state(name)))))
        else:
            self.state.amend(name, version, change)

    def table_key(self, name: str) -> str:
        """Returns the name of a model's physical table."""
        return names.physical(name, self.snapshots[name].version)

    def table(self, name: str) -> exp.Table:
        """Returns a model's physical table as SQL."""
        return names.table(self.table_key(name))

    def select(self, given: Collection[str], *, sources: bool = False) -> set[str]:
        """Returns the models that the selectors name. With `sources`, a table that is only read may be named too."""
        if not given:
            return set()
        models = {name: self.model(name) for name in self.snapshots}
        read = [name for model in models.values() for name in model.parents] if sources else []
        return selectors.choose(given, (), models, read)

    def is_live(self, name: str, environment: str = "") -> bool:
        """Tells whether the model's table is the one that this environment, or the named one, shows."""
        live = self.state.published(environment or self.environment).get(name)
        return live is not None and live.version == self.snapshots[name].version

    def is_shared_with_prod(self, name: str) -> bool:
        """Tells whether, outside prod, the model's table is one that prod shows or has left history in."""
        if self.environment == PROD:
            return False
        if self.is_live(name, PROD):
            return True
        return self.version(name).was_live and (self.model(name).forward_only or not self.model(name).can_replay)
