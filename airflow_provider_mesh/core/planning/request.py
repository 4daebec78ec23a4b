"""What a person or a schedule asks for."""

from dataclasses import dataclass

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.time.spans import Span


@dataclass(frozen=True, kw_only=True)
class Request:
    run_id: str
    now: int
    """What `@execution_*` gives."""
    until: int | None = None
    """The intervals that are complete by then are wanted. By default `now`."""
    environment: str = PROD
    dag: str = ""
    """The DAG that asks. Its applies are automatic: they take what passes, and remove nothing."""
    user: str = ""
    attempt: int = 0
    """Rises when a person clears the run."""
    is_retry: bool = False
    """What an earlier try of this attempt has recomputed stays done."""

    advance: bool = True
    """Otherwise no model goes past what prod holds."""
    scheduled: bool = True
    """Auto-restatements that are due take place."""
    ignore_cron: bool = False
    select: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    recompute: Span | None = None
    recompute_select: tuple[str, ...] = ()
    """By default every selected model."""
    from_nothing: bool = False
    """Recomputing empties the kinds that have no time column."""
    repeat_latest: bool = False
    accept: tuple[str, ...] = ()

    take: tuple[str, ...] = ()
    """The models whose edits are applied. By default all."""
    rollback: bool = False
    window: Span | None = None
    forward_only: bool = False
    include_unmodified: bool = False
    allow_destructive: tuple[str, ...] = ()
    allow_additive: tuple[str, ...] = ()
    take_over: bool = False
    run_tests: bool = True
    run_linter: bool = True
