"""DingTalk, Feishu, WeCom, Teams, PagerDuty and the other services that Apprise knows."""

import json
from typing import Any, Self

from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.channels.base import RemoteChannel, SettingError, Unavailable
from airflow_provider_mesh.core.alerts.channels.chat_bots import chat_bot_request
from airflow_provider_mesh.core.alerts.channels.urls import remember_url
from airflow_provider_mesh.core.alerts.events import FAILURE_KINDS, Alert
from airflow_provider_mesh.core.alerts.message import compose
from airflow_provider_mesh.core.alerts.text import LONGEST, defuse
from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.log import mask_logs_of
from airflow_provider_mesh.core.common.releases import is_before


class Apprise(RemoteChannel, frozen=True, kw_only=True):
    """Sends to any service that has an Apprise URL."""

    type = "apprise"
    required = ("url",)

    url: str = ""

    @property
    def label(self) -> str:
        return f"apprise {self.conn_id or self.url.partition(':')[0]}"

    @property
    def destination(self) -> tuple[object, ...]:
        return (self.url,)

    @property
    def default_events(self) -> frozenset[str]:
        # To PagerDuty every message is an incident, and good news should wake nobody.
        return FAILURE_KINDS if self.url.startswith("pagerduty:") else super().default_events

    def remember_secrets(self) -> None:
        remember_url(self.url)

    def check(self) -> None:
        super().check()
        if self.url:
            self._service()

    def filled_from(self, connection: AirflowConnection) -> Self:
        return replace(self, conn_id="", url=self.url or connection.password)

    def send(self, alert: Alert, timeout: float) -> None:
        import apprise

        from airflow_provider_mesh.core.alerts.channels.http import post

        service, message = self._service(), compose(alert)
        service.socket_connect_timeout = service.socket_read_timeout = timeout
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
        # The spare tenth is for the escapes that a service's markup needs.
        room = min(service.body_maxlen, LONGEST) * 9 // 10 - len(message.title.encode())
        title, body = defuse(message.title), defuse(message.text(max(room, 100), titled=False))
        if is_before("apprise", "2.5") and (request := chat_bot_request(service, f"{title}\n{body}")):
            url, payload = request
            post(url, json.dumps(payload, ensure_ascii=False).encode(), {}, timeout)
            return
        good_type = apprise.NotifyType.SUCCESS if alert.event.kind == "recovered" else apprise.NotifyType.INFO
        result = apprise.Apprise(service).notify(
            title=title,
            body=body,
            body_format=apprise.NotifyFormat.TEXT,
            notify_type=apprise.NotifyType.FAILURE if message.is_bad else good_type,
        )
        if not result:
            # Apprise 1 returns a bare bool.
            logs = [] if is_before("apprise", "2.0") else result.logs()
            raise Unavailable(" ".join(entry.message for entry in logs) or "the service did not take the alert")

    def _service(self) -> Any:
        try:
            from apprise import Apprise
        except ImportError:
            raise SettingError("type", "this needs the extra airflow-provider-mesh[apprise]") from None
        mask_logs_of("apprise", "urllib3.connectionpool")
        service = Apprise.instantiate(self.url)
        if service is None:
            raise SettingError("url", "Apprise cannot read this URL. Compare it with the form in Apprise's manual.")
        return service
