"""What the API server reads of Airflow's own records of DAGs."""

from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

import msgspec
from airflow.models import DagModel
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_provider_mesh.dag.spec import name_of
from airflow_provider_mesh.plugin.files import ParsedFiles


def existing(dag_ids: Collection[str]) -> set[str]:
    """Returns those of the DAGs that a file still defines."""
    with create_session() as session:
        return set(session.scalars(select(DagModel.dag_id).where(DagModel.dag_id.in_(dag_ids), ~DagModel.is_stale)))


def parsed_files(dag_id: str, group_id: str | None) -> ParsedFiles | None:
    """Returns a project's files as the DAG processor last saw them, or None if the serialized DAG does not say."""
    latest = SerializedDagModel.latest_item_select_object(dag_id)  # type: ignore[no-untyped-call]
    with create_session() as session:
        dag_hash = session.scalar(latest.with_only_columns(SerializedDagModel.dag_hash))
    return _files_by_name(dag_id, dag_hash).get(name_of(dag_id, group_id))


@lru_cache(maxsize=8)
def _files_by_name(dag_id: str, _dag_hash: str | None) -> dict[str, ParsedFiles]:
    serialized, found = SerializedDagModel.get(dag_id), {}
    for task in serialized.data["dag"]["tasks"] if serialized and serialized.data else ():
        # The other tasks of the DAG may have any `doc_json`, or none.
        with suppress(KeyError, TypeError, msgspec.DecodeError):
            files = msgspec.json.decode(task["__var"]["doc_json"], type=ParsedFiles)
            found[files.name] = files
    return found
