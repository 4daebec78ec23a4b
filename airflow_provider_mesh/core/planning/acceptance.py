"""A person's decision on a held batch: to publish it as it is, or to keep the rows that it would replace."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from airflow_provider_mesh.core import names
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.errors import MeshError
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.secrets import log
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import EXPIRY, Acceptance, Binding, Ledger, Lineup, Run, Verdict
from airflow_provider_mesh.core.time.spans import ALWAYS, Span, hull, intersect, subtract


class Holding(NamedTuple):
    run: Run
    """The latest that can go on once it is accepted."""
    binding: Binding
    verdicts: tuple[Verdict, ...]
    is_published: bool
    """Otherwise it keeps a change from being published."""


def blockers(catalog: Catalog, name: str) -> tuple[Verdict, ...]:
    """The failures that hold the model, without those of audits that only another definition of it has."""
    ledger, own = catalog.ledger(name), {audit.key for audit in catalog.model(name).audits}
    own |= {EXPIRY} if catalog.environment == names.PROD else set()
    holds = [hold for hold in ledger.holds if catalog.environment in hold.environments]
    verdicts = (*(verdict for hold in holds for verdict in hold.verdicts), *ledger.failing)
    return tuple(verdict for verdict in verdicts if verdict.blocking and verdict.key in own)


def holdings(session: Session, environment: str) -> dict[str, Holding]:
    """What is held of each model, in its published version or in one that a run may still publish."""
    state = session.state
    published, found = state.environment(environment).lineup, {}
    unfinished = state.unfinished_apply(environment)
    alike: dict[tuple[str, object], list[Run]] = defaultdict(list)
    for run in state.runs_of(environment):
        is_open = not state.is_superseded(run) and (run == unfinished or not run.is_apply)
        alike[run.lineup if is_open else published, run.selected].append(run)
    for (lineup, _), candidates in alike.items():
        bindings, latest = state.lineup(lineup), candidates[0]
        for each in (_on_copies(session, bindings, latest.copied if lineup != published else ()), bindings):
            catalog = Catalog(session, each, environment)
            for name, binding in each.items():
                if name not in found and latest.includes(name) and (verdicts := blockers(catalog, name)):
                    is_published = state.lineup(published).get(name) == binding
                    found[name] = Holding(_furthest(candidates, name), binding, verdicts, is_published)
    return found


def accept(catalog: Catalog, selectors: Sequence[str], user: str) -> dict[str, tuple[Verdict, ...]]:
    """Returns what was accepted of each model. A change that failed on its copy counts too."""
    chosen, accepted = sorted(catalog.select(selectors)), {}
    for each in (catalog.lineup, _on_copies(catalog.session, catalog.lineup, chosen)):
        holder = Catalog(catalog.session, each, catalog.environment)
        for name in filter(each.__contains__, chosen):
            if verdicts := blockers(holder, name):
                log.info("%s accepts %s as it is: %s.", user, name, "; ".join(map(str, verdicts)))
                accepting = partial(_with_accepted, verdicts=verdicts, user=user, environment=holder.environment)
                holder.amend(name, accepting)
                accepted[name] = verdicts
    if selectors and not accepted:
        raise MeshError(f"{', '.join(selectors)} has no held batch to accept.")
    return accepted


def accept_latest(session: Session, environment: str, selector: str, user: str) -> dict[str, Holding]:
    """Accepts what is held of these models, published or not. Returns it, with the runs that can go on.

    The caller commits it.
    """
    held = holdings(session, environment)
    lineup = session.state.published(environment) | {name: holding.binding for name, holding in held.items()}
    if not lineup:
        raise MeshError(f"nothing is held in {environment}.")
    accepted = accept(Catalog(session, lineup, environment), [selector], user)
    return {name: held[name] for name in accepted if name in held}


def withdraw(catalog: Catalog, selector: str, user: str) -> list[str]:
    """Gives up recomputing what is held because its source has expired, so that the stored rows stay."""
    chosen = sorted(catalog.select([selector]))
    if not (held := [name for name in chosen if any(hold.is_for_expiry for hold in catalog.ledger(name).holds)]):
        raise MeshError(f"the published version of {selector} has no batch that is held for an expired source.")
    with catalog.state.transaction():
        for name in held:
            catalog.amend(name, partial(_withdrawn, user=user))
    return held


class Waivers:
    """The acceptances that can let one batch, or one look at stored rows, through."""

    def __init__(self, catalog: Catalog, name: str, run_id: str) -> None:
        model, self._run_id = catalog.model(name), run_id
        self._has_intervals = model.windowed and not model.kind.keeps_history
        self._open = [
            acceptance
            for acceptance in catalog.ledger(name).accepted
            if acceptance.environment == catalog.environment
            and (not acceptance.spent or _lasts(acceptance, model, run_id))
        ]
        self.used: list[Acceptance] = []

    def skips(self, key: str, span: Span) -> bool:
        """Whether an audit that cannot run was accepted, and is to be left out."""
        found = [acceptance for acceptance in self._naming(key, span) if acceptance.cannot_run]
        self.used += found
        return bool(found)

    def excuses(self, verdict: Verdict, span: Span) -> bool:
        """Whether the failure was accepted, and has not grown since."""
        for acceptance in self._naming(verdict.key, span):
            are_new_rows = acceptance.digests and Counter(verdict.digests) - Counter(acceptance.digests)
            if verdict.rows <= acceptance.rows and not are_new_rows and (verdict.key == EXPIRY or not verdict.error):
                self.used.append(acceptance)
                return True
            log.warning("The failure of %s is no longer the one that %s accepted.", verdict.audit, acceptance.by)
        return False

    def spend(self, ledger: Ledger, span: Span, keys: Collection[str]) -> Ledger:
        """Ends the acceptances of these audits for the span. One that was used stays as a record of bad rows."""
        kept = [
            replace(acceptance, spent=True, run=self._run_id) if acceptance in self.used else acceptance
            for acceptance in ledger.accepted
            if acceptance in self.used or acceptance.key not in keys or not self._is_ended_by(acceptance, span)
        ]
        return replace(ledger, accepted=tuple(kept))

    def _naming(self, key: str, span: Span) -> list[Acceptance]:
        span = span if self._has_intervals else ALWAYS
        return [acceptance for acceptance in self._open if acceptance.key == key and acceptance.span.overlaps(span)]

    def _is_ended_by(self, acceptance: Acceptance, span: Span) -> bool:
        if not self._has_intervals:
            return True
        return span.contains(acceptance.span) if acceptance.spent else span.overlaps(acceptance.span)


def _lasts(spent: Acceptance, model: Model, run_id: str) -> bool:
    """A view is audited for each reader in a run. A row in history is audited for ever, and cannot be mended."""
    return bool(spent.digests) if model.kind.keeps_history else not model.kind.stores_rows and spent.run == run_id


def _furthest(runs: list[Run], name: str) -> Run:
    """The latest of those that take the model furthest. A backfill of earlier days would not reach its held batch."""
    return max((run for run in runs if run.includes(name)), key=lambda run: run.wanted[name].end)


def _on_copies(session: Session, lineup: Lineup, chosen: Sequence[str]) -> Lineup:
    """The bindings of the copies on which those models were last tried, where there is a record of one."""
    copies = {name: lineup[name].on_copy for name in chosen if name in lineup}
    return {name: copy for name, copy in copies.items() if session.state.versions.get(name, copy.version)}


def _withdrawn(ledger: Ledger, user: str) -> Ledger:
    holds = [hold for hold in ledger.holds if hold.is_for_expiry]
    now = int(time.time())
    kept = [hull(intersect([hold.span], ledger.loaded) or (hold.span,)) for hold in holds]
    records = [
        Acceptance(key=EXPIRY, audit=EXPIRY, span=span, by=user, at=now, spent=True, withdrew=True) for span in kept
    ]
    return replace(
        ledger,
        holds=tuple(hold for hold in ledger.holds if hold not in holds),
        accepted=(*ledger.accepted, *records),
        stale=() if ledger.reset else subtract(ledger.stale, [hold.span for hold in holds]),
        reset=False,
    )


def _with_accepted(ledger: Ledger, verdicts: tuple[Verdict, ...], user: str, environment: str) -> Ledger:
    new = [
        Acceptance(
            key=verdict.key,
            audit=verdict.audit,
            span=verdict.span or ALWAYS,
            by=user,
            at=int(time.time()),
            environment=environment,
            rows=verdict.rows,
            digests=verdict.digests,
            cannot_run=bool(verdict.error) and verdict.key != EXPIRY,
        )
        for verdict in verdicts
    ]
    named = {(acceptance.key, acceptance.span) for acceptance in new}
    earlier = [acceptance for acceptance in ledger.accepted if (acceptance.key, acceptance.span) not in named]
    return replace(ledger, accepted=(*earlier, *new))
