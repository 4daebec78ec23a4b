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
from airflow_provider_mesh.core.state.resolver import GraphResolver


@dataclass(frozen=True, kw_only=True)
class ColumnLineage:
    """What one model read and wrote. Tables go by the three-part names under which people query them."""

    warehouse: str
    table: str
    audits: dict[str, bool]
    """Whether each audit passed, by its label."""
    rows: int | None = None
    """None if nothing was written."""
    inputs: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    origins: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """The tables and columns behind each column."""


def column_lineage(context: RunContext, outcome: Outcome) -> ColumnLineage:
    """Returns the lineage of a model that was just built or audited."""
    graph = context.graph
    name, warehouse = outcome.model, context.warehouse
    failed = [failure.audit for failure in outcome.failures if failure.audit]
    failed += [result.audit for result in blockers(graph, name)]
    audits = dict.fromkeys(outcome.passed_audits, True) | dict.fromkeys(failed, False)
    server = urlsplit(warehouse.address)
    address = f"{server.scheme}://{server.netloc}" if server.netloc else f"{warehouse.dialect}://{warehouse.address}"
    if not outcome.built or not graph.model(name).kind.has_relation:
        return ColumnLineage(warehouse=address, table=_public_name(context, name), audits=audits)
    return ColumnLineage(
        warehouse=address,
        table=_public_name(context, name),
        audits=audits,
        rows=outcome.rows,
        inputs=tuple(_public_name(context, parent) for parent in sorted(_inputs(context, name))),
        columns=warehouse.columns(graph.table(name)),
        origins=_origins(context, outcome) if graph.model(name).has_sql else {},
    )


def _inputs(context: RunContext, name: str) -> set[str]:
    """Returns the tables that a model reads. An embedded model is no table, so its own inputs stand for it."""
    graph = context.graph
    parents = set(graph.model(name).parents)
    embedded = {parent for parent in parents & graph.snapshots.keys() if graph.model(parent).kind.is_inlined}
    return (parents - embedded).union(*(_inputs(context, parent) for parent in embedded))


def _public_name(context: RunContext, name: str) -> str:
    graph = context.graph
    has_view = name in graph.snapshots and graph.model(name).kind.has_relation and not graph.is_shared_with_prod(name)
    catalog, schema, table = names.split(names.published(name, graph.environment) if has_view else name)
    return f"{catalog or context.warehouse.catalog}.{schema or names.DEFAULT_SCHEMA}.{table}"


def _origins(context: RunContext, outcome: Outcome) -> dict[str, list[tuple[str, str]]]:
    """Returns the tables and columns behind each column of the model's query."""
    graph = context.graph
    name, dialect = outcome.model, graph.model(outcome.model).dialect
    model_of = {graph.table_key(model): model for model in {name, *_inputs(context, name)} & graph.snapshots.keys()}
    schema, public = MappingSchema(dialect=dialect), {}
    try:
        resolver = GraphResolver(graph, context.schemas)
        resolver.only_checks = True
        query = resolver.render(name, outcome.built[-1], graph.run.now).query
        for number, table in enumerate(references.tables(query)):
            key = names.key_of(table, context.warehouse.catalog)
            # A schema's names must all have as many parts, which a query's need not.
            public[placeholder := f"table_{number}"] = _public_name(context, model_of.get(key, key))
            schema.add_table(placeholder, dict.fromkeys(context.warehouse.columns(names.table(key)), "UNKNOWN"))
            table.replace(exp.table_(placeholder, alias=table.alias_or_name))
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
