"""Where there are no transactions, a batch is staged, audited, published in one statement, and recorded last."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from msgspec.structs import replace

from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.execution.context import RunContext


@contextmanager
def staged(job: RunContext, name: str) -> Iterator[None]:
    """Publishes what is written inside it, unless that raises. The caller's transaction then records the batch.

    A note of how to undo the batch is committed before it is published, and deleted with its record.
    """

    def note(mark: str) -> None:
        job.amend(name, lambda old: replace(old, unrecorded=mark))

    with job.warehouse.draft(job.table(name)) if job.model(name).kind.stores_rows else nullcontext() as draft:
        if not draft:
            yield
            return
        if mark := job.table_state(name).unrecorded:
            log.warning("An earlier try ended before it recorded its batch. What it published is taken back.")
            draft.undo(mark)
            with job.state.transaction():
                note("")
        yield
        mark = draft.undo_mark()
        with job.state.transaction():
            note(mark)
        draft.publish()
    note("")
