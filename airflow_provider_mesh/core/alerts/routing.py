"""Which channels hear of an event, and of which of its failures."""

from dataclasses import dataclass

from airflow_provider_mesh.core.alerts.channels.base import Channel
from airflow_provider_mesh.core.alerts.events import FAILURE_KINDS, Event, Failure
from airflow_provider_mesh.core.alerts.settings import AlertSettings, Target
from airflow_provider_mesh.core.common.environments import PROD


@dataclass(frozen=True)
class Route:
    channel: Channel
    failures: tuple[Failure, ...]
    hears_failures: bool
    chose_events: bool


def routes(settings: AlertSettings, event: Event, *, personal: bool) -> list[Route]:
    """One route for each channel, however many targets name it."""
    environment = event.environment.lower()
    developer = settings.username if personal and environment != PROD else None
    by_channel: dict[str, list[Target]] = {}
    for target in settings.targets:
        listens = target.user == developer or (environment == PROD and event.failures)
        if listens and event.kind in target.notify_on and environment in (target.environments or [environment]):
            by_channel.setdefault(target.channel.key, []).append(target)

    found = []
    for targets in by_channel.values():
        failures = tuple(f for f in event.failures if any(_concerns(target, f, developer) for target in targets))
        hears_all_news = event.kind == "digest" and any(target.user == developer for target in targets)
        if failures or not event.failures or hears_all_news:
            hears_failures = any(target.notify_on & FAILURE_KINDS for target in targets)
            found.append(
                Route(targets[0].channel, failures, hears_failures, any(target.chose_events for target in targets))
            )
    return found


def _concerns(target: Target, failure: Failure, developer: str | None) -> bool:
    tagged = not target.tags or not target.tags.isdisjoint(tag.lower() for tag in failure.tags)
    return tagged and (target.user == developer or target.user == failure.owner)
