"""What a table has to do when a deploy, a revert or a rollback gives its parents other tables."""

from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.planning import inputs, staleness
from airflow_provider_mesh.core.time.spans import intersect, subtract, union


def analyse_where_possible(catalog: Catalog, chosen: set[str]) -> None:
    """Works out what these models read, except where rows have to be compared first."""
    for name in filter(chosen.__contains__, catalog.order):
        if catalog.version(name).analysed != catalog.lineup[name].stamp and not switched_parents(catalog, name):
            switch_upstream(catalog, name, inputs.upstream_of(catalog, name))


def switched_parents(catalog: Catalog, name: str) -> list[str]:
    """The parents whose table has to be compared with the one from which the model's stored rows were computed."""
    version = catalog.version(name)
    if version.analysed == catalog.lineup[name].stamp:
        return []
    if not (catalog.model(name).kind.stores_rows and catalog.ledger(name).loaded):
        return []
    known = {parent: read.version for parent, read in version.upstream.items()}
    return [
        parent
        for parent in catalog.stored_parents(name)
        if known.get(parent) != catalog.lineup[parent].version and parent not in version.unfollowed
    ]


def switch_upstream(catalog: Catalog, name: str, upstream: inputs.Upstream) -> None:
    """Records the analysis on the model's version. From then on those tables mark what it has to redo."""
    state, version = catalog.state, catalog.version(name)
    for parent in version.upstream.keys() & set(version.unfollowed) & upstream.inputs.keys():
        _mark_late_rows(catalog, name, parent)
    state.set_upstream(version, upstream.inputs)
    state.set_sources(version, upstream.sources)
    state.update_version(
        name,
        version.id,
        through=upstream.through,
        reads_source=upstream.reads_source,
        analysed=catalog.lineup[name].stamp,
        unfollowed=(),
    )


def _mark_late_rows(catalog: Catalog, name: str, parent: str) -> None:
    """A parent's new table has the late rows that its old one was about to load."""
    version, model = catalog.version(name), catalog.model(parent)
    old = catalog.state.ledger(parent, version.upstream[parent].version)
    further = subtract(catalog.ledger(parent).loaded, old.loaded) if model.windowed else ()
    if late := union(old.stale, intersect(staleness.with_lookback(model, further), old.loaded)):
        staleness.follow(catalog.state, version, model, staleness.RowChanges(written=late, rewritten=late))
