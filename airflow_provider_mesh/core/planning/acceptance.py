"""A person's decision to publish a held batch as it is."""

import time

from msgspec.structs import replace

from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.errors import MeshError
from airflow_provider_mesh.core.secrets import log
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import Acceptance, Ledger
from airflow_provider_mesh.core.time.spans import ALWAYS, Span, Spans, union


def accept(catalog: Catalog, name: str, user: str) -> None:
    ledger = catalog.ledger(name)
    hold = ledger.hold
    failing = [verdict for verdict in ledger.failing if verdict.blocking]
    if not hold and not failing:
        raise MeshError(f"{name} has no held batch to accept.")
    now = int(time.time())
    held = (
        [Acceptance(key=one.key, audit=one.audit, span=hold.span, by=user, at=now) for one in hold.verdicts]
        if hold
        else []
    )
    stored = [
        Acceptance(key=one.key, audit=one.audit, span=one.span or ALWAYS, by=user, at=now, spent=True)
        for one in failing
    ]
    keys = {verdict.key for verdict in failing}
    for one in held + stored:
        log.info("%s accepts %s of %s.", user, one.audit, name)
    catalog.amend(
        name,
        lambda old: replace(
            old,
            accepted=(*old.accepted, *held, *stored),
            audited=tuple(sorted({*old.audited, *keys})),
            unchecked={key: spans for key, spans in old.unchecked.items() if key not in keys},
            failing=tuple(verdict for verdict in old.failing if verdict.key not in keys),
        ),
    )


def accept_latest(session: Session, environment: str, selector: str, user: str) -> str:
    """Accepts what the environment's latest run holds, published or not. Returns that run's id."""
    state = session.state
    current = state.environment(environment)
    runs = [run for run in state.runs.within("").values() if run.environment == environment]
    if not runs:
        raise MeshError(f"nothing has run in {environment}, so nothing is held.")
    run = max(runs, key=lambda one: one.created_at)
    catalog = Catalog(
        session, state.lineup(run.lineup if run.revision == current.revision else current.lineup), environment
    )
    with state.transaction():
        for name in sorted(catalog.select([selector])):
            accept(catalog, name, user)
    return run.id


def accepted(ledger: Ledger, key: str) -> Spans:
    return union(one.span for one in ledger.accepted if one.key == key and not one.spent)


def is_waived(ledger: Ledger, key: str, batch: Span) -> bool:
    """For a table that is audited whole: the batch is, or has grown from, one that was accepted."""
    return any(span.start < batch.end and batch.start < span.end for span in accepted(ledger, key))
