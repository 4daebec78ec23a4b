"""Notices that a query which was not edited gives other columns than its table has, so its upstream has changed."""

from collections.abc import Iterator

from airflow_provider_mesh.core import names, sql
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.checks import rules
from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.levels import Levels
from airflow_provider_mesh.core.checks.places import place_of
from airflow_provider_mesh.core.errors import MeshError
from airflow_provider_mesh.core.kinds import External, Full
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.planning.columns import Alteration, fits
from airflow_provider_mesh.core.planning.shapes import Shapes
from airflow_provider_mesh.core.secrets import log
from airflow_provider_mesh.core.state.records import Binding

_DRIFT_RULES = (rules.UPSTREAM_TYPE_CHANGED, rules.UPSTREAM_COLUMN_DROPPED)


def drift(catalog: Catalog, name: str, live: Binding, columns: sql.Columns) -> Iterator[Diagnostic]:
    """Compares the columns that the query gives now with those of the live version's table."""
    model, state, dialect = catalog.model(name), catalog.state, catalog.warehouse.dialect
    is_unedited = live.stamp == catalog.lineup[name].stamp or _source(state.model(live.definition)) == _source(model)
    if not (is_unedited and model.has_sql and state.ledger(name, live.version).created):
        return
    try:
        stored = catalog.warehouse.columns(names.table(names.physical(name, live.version)))
    except MeshError:
        return
    alteration = Alteration.between(stored, columns, dialect).heeded_by(model)
    keeps_its_table = model.kind.stores_rows and (model.forward_only or not isinstance(model.kind, Full))
    for column, (old, new) in alteration.retyped.items():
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
    for column in alteration.dropped if model.starred else ():
        yield Diagnostic(
            rules.UPSTREAM_COLUMN_DROPPED,
            name,
            place_of(model, "*"),
            f"the * no longer gives the column '{column}', because it was dropped upstream.",
            "Restore it there, or list the columns that this model should have.",
        )


def heed_drift(catalog: Catalog, name: str, now: int) -> None:
    """Just before a build: logs what has drifted, or raises it where that is denied."""
    model, levels = catalog.model(name), Levels(catalog.session.config, strict=False)
    if not model.has_sql or not catalog.ledger(name).created:
        return
    is_denied = any(levels.of(rule, model) is rules.Level.ERROR for rule in _DRIFT_RULES)
    # Drift enters where a source is read. Further down, only those that deny it pay for looking.
    if not (is_denied or _reads_a_source(catalog, model)):
        return
    if not (columns := Shapes(catalog, now).bind((), unchanged=[name]).found.get(name)):
        return
    live = catalog.state.published(catalog.environment).get(name)
    for found in levels.weigh(drift(catalog, name, live, columns), model) if live == catalog.lineup[name] else ():
        if found.level is rules.Level.ERROR:
            raise found.as_error()
        log.warning("%s", found)


def _reads_a_source(catalog: Catalog, model: Model) -> bool:
    ours = [key for key in model.parents if key in catalog.lineup and not isinstance(catalog.model(key).kind, External)]
    return not ours or len(ours) < len(model.parents)


def _source(model: Model) -> tuple[object, ...]:
    query = model.query and model.query.text
    return query, model.kind, model.columns, model.variables, model.blueprint, model.jinja_macros, model.files
