"""A person's decision on a held batch: to publish it as it is, or to keep the rows that it would replace."""

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.errors import MeshError
from airflow_provider_mesh.core.secrets import log
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import EXPIRY, Acceptance, Binding, Ledger, Run, Verdict
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.time.spans import ALWAYS, Span, Spans, subtract, union


class Holding(NamedTuple):
    run: Run
    """The latest that can go on once it is accepted."""
    binding: Binding
    verdicts: tuple[Verdict, ...]


def blockers(state: State, name: str, binding: Binding) -> tuple[Verdict, ...]:
    """Without the verdicts of audits that only another definition over the same table has."""
    ledger, own = state.ledger(name, binding.version), {one.key for one in state.model(binding.definition).audits}
    verdicts = (*(ledger.hold.verdicts if ledger.hold else ()), *ledger.failing)
    return tuple(one for one in verdicts if one.blocking and (one.key in own or one.key == EXPIRY))


def holdings(state: State, environment: str) -> dict[str, Holding]:
    """What is held of each model, in its published version or in one that a run may still publish."""
    published, found, seen = state.environment(environment).lineup, {}, set()
    runs = state.runs_of(environment)
    # Of the plans made by hand, a later one takes the place of the earlier.
    abandoned = [run.id for run in runs if not run.dag and run.lineup != run.base][1:]
    for run in runs:
        lineup = published if state.is_superseded(run) else run.lineup
        if (lineup, run.selected) in seen or (lineup != published and run.id in abandoned):
            continue
        seen.add((lineup, run.selected))
        for name, binding in state.lineup(lineup).items():
            if name not in found and run.includes(name) and (verdicts := blockers(state, name, binding)):
                found[name] = Holding(run, binding, verdicts)
    return found


def accept(catalog: Catalog, selectors: Sequence[str], user: str) -> list[str]:
    """Returns those of the models that had something to accept."""
    held = [name for name in sorted(catalog.select(selectors)) if blockers(catalog.state, name, catalog.lineup[name])]
    if selectors and not held:
        raise MeshError(f"{', '.join(selectors)} has no held batch to accept.")
    for name in held:
        verdicts = blockers(catalog.state, name, catalog.lineup[name])
        log.info("%s accepts %s of %s.", user, ", ".join(one.audit for one in verdicts), name)
        catalog.amend(name, partial(_with_accepted, verdicts=verdicts, user=user))
    return held


def accept_latest(session: Session, environment: str, selector: str, user: str) -> list[str]:
    """Accepts what is held of these models, published or not. Returns the runs that can go on."""
    state = session.state
    held = holdings(state, environment)
    if not (lineup := state.published(environment) | {name: one.binding for name, one in held.items()}):
        raise MeshError(f"nothing is held in {environment}.")
    with state.transaction():
        chosen = accept(Catalog(session, lineup, environment), [selector], user)
    return list(dict.fromkeys(held[name].run.id for name in chosen if name in held))


def withdraw(catalog: Catalog, selector: str) -> list[str]:
    """Gives up recomputing what is held because its source has expired, so that the stored rows stay."""
    held = [name for name in sorted(catalog.select([selector])) if catalog.ledger(name).is_held_as_expired]
    if not held:
        raise MeshError(f"the published version of {selector} has no batch that is held for an expired source.")
    with catalog.state.transaction():
        for name in held:
            catalog.amend(name, _without_hold)
    return held


def _without_hold(ledger: Ledger) -> Ledger:
    stale = subtract(ledger.stale, [ledger.hold.span]) if ledger.hold and not ledger.reset else ()
    return replace(ledger, hold=None, reset=False, stale=stale)


def _with_accepted(ledger: Ledger, verdicts: tuple[Verdict, ...], user: str) -> Ledger:
    """A batch that was rolled back is let in when it is next built. Stored rows count as audited at once."""
    now, hold = int(time.time()), ledger.hold
    new = [
        Acceptance(key=one.key, audit=one.audit, span=hold.span, by=user, at=now)
        if hold and one in hold.verdicts
        else Acceptance(key=one.key, audit=one.audit, span=one.span or ALWAYS, by=user, at=now, spent=True)
        for one in verdicts
    ]
    stored = {one.key for one in new if one.spent}
    return replace(
        ledger,
        accepted=(*ledger.accepted, *new),
        audited=tuple(sorted({*ledger.audited, *stored})),
        unchecked={key: spans for key, spans in ledger.unchecked.items() if key not in stored},
        failing=tuple(verdict for verdict in ledger.failing if verdict.key not in stored),
    )


def accepted(ledger: Ledger, key: str) -> Spans:
    return union(one.span for one in ledger.accepted if one.key == key and not one.spent)


def is_waived(ledger: Ledger, key: str, batch: Span) -> bool:
    """For a table that is audited whole: the batch is, or has grown from, one that was accepted."""
    return any(span.start < batch.end and batch.start < span.end for span in accepted(ledger, key))
