"""Made-up events, for trying a target out."""

import uuid
from datetime import UTC, datetime

from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import FAILURE_KINDS, Event, EventKind, Failure

_QUERY = Failure(
    subject="example.orders",
    cause='Binder Error: Referenced column "amount" not found',
    blocked=("example.revenue",),
    next_step="Nothing: this is a test.",
)
_AUDIT = Failure(
    subject="example.orders",
    cause="3 rows have no customer_id.",
    audit="not_null",
    rows=3,
    sql="SELECT * FROM example.orders WHERE customer_id IS NULL",
    next_step="Nothing: this is a test.",
)


def sample_event(kind: EventKind, project: str) -> Event:
    """Returns a made-up event of this kind."""
    failure = _AUDIT if kind == "audit_failure" else _QUERY
    if kind == "accepted":
        failure = replace(_AUDIT, resolution="Accepted by nobody, with 3 failing rows.")
    return Event(
        kind=kind,
        project=project,
        environment="test",
        at=datetime.now(UTC),
        run_id=f"test-{uuid.uuid4().hex[:8]}",
        summary="This is a test of your alerts. Nothing has happened.",
        failures=(failure,) if kind in FAILURE_KINDS or kind in ("recovered", "accepted") else (),
    )
