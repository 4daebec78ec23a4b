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
    inputs: dict[str, InputDataset] = {}
    outputs = []
    for one in traced:
        for table in one.inputs:
            inputs.setdefault(table, InputDataset(one.warehouse, table))
        if one.rows is not None:
            counted: dict[str, Any] = {"outputStatistics": statistics.OutputStatisticsOutputDatasetFacet(one.rows)}
            facets = _columns(one) | _audits(one)
            outputs.append(OutputDataset(one.warehouse, one.table, facets=facets, outputFacets=counted))
        elif one.audits:
            inputs[one.table] = InputDataset(one.warehouse, one.table, inputFacets=_audits(one))
    return OperatorLineage(inputs=list(inputs.values()), outputs=outputs)


def _columns(one: ColumnLineage) -> dict[str, Any]:
    fields = [schema.SchemaDatasetFacetFields(name, kind) for name, kind in one.columns.items()]
    origins = {
        column: lineage.Fields([lineage.InputField(one.warehouse, *origin) for origin in found])
        for column, found in one.origins.items()
    }
    return {"schema": schema.SchemaDatasetFacet(fields), "columnLineage": lineage.ColumnLineageDatasetFacet(origins)}


def _audits(one: ColumnLineage) -> dict[str, Any]:
    assertions = [quality.Assertion(label, passed) for label, passed in one.audits.items()]
    return {"dataQualityAssertions": quality.DataQualityAssertionsDatasetFacet(assertions)} if assertions else {}
