"""Decides, parents first, whether each model keeps prod's table, takes up an earlier one, or gets a new one."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import count

from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import cycles, in_order, reach
from airflow_provider_mesh.core.common.time.spans import LATEST, Span, subtract
from airflow_provider_mesh.core.model.audit_order import AuditOrder, order_audits
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning.changes import Category, NormalizedModel, categorise, difference
from airflow_provider_mesh.core.planning.request import Deploy, Request
from airflow_provider_mesh.core.sql import names, references
from airflow_provider_mesh.core.state.records import Snapshot, Snapshots, TableState, Version
from airflow_provider_mesh.core.state.resolver import SchemaResolver
from airflow_provider_mesh.core.state.state import State


class Effect(IntEnum):
    """What a change to a model means for its readers, from least to most."""

    NONE = 0
    SAME_ROWS = 1
    MORE_COLUMNS = 2
    NEW_FROM_NOW_ON = 3
    OTHER_ROWS = 4


_EFFECTS = {Category.BREAKING: Effect.OTHER_ROWS, Category.NON_BREAKING: Effect.MORE_COLUMNS}
_CATEGORIES = {Effect.NEW_FROM_NOW_ON: Category.FORWARD_ONLY, Effect.OTHER_ROWS: Category.BREAKING}


@dataclass(frozen=True)
class Change:
    """One model that a plan adds, removes or modifies."""

    model: str
    how: str
    """added, removed, direct or indirect"""
    category: Category
    diff: str = ""


class Versioner:
    """Gives each model its snapshot by comparing with prod, whichever environment is planned. It commits nothing."""

    def __init__(self, state: State, schemas: SchemaResolver, request: Request, definitions: Mapping[str, str]) -> None:
        self._state, self._schemas, self._request = state, schemas, request
        self._forward_only = isinstance(request.change, Deploy) and request.change.forward_only
        self._is_prod = request.environment == PROD
        self._prod = self._state.published(PROD)
        self._normalized_models: dict[str, NormalizedModel] = {}
        self._added: dict[str, set[str]] = {}
        self._models = {name: self._state.model(definition) for name, definition in definitions.items()}
        self.effects: dict[str, Effect] = {}
        self.snapshots: Snapshots = {}
        self.changes: list[Change] = []
        parents = {name: model.parents for name, model in self._models.items()}
        if found := cycles(parents):
            raise MeshError(f"with what is published, these models would read each other: {' -> '.join(found[0])}.")
        orders = order_audits(self._models)
        for name in in_order(parents):
            self.snapshots[name] = self._snapshot_of(self._models[name], definitions[name], orders[name])

    def _snapshot_of(self, model: Model, definition: str, order: AuditOrder) -> Snapshot:
        name, old = model.name, self._prod.get(model.name)
        reads = {parent: self._fingerprint_of(parent, model) for parent in model.parents if parent in self.snapshots}
        own = self._categorise(old.definition, definition) if old else Category.BREAKING
        keeps, effect = self._decide(model, definition, own, reads) if old else (False, Effect.OTHER_ROWS)
        if old and own is Category.NONE and not self._is_prod:
            definition = old.definition
        if old and keeps and (self._is_prod or effect is not Effect.NEW_FROM_NOW_ON or not model.kind.stores_rows):
            version = old.version
        else:
            version = self._find_version(model, definition, reads, previewed=old if keeps else None)
        self.effects[name] = effect
        fingerprint = (
            old.fingerprint if old and effect is Effect.NONE else digest([version, definition if keeps else "", reads])
        )
        self._note(name, old, definition, own, effect)
        return Snapshot(
            version=version,
            definition=definition,
            fingerprint=fingerprint,
            reads=reads,
            after=order.after,
            late=order.late,
        )

    def _fingerprint_of(self, parent: str, reader: Model) -> str:
        """Returns a parent's fingerprint as a reader sees it. A source has one only for a `*` over declared columns."""
        model = self._models[parent]
        if model.kind.is_external and not (model.columns and parent in reader.starred):
            return ""
        return self.snapshots[parent].fingerprint

    def _decide(self, model: Model, definition: str, own: Category, reads: Mapping[str, str]) -> tuple[bool, Effect]:
        """Returns whether the model keeps prod's table, and the effect on its readers."""
        old = self._prod[model.name]
        moved = [parent for parent, fingerprint in reads.items() if fingerprint != old.reads.get(parent, "")]
        effect = _EFFECTS.get(own, Effect.NONE)
        inherited = [self._effect_of(parent, model, definition) for parent in moved if own is not Category.BREAKING]
        rebuilds = effect or {Effect.MORE_COLUMNS, Effect.OTHER_ROWS} & set(inherited)
        effect = max([effect, *inherited])
        if not rebuilds:
            return model.kind.stores_rows or all(map(self._has_prods_table, moved)), effect
        asked = self._forward_only or self._was_previewed_forward_only(model, definition)
        if not model.kind.stores_rows or model.seed:
            return False, Effect.NEW_FROM_NOW_ON if asked else effect
        if (asked or model.forward_only) and self._state.model(old.definition).kind.name == model.kind.name:
            return True, Effect.NEW_FROM_NOW_ON
        return False, effect

    def _has_prods_table(self, name: str) -> bool:
        return name in self._prod and self.snapshots[name].version == self._prod[name].version

    def _effect_of(self, parent: str, model: Model, definition: str) -> Effect:
        effect = self.effects[parent]
        if self._models[parent].kind.is_external:
            return self._effect_of_source(model, definition, parent)
        if parent not in self._prod[model.name].reads:
            return Effect.OTHER_ROWS if parent not in self._prod else max(effect, Effect.SAME_ROWS)
        if effect is not Effect.MORE_COLUMNS:
            return max(effect, Effect.SAME_ROWS)
        if not model.has_sql:
            # Python may do anything with a column that it is handed.
            return Effect.OTHER_ROWS
        if self._added_columns(parent) & self._bare_names(self._prod[model.name].definition):
            # A name that meant an alias, or another table's column, may now mean the new one.
            return Effect.OTHER_ROWS
        if parent not in model.starred:
            return Effect.SAME_ROWS
        query = self._normalized(definition).query
        return Effect.OTHER_ROWS if query and references.rows_depend_on_columns(query) else effect

    def _effect_of_source(self, model: Model, definition: str, source: str) -> Effect:
        """Returns the effect of a source's declared columns on a `*` over it: none if it had those columns anyway."""
        earlier = self._state.model(self._prod[source].definition).columns if source in self._prod else {}
        try:
            before, now = (
                list(map(str.lower, declared or self._schemas.columns(source)))
                for declared in (earlier, self._models[source].columns)
            )
        except MeshError:
            return Effect.OTHER_ROWS
        query = self._normalized(definition).query
        by_position = bool(query and references.rows_depend_on_columns(query))
        return Effect.NONE if before == now or (set(before) == set(now) and not by_position) else Effect.OTHER_ROWS

    def _added_columns(self, name: str) -> set[str]:
        """Returns the columns that a model gains, in its own query or through a `*`."""
        if name not in self._added:
            before, now = (self._normalized(side[name].definition).query for side in (self._prod, self.snapshots))
            own: set[str] = set()
            if isinstance(now, exp.Query) and isinstance(before, exp.Query):
                own = set(now.named_selects) - set(before.named_selects)
            starred = self._models[name].starred
            widened = [parent for parent in starred if self.effects.get(parent) is Effect.MORE_COLUMNS]
            self._added[name] = set(map(str.lower, own)).union(*map(self._added_columns, widened))
        return self._added[name]

    def _bare_names(self, definition: str) -> set[str]:
        query = self._normalized(definition).query
        return {column.name.lower() for column in query.find_all(exp.Column) if not column.table} if query else set()

    def _find_version(self, model: Model, definition: str, reads: Mapping[str, str], previewed: Snapshot | None) -> str:
        """Returns a stored version with the same query and inputs, or else records a new one."""
        inputs = {parent: self.snapshots[parent].version for parent, fingerprint in reads.items() if fingerprint}
        preview = "it is a copy" if previewed else self._why_prod_cannot_use(model, definition, inputs)
        preview_of = previewed.fingerprint if previewed else ""
        stored = self._state.versions.within(model.name)
        fitting = [
            version
            for version in stored.values()
            if (version.preview, version.preview_of) == (preview, preview_of)
            and all(version_id in version.inputs.get(parent, ()) for parent, version_id in inputs.items())
        ]
        for version in sorted(fitting, key=lambda version: version.definition != definition):
            if self._categorise(version.definition, definition) in (Category.NONE, Category.METADATA):
                return version.id
        ids = (digest([self._state.project, definition, inputs, preview + preview_of, salt])[:12] for salt in count())
        version = Version(
            id=next(version_id for version_id in ids if version_id not in stored),
            model=model.name,
            definition=definition,
            inputs={parent: (version_id,) for parent, version_id in inputs.items()},
            preview=preview,
            preview_of=preview_of,
            previews_forward_only=bool(previewed) and self._forward_only,
        )
        if previewed:
            version = self._as_preview(model, version, previewed)
        self._state.versions.put(model.name, version.id, version)
        return version.id

    def _why_prod_cannot_use(self, model: Model, definition: str, inputs: Mapping[str, str]) -> str:
        if self._is_prod:
            return ""
        if self._normalized(definition).reads_environment:
            return f"computed for {self._request.environment}"
        if model.auto_restatement_cron or any(self._state.version(*parent).preview for parent in inputs.items()):
            return "restated or previewed"
        fills_its_gaps = model.kind.time or not model.kind.stores_rows
        if self._request.window and not fills_its_gaps:
            ancestors = reach({name: snapshot.reads for name, snapshot in self.snapshots.items()}, inputs)
            changed = [name for name in ancestors if self.effects[name] >= Effect.MORE_COLUMNS]
            if not model.can_replay or any(self._models[name].windowed for name in changed):
                return f"from {tuple(self._request.window)}"
        return ""

    def _as_preview(self, model: Model, version: Version, live: Snapshot) -> Version:
        """Makes the version a copy of prod's table, whose latest intervals the new query loads again."""
        table, window = self._state.table_state(model.name, live.version), self._request.window
        start = model.unit.shift(table.end, -1)
        if window and window.start > 0:
            start = min(model.unit.floor(window.start), start) if not model.windowed else model.unit.floor(window.start)
        loaded = subtract(table.loaded, [Span(start, LATEST)])
        self._state.table_states.put(model.name, version.id, TableState(loaded=loaded, audited=table.audited))
        # Appending to a copy would show each of those intervals twice.
        copied = table.created and not model.counts_twice
        return replace(version, copy_of=names.physical(model.name, live.version) if copied else "")

    def _was_previewed_forward_only(self, model: Model, definition: str) -> bool:
        live = self._prod[model.name]
        return any(
            self._categorise(version.definition, definition) in (Category.NONE, Category.METADATA)
            for version in self._state.versions.within(model.name).values()
            if version.previews_forward_only
            and version.preview_of == live.fingerprint
            and definition != live.definition
        )

    def _note(self, name: str, old: Snapshot | None, definition: str, own: Category, effect: Effect) -> None:
        category = _CATEGORIES.get(effect, Category.NON_BREAKING) if effect else own
        if old is None:
            self.changes.append(Change(name, "added", Category.BREAKING))
        elif own is not Category.NONE:
            diff = difference(self._normalized(old.definition), self._normalized(definition))
            self.changes.append(Change(name, "direct", category, diff))
        elif effect:
            self.changes.append(Change(name, "indirect", category))

    def _categorise(self, old: str, new: str) -> Category:
        return Category.NONE if old == new else categorise(self._normalized(old), self._normalized(new))

    def _normalized(self, definition: str) -> NormalizedModel:
        if definition not in self._normalized_models:
            model, files = self._state.model(definition), self._schemas.files(self._state)
            self._normalized_models[definition] = NormalizedModel(model, files, self._schemas.dialect)
        return self._normalized_models[definition]
