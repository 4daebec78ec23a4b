"""Says in OpenLineage's terms what a task did. Only that provider's listener imports this."""

from collections.abc import Iterable
from typing import Any

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import column_lineage_dataset as lineage
from openlineage.client.facet_v2 import data_quality_assertions_dataset as quality
from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics
from openlineage.client.facet_v2 import schema_dataset as schema

from airflow_provider_mesh.core.reports.column_lineage import ColumnLineage


def operator_lineage(traced: Iterable[ColumnLineage]) -> OperatorLineage[Any, Any]:
    """Returns the datasets that a task read and wrote, with their columns, row counts and audit results."""
    inputs: dict[str, InputDataset] = {}
    outputs = []
    for model in traced:
        for table in model.inputs:
            inputs.setdefault(table, InputDataset(model.warehouse, table))
        if model.rows is not None:
            counted: dict[str, Any] = {"outputStatistics": statistics.OutputStatisticsOutputDatasetFacet(model.rows)}
            facets = _column_facets(model) | _audit_facets(model)
            outputs.append(OutputDataset(model.warehouse, model.table, facets=facets, outputFacets=counted))
        elif model.audits:
            inputs[model.table] = InputDataset(model.warehouse, model.table, inputFacets=_audit_facets(model))
    return OperatorLineage(inputs=list(inputs.values()), outputs=outputs)


def _column_facets(model: ColumnLineage) -> dict[str, Any]:
    fields = [schema.SchemaDatasetFacetFields(name, kind) for name, kind in model.columns.items()]
    origins = {
        column: lineage.Fields([lineage.InputField(model.warehouse, *origin) for origin in found])
        for column, found in model.origins.items()
    }
    return {"schema": schema.SchemaDatasetFacet(fields), "columnLineage": lineage.ColumnLineageDatasetFacet(origins)}


def _audit_facets(model: ColumnLineage) -> dict[str, Any]:
    assertions = [quality.Assertion(label, passed) for label, passed in model.audits.items()]
    return {"dataQualityAssertions": quality.DataQualityAssertionsDatasetFacet(assertions)} if assertions else {}
