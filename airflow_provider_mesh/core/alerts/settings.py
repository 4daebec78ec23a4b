"""Reads the notification targets and the alert options from a project's config."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from airflow_provider_mesh.core.alerts.channels import CHANNELS, read_channel
from airflow_provider_mesh.core.alerts.channels.base import Channel
from airflow_provider_mesh.core.alerts.events import KINDS
from airflow_provider_mesh.core.common import row_values
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.time.moments import read_duration
from airflow_provider_mesh.core.common.yaml import Section

KEYS = ("notification_targets", "users", "username", "alerts")

_USER_KEYS = ("username", "notification_targets", "email", "github_username", "slack_username", "roles")


@dataclass(frozen=True)
class Target:
    """A channel, and the events, tags and environments that it subscribes to."""

    channel: Channel
    notify_on: frozenset[str]
    tags: frozenset[str] = frozenset()
    environments: frozenset[str] = frozenset()
    user: str | None = None
    lists_events: bool = True
    """True if the config gives `notify_on`. Otherwise it gets each failure once, by whichever event comes first."""


@dataclass(frozen=True)
class AlertSettings:
    """All that the config says about alerts."""

    targets: tuple[Target, ...] = ()
    users: frozenset[str] = frozenset()
    username: str | None = None
    include_rows: bool = False
    remind_every: timedelta | None = timedelta(hours=24)
    digest_hour: int = 8
    timeout: float = 10

    @property
    def is_empty(self) -> bool:
        """Tells whether there is no target."""
        return not self.targets

    @property
    def channels(self) -> dict[str, Channel]:
        """Returns the targets' channels by key, each once."""
        return {target.channel.key: target.channel for target in self.targets}

    def unknown_owners(self, owners: Iterable[str]) -> list[str]:
        """Returns the owners that are not among `users`, if the config lists any users."""
        return sorted(set(owners) - self.users) if self.users else []


def read_alerts(root: Section) -> AlertSettings:
    """Reads and checks the alert settings of a config. From then on its secrets are masked and `include_rows` holds."""
    targets = list(_read_targets(root["notification_targets"]))
    users: set[str] = set()
    for user in root["users"]:
        user.allow_only(*_USER_KEYS)
        name = user["username"].read(str, "")
        if not name or name in users:
            raise user["username"].error(f"'{name}' is listed twice." if name else "a user needs a username.")
        users.add(name)
        targets += _read_targets(user["notification_targets"], name, user["email"].read(str, ""))

    options, defaults = root["alerts"], AlertSettings()
    options.allow_only("include_rows", "remind_every", "digest_hour", "timeout")
    digest_hour = options["digest_hour"].read(int, defaults.digest_hour)
    if not 0 <= digest_hour <= 23:
        raise options["digest_hour"].error("give an hour of the day in UTC, from 0 to 23.")
    timeout = options["timeout"].read(float, defaults.timeout)
    if not 0 < timeout <= 60:
        raise options["timeout"].error("give a number of seconds, above 0 and at most 60.")
    row_values.include_rows(include_rows := options["include_rows"].read(bool, defaults.include_rows))
    return AlertSettings(
        targets=tuple(targets),
        users=frozenset(users),
        username=root["username"].read(str, "") or None,
        include_rows=include_rows,
        remind_every=_read_remind_every(options["remind_every"], defaults.remind_every),
        digest_hour=digest_hour,
        timeout=timeout,
    )


def _read_targets(sections: Section, user: str | None = None, email: str = "") -> Iterator[Target]:
    for section in sections:
        notify_on = _read_events(section["notify_on"])
        if blank := _left_blank(section):
            log.warning("%s: %s is empty, so this target is off.", blank.at, blank.name)
            continue
        channel = read_channel(section, "notify_on", "tags", "environments", recipients=email)
        notify_on = channel.default_events if section["notify_on"].value is None else notify_on
        yield Target(
            channel=channel,
            # Whoever waits for the end of a failure would otherwise wait for ever.
            notify_on=notify_on | {"accepted"} if "recovered" in notify_on else notify_on,
            tags=frozenset(item.read(str).lower() for item in _one_or_many(section["tags"])),
            environments=frozenset(item.read(str).lower() for item in _one_or_many(section["environments"])),
            user=user,
            lists_events=section["notify_on"].value is not None,
        )


def _left_blank(section: Section) -> Section | None:
    """Returns the setting that turns a target off by being empty, as `url: "{{ env_var('HOOK', '') }}"` may be."""
    given = dict(section.items())
    channel = CHANNELS.get(str(section["type"].value))
    for key in ("url", "token", "host"):
        if channel and key in channel.required and key in given and not (given[key].value or section["conn_id"].value):
            return given[key]
    return None


def _read_events(section: Section) -> frozenset[str]:
    for item in _one_or_many(section):
        if item.read(str) not in KINDS:
            raise item.error(f"unknown event '{item.value}'. {did_you_mean(item.value, KINDS)}")
    return frozenset(item.value for item in _one_or_many(section))


def _one_or_many(section: Section) -> list[Section]:
    return [section] if isinstance(section.value, str) else list(section)


def _read_remind_every(section: Section, default: timedelta | None) -> timedelta | None:
    if section.value is None:
        return default
    if section.value == "never":
        return None
    with suppress(MeshError):
        if seconds := read_duration(str(section.value)):
            return timedelta(seconds=seconds)
    raise section.error("give a span such as 30m, 4h or 1d, or `never`.")
