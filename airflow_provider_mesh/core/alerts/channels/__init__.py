"""Where alerts go. A channel imports its library when it sends, so that reading a config stays cheap."""

from typing import Any

from msgspec.structs import fields

from airflow_provider_mesh.core.alerts.channels.apprise import Apprise
from airflow_provider_mesh.core.alerts.channels.base import Channel, SettingError
from airflow_provider_mesh.core.alerts.channels.local import Console, Generic
from airflow_provider_mesh.core.alerts.channels.slack import SlackApi, SlackWebhook
from airflow_provider_mesh.core.alerts.channels.smtp import Smtp
from airflow_provider_mesh.core.alerts.channels.webhook import Webhook
from airflow_provider_mesh.core.common.errors import did_you_mean
from airflow_provider_mesh.core.common.yaml import Section

CHANNELS: dict[str, type[Channel]] = {
    channel.type: channel for channel in (Smtp, SlackWebhook, SlackApi, Webhook, Apprise, Console, Generic)
}


def read_channel(section: Section, *other_keys: str, **defaults: Any) -> Channel:
    """Returns the checked channel that a target's config describes. `other_keys` are allowed beside its settings."""
    given = {key: item.value for key, item in section.items() if item.value is not None}
    name = str(given.get("type", ""))
    if name not in CHANNELS:
        problem = f"unknown type '{name}'" if name else "a target needs a type"
        raise section["type"].error(f"{problem}. {did_you_mean(name, CHANNELS)}")
    types = {field.encode_name: field.type for field in fields(CHANNELS[name])}
    section.allow_only("type", *other_keys, *types)
    # YAML reads an all-digit password as a number.
    texts = {key: str(value) for key, value in given.items() if types.get(key) is str and type(value) is int}
    channel = Section(defaults | given | texts, section.at, section.name, section.node).read(CHANNELS[name])
    channel.remember_secrets()
    try:
        channel.check()
    except SettingError as error:
        raise section[error.key].error(error.problem) from None
    return channel
