"""JSON to any URL."""

import hmac
import re
import time
from base64 import b64encode
from typing import Any, Self

import msgspec
from msgspec.structs import asdict, replace

from airflow_provider_mesh.core.alerts.channels.base import RemoteChannel, SettingError
from airflow_provider_mesh.core.alerts.channels.urls import check_url, host_of, remember_url
from airflow_provider_mesh.core.alerts.events import Alert
from airflow_provider_mesh.core.alerts.message import compose
from airflow_provider_mesh.core.alerts.samples import sample_event
from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.secrets import names_a_secret, remember


class Webhook(RemoteChannel, frozen=True, kw_only=True):
    """Posts alerts as JSON, signed if there is a `secret`."""

    type = "webhook"
    required = ("url",)

    url: str = ""
    headers: dict[str, str | int] = {}  # noqa: RUF012
    secret: str = ""
    body: dict[str, Any] | list[Any] | None = None

    @property
    def label(self) -> str:
        return f"webhook {self.conn_id or host_of(self.url)}"

    @property
    def destination(self) -> tuple[object, ...]:
        return self.url, self.body, sorted(item for item in self.headers.items() if not _is_credential(item[0]))

    def remember_secrets(self) -> None:
        remember_url(self.url)
        remember(self.secret)
        for name, value in self.headers.items():
            if _is_credential(name):
                remember(str(value).rpartition(" ")[2])
            # Masking the value of `X-Team: data` would punch holes in every alert.
            if _is_credential(name) or (len(str(value)) >= 8 and name.lower() not in ("content-type", "accept")):
                remember(str(value))

    def check(self) -> None:
        super().check()
        check_url("url", self.url)
        for name, value in self.headers.items():
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or not re.fullmatch(r"[!-~]([ -~]*[!-~])?", str(value)):
                raise SettingError("headers", f"{name!r} needs a plain name, and a value of one line of ASCII.")
        if self.body is not None:
            from airflow_provider_mesh.core.alerts.channels.template import check_template

            check_template(self.body, payload(Alert(id="sample", event=sample_event("audit_failure", "sample"))))

    def filled_from(self, connection: AirflowConnection) -> Self:
        scheme, _, address = connection.host.rpartition("://")
        host, slash, path = address.partition("/")
        port = f":{connection.port}" if connection.port else ""
        url = f"{scheme or connection.schema or 'https'}://{host}{port}{slash}{path}"
        headers: dict[str, str | int] = {name: str(value) for name, value in connection.extra.items()}
        if connection.login:
            headers["Authorization"] = (
                "Basic " + b64encode(f"{connection.login}:{connection.password}".encode()).decode()
            )
        return replace(self, conn_id="", url=self.url or url, headers=headers | self.headers)

    def send(self, alert: Alert, timeout: float) -> None:
        from airflow_provider_mesh.core.alerts.channels.http import post
        from airflow_provider_mesh.core.alerts.channels.template import fill

        body = msgspec.json.encode(payload(alert) if self.body is None else fill(self.body, payload(alert)))
        headers = {name: str(value) for name, value in self.headers.items()} | {"X-Mesh-Id": alert.id}
        if self.secret:
            now = str(int(time.time()))
            signature = hmac.new(self.secret.encode(), f"{now}.".encode() + body, "sha256").hexdigest()
            headers |= {"X-Mesh-Timestamp": now, "X-Mesh-Signature": f"sha256={signature}"}
        post(self.url, body, headers, timeout)


def payload(alert: Alert) -> dict[str, Any]:
    """Returns the default JSON body, whose fields a custom `body` may use too."""
    event, message = alert.event, compose(alert)
    fields = {
        "id": alert.id,
        "event": event.kind,
        "project": event.project,
        "environment": event.environment,
        "run_id": event.run_id,
        "at": event.at.isoformat(),
        "url": event.url,
        "title": message.title,
        "message": message.text(),
        "reminder": alert.failing_since is not None,
    }
    failures = [asdict(failure) | {"interval": failure.interval} for failure in event.failures]
    hidden = ("span", "is_expected", "is_mistake", "resolution")
    return fields | {"failures": [{key: failure[key] for key in failure if key not in hidden} for failure in failures]}


def _is_credential(header: str) -> bool:
    return names_a_secret(header.replace("-", "_")) or re.search("auth|cookie|key", header, re.I) is not None
