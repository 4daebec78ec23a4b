"""Slack, through an incoming webhook or a bot's token."""

import html
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.channels.base import RemoteChannel, SettingError
from airflow_provider_mesh.core.alerts.channels.urls import check_url, host_of, remember_url
from airflow_provider_mesh.core.alerts.events import Alert
from airflow_provider_mesh.core.alerts.message import compose
from airflow_provider_mesh.core.alerts.text import defuse
from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.secrets import remember

LONGEST_TEXT = 3000


class SlackWebhook(RemoteChannel, frozen=True, kw_only=True):
    """Posts to a Slack incoming webhook."""

    type = "slack_webhook"
    required = ("url",)

    url: str = ""

    @property
    def label(self) -> str:
        return f"slack_webhook {self.conn_id or host_of(self.url)}"

    @property
    def destination(self) -> tuple[object, ...]:
        return (self.url,)

    def remember_secrets(self) -> None:
        remember_url(self.url)

    def check(self) -> None:
        super().check()
        check_url("url", self.url)

    def filled_from(self, connection: AirflowConnection) -> Self:
        url = connection.password
        if url and "://" not in url:
            url = f"https://hooks.slack.com/services/{url.lstrip('/')}"
        return replace(self, conn_id="", url=self.url or url)

    def send(self, alert: Alert, timeout: float) -> None:
        from airflow_provider_mesh.core.alerts.channels.http import post

        post(self.url, msgspec.json.encode(_payload(alert)), {}, timeout)


class SlackApi(RemoteChannel, frozen=True, kw_only=True):
    """Posts to a Slack channel with a bot's token."""

    type = "slack_api"
    required = ("token", "channel")

    token: str = ""
    channel: str = ""
    base_url: str = "https://slack.com/api"

    @property
    def label(self) -> str:
        return f"slack_api {self.channel}"

    @property
    def destination(self) -> tuple[object, ...]:
        return self.base_url, self.channel

    def remember_secrets(self) -> None:
        remember(self.token)

    def check(self) -> None:
        if not self.channel:
            raise SettingError("channel", "name the channel. Quote a name that starts with #, or YAML drops it.")
        super().check()
        check_url("base_url", self.base_url)

    def filled_from(self, connection: AirflowConnection) -> Self:
        return replace(self, conn_id="", token=self.token or connection.password)

    def send(self, alert: Alert, timeout: float) -> None:
        from airflow_provider_mesh.core.alerts.channels.http import post

        body = msgspec.json.encode(_payload(alert) | {"channel": self.channel})
        post(f"{self.base_url.rstrip('/')}/chat.postMessage", body, {"Authorization": f"Bearer {self.token}"}, timeout)


def _payload(alert: Alert) -> dict[str, Any]:
    """Returns the Slack message. Only links are `mrkdwn`; data goes into `plain_text`, where no markup is read."""
    message = compose(alert)
    text = defuse(message.text(LONGEST_TEXT - 100, titled=False))[:LONGEST_TEXT]
    blocks: list[dict[str, Any]] = [
        {"type": "header", "text": {"type": "plain_text", "text": message.title, "emoji": False}},
        {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}},
    ]
    links = [(part.log_url, f"Log of {part.heading}") for part in message.parts[:5]] + [(message.url, "Open the run")]
    marked = [f"<{_escape(url)}|{_escape(label[:100])}>" for url, label in links if url]
    if marked:
        blocks.append(
            {"type": "context", "elements": [{"type": "mrkdwn", "text": link, "verbatim": True} for link in marked]}
        )
    return {"text": _escape(message.title), "blocks": blocks, "unfurl_links": False}


def _escape(text: str) -> str:
    return html.escape(text, quote=False)
