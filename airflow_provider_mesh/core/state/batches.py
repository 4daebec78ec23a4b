"""The history of batches."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from airflow_provider_mesh.core.common.time.spans import Span, instant, union
from airflow_provider_mesh.core.state.records import BatchRecord, BatchResult, BatchTotals, Run
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.state.view import StateView


def record_batch(
    state: State,
    run: Run,
    model: str,
    version: str,
    span: Span,
    result: BatchResult,
    *,
    attempt: int,
    rows: int = 0,
    seconds: float = 0,
) -> None:
    """Adds one try of a batch to the history."""
    record = BatchRecord(
        model=model,
        version=version,
        result=result,
        span_start=_timestamp(span.start),
        span_end=_timestamp(span.end),
        row_count=rows,
        seconds=seconds,
        finished_at=_timestamp(time.time()),
        attempt=attempt,
        generation=run.generation,
    )
    state.batches.put(run.id, uuid.uuid4().hex, record)


def batches_of(state: StateView, run: Run) -> list[BatchRecord]:
    """Returns the tries of the run since it was last planned afresh, oldest first."""
    own = (batch for batch in state.batches.within(run.id).values() if batch.generation == run.generation)
    return sorted(own, key=lambda batch: (batch.finished_at, batch.span_start))


def totals(batches: Iterable[BatchRecord]) -> dict[str, BatchTotals]:
    """Sums the batches that were committed, by model."""
    by_model = defaultdict(list)
    for batch in batches:
        if batch.result == "committed":
            by_model[batch.model].append(batch)
    return {
        model: BatchTotals(
            built=union(Span(_seconds(batch.span_start), _seconds(batch.span_end)) for batch in own),
            rows=sum(batch.row_count for batch in own),
            seconds=sum(batch.seconds for batch in own),
        )
        for model, own in by_model.items()
    }


def _timestamp(seconds: float) -> datetime:
    return instant(seconds).replace(tzinfo=None)


def _seconds(timestamp: datetime) -> int:
    return int(timestamp.replace(tzinfo=UTC).timestamp())
