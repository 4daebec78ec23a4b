"""Where the columns of a model that ran came from, and what its audits said."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage
from sqlglot.schema import MappingSchema

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.planning.acceptance import blockers
from airflow_provider_mesh.core.sql import names, references
from airflow_provider_mesh.core.state.model_graph import ModelGraph


@dataclass(frozen=True, kw_only=True)
class ColumnLineage:
    """Tables go by the three-part names under which people read them."""

    warehouse: str
    table: str
    audits: dict[str, bool]
    """Whether each passed."""
    rows: int | None = None
    """None if nothing was written."""
    inputs: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    origins: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """The tables and columns behind each column."""


def provenance(job: RunContext, outcome: Outcome) -> ColumnLineage:
    name, warehouse = outcome.model, job.warehouse
    failed = [one.audit for one in outcome.failures if one.audit]
    failed += [one.audit for one in blockers(job, name)]
    audits = dict.fromkeys(outcome.passed_audits, True) | dict.fromkeys(failed, False)
    server = urlsplit(warehouse.address)
    address = f"{server.scheme}://{server.netloc}" if server.netloc else f"{warehouse.dialect}://{warehouse.address}"
    if not outcome.built or not job.model(name).kind.has_relation:
        return ColumnLineage(warehouse=address, table=_public(job, name), audits=audits)
    return ColumnLineage(
        warehouse=address,
        table=_public(job, name),
        audits=audits,
        rows=outcome.rows,
        inputs=tuple(_public(job, parent) for parent in sorted(_inputs(job, name))),
        columns=warehouse.columns(job.table(name)),
        origins=_origins(job, outcome) if job.model(name).has_sql else {},
    )


def _inputs(job: RunContext, name: str) -> set[str]:
    """An embedded model is no table, so its own inputs stand for it."""
    parents = set(job.model(name).parents)
    embedded = {one for one in parents & job.snapshots.keys() if job.model(one).kind.name == "EMBEDDED"}
    return (parents - embedded).union(*(_inputs(job, one) for one in embedded))


def _public(job: RunContext, name: str) -> str:
    has_view = name in job.snapshots and job.model(name).kind.has_relation and not job.is_shared_with_prod(name)
    catalog, schema, table = names.split(names.published(name, job.environment) if has_view else name)
    return f"{catalog or job.warehouse.catalog}.{schema or names.DEFAULT_SCHEMA}.{table}"


def _origins(job: RunContext, outcome: Outcome) -> dict[str, list[tuple[str, str]]]:
    name, dialect = outcome.model, job.model(outcome.model).dialect
    model_of = {job.table_key(one): one for one in {name, *_inputs(job, name)} & job.snapshots.keys()}
    schema, public = MappingSchema(dialect=dialect), {}
    try:
        tables = ModelGraph(job.session, job.snapshots, job.environment)
        tables.only_checks = True
        query = tables.render(name, outcome.built[-1], job.run.now).query
        for number, table in enumerate(references.tables(query)):
            key = names.key_of(table, job.warehouse.catalog)
            # A schema's names must all have as many parts, which a query's need not.
            public[stand_in := f"table_{number}"] = _public(job, model_of.get(key, key))
            schema.add_table(stand_in, dict.fromkeys(job.warehouse.columns(names.table(key)), "UNKNOWN"))
            table.replace(exp.table_(stand_in, alias=table.alias_or_name))
        for column in query.find_all(exp.Column):
            column.set("db", None)
            column.set("catalog", None)
        traced = lineage(None, query, schema=schema, dialect=dialect)
    except (MeshError, SqlglotError) as error:
        log.warning("The columns of %s cannot be traced: %s", name, error)
        return {}
    return {
        column: sorted(
            {
                (public[table_name], exp.to_column(leaf.name, dialect=dialect).name)
                for leaf in node.walk()
                if isinstance(leaf.expression, exp.Table) and (table_name := leaf.expression.name.lower()) in public
            }
        )
        for column, node in traced.items()
    }
