"""Notices that a query which was not edited gives other columns than its table has, so its upstream has changed."""

from collections.abc import Iterator

from airflow_provider_mesh.core.checks import rules
from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.levels import Levels
from airflow_provider_mesh.core.checks.places import place_of
from airflow_provider_mesh.core.checks.types.binder import QueryBinder
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.model import column_policy
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Snapshot
from airflow_provider_mesh.core.warehouse.schema_diff import SchemaDiff, fits

_DRIFT_RULES = (rules.UPSTREAM_TYPE_CHANGED, rules.UPSTREAM_COLUMN_DROPPED)


def drift(binder: QueryBinder, name: str, live: Snapshot) -> Iterator[Diagnostic]:
    """Compares the columns that the query gives now with those of the live version's table."""
    graph, columns = binder.graph, binder.found[name]
    model, state, dialect = graph.model(name), graph.state, binder.warehouse.dialect
    is_same_snapshot = live.fingerprint == graph.snapshots[name].fingerprint
    is_unedited = is_same_snapshot or _own_code(state.model(live.definition)) == _own_code(model)
    if not (is_unedited and model.has_sql and state.table_state(name, live.version).created):
        return
    try:
        stored = binder.warehouse.columns(names.table(names.physical(name, live.version)))
    except MeshError:
        return
    diff = column_policy.without_ignored(SchemaDiff.between(stored, columns, dialect), model)
    keeps_its_table = model.kind.stores_rows and (model.forward_only or not model.kind.replaces_table)
    for column, (old, new) in diff.retyped.items():
        if not (keeps_its_table and fits(new, old, dialect)):
            yield Diagnostic(
                rules.UPSTREAM_TYPE_CHANGED,
                name,
                place_of(model, column, as_output=True),
                f"the column '{column}' was {old} and is now {new}, because of a change upstream.",
                "The new type holds all that the old one did. Check that what reads this model can take it."
                if fits(old, new, dialect)
                else f"If that is meant, a table that is kept needs `mesh plan --allow-destructive-model {name}`. "
                f"If not, CAST({column} AS {old}) restores the type, but may round or cut the new values.",
            )
    for column in diff.dropped if model.starred else ():
        yield Diagnostic(
            rules.UPSTREAM_COLUMN_DROPPED,
            name,
            place_of(model, "*"),
            f"the * no longer gives the column '{column}', because it was dropped upstream.",
            "Restore it there, or list the columns that this model should have.",
        )


def check_drift(binder: QueryBinder, name: str) -> None:
    """Logs the drift of a model that is about to be built, or raises it if the rule is an error."""
    graph = binder.graph
    model, levels = graph.model(name), Levels(binder.config, strict=False)
    if not model.has_sql or not graph.table_state(name).created:
        return
    is_denied = any(levels.of(rule, model) is rules.Level.ERROR for rule in _DRIFT_RULES)
    # Drift enters where a source is read. Further down, looking is only worth its cost if it can stop the build.
    if not (is_denied or _reads_a_source(graph, model)):
        return
    if not binder.bind((), unchanged=[name]).found.get(name):
        return
    live = graph.state.published(graph.environment).get(name)
    for diagnostic in levels.apply(drift(binder, name, live), model) if live == graph.snapshots[name] else ():
        if diagnostic.level is rules.Level.ERROR:
            raise diagnostic.as_error()
        log.warning("%s", diagnostic)


def _reads_a_source(graph: ModelGraph, model: Model) -> bool:
    ours = [key for key in model.parents if key in graph.snapshots and not graph.model(key).kind.is_external]
    return not ours or len(ours) < len(model.parents)


def _own_code(model: Model) -> tuple[object, ...]:
    query = model.query and model.query.text
    return query, model.kind, model.columns, model.variables, model.blueprint, model.jinja_macros, model.files
