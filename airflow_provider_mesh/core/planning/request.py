"""What a person or a schedule asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from airflow_provider_mesh.core.common.environments import PROD, Policy
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import LATEST, Span


class RequestError(MeshError):
    """A mistake in what a person has asked of one run. Nothing is wrong with the project, so nobody is alerted."""


@contextmanager
def blamed_on_request() -> Iterator[None]:
    """Turns any `MeshError` inside into a `RequestError`."""
    try:
        yield
    except MeshError as error:
        raise RequestError(error.message) from None


@dataclass(frozen=True, kw_only=True)
class Deploy:
    """Apply the project's files."""

    take: tuple[str, ...] = ()
    """The models whose edits are applied. By default all."""
    forward_only: bool = False
    take_over: bool = False
    run_tests: bool = True
    run_linter: bool = True


@dataclass(frozen=True)
class Rollback:
    """Go back to the environment's previous promotion."""


@dataclass(frozen=True)
class Restatement:
    """Compute a span of some models again."""

    span: Span
    select: tuple[str, ...] = ()
    """By default every model of the run."""
    from_nothing: bool = False
    """True if the kinds that have no time column are emptied first."""
    may_miss: bool = False
    """True if the span is one of many, as in a backfill with a run for each tick, and may lie before any history."""


@dataclass(frozen=True)
class RepeatLatest:
    """Compute the latest interval of some models again, with its lookback."""

    select: tuple[str, ...] = ()
    """By default every model of the run."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """One run to plan. With no `change`, it runs the versions that the environment has."""

    run_id: str
    now: int
    """What `@execution_*` gives."""
    until: int | None = None
    """The intervals that are complete by then are wanted. By default `now`."""
    environment: str = PROD
    policy: Policy = Policy.MANUAL
    change: Deploy | Rollback | None = None
    restatement: Restatement | RepeatLatest | None = None

    dag: str = ""
    """The DAG that asks. The environment remembers which files each DAG has applied."""
    user: str = ""
    clock: float = 0
    """When it was asked, for the record."""
    attempt: int = 0
    """Rises when a person clears the run."""
    is_retry: bool = False
    """True for a retry: what an earlier try of this attempt has recomputed stays done."""

    advance: bool = True
    """False if no model may go past what prod holds."""
    scheduled: bool = True
    """True if the auto-restatements that are due take place."""
    ignore_cron: bool = False
    select: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    window: Span | None = None
    include_unmodified: bool = False

    accept: tuple[str, ...] = ()
    accept_as_of: int = LATEST
    """When the person asked. A batch that was held only later is not what they saw."""
    allow_destructive: tuple[str, ...] = ()
    allow_additive: tuple[str, ...] = ()
