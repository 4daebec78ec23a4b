"""The settings of a mail target."""

import re
from typing import Annotated, Self

from msgspec import Meta, convert
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.channels.base import RemoteChannel, SettingError
from airflow_provider_mesh.core.alerts.events import Alert
from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.secrets import remember

_MAILBOX = r"[^\s@<>,;]+@[^\s@<>,;]+"
_ADDRESS = re.compile(rf'{_MAILBOX}|("[^"\r\n]*" *|[^"<>,;@\r\n]*)<{_MAILBOX}>')


class Smtp(RemoteChannel, frozen=True, kw_only=True):
    """Sends alerts by mail."""

    type = "smtp"
    required = ("host", "sender", "recipients")

    host: str = ""
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    user: str = ""
    password: str = ""
    sender: str = ""
    recipients: tuple[str, ...] | str = ()
    subject: str = ""
    tls: str = ""
    ca_file: str = ""
    allow_plaintext_password: bool = False

    @property
    def addresses(self) -> list[str]:
        """Returns the recipients as a list, whether they were given as one or with commas."""
        given = self.recipients.split(",") if isinstance(self.recipients, str) else self.recipients
        return [address.strip() for address in given if address.strip()]

    @property
    def label(self) -> str:
        return f"smtp {', '.join(self.addresses)}"

    @property
    def destination(self) -> tuple[object, ...]:
        return self.host, self.port, sorted(self.addresses), self.subject

    def remember_secrets(self) -> None:
        remember(self.password)

    def check(self) -> None:
        super().check()
        if not self.addresses:
            raise SettingError("recipients", "name at least one address.")
        for key, addresses in {"recipients": self.addresses, "sender": filter(None, [self.sender])}.items():
            for address in addresses:
                if not _ADDRESS.fullmatch(address):
                    raise SettingError(key, f"{address!r} is not a mail address.")
        if re.search(r"[\s/]|^[^:]*:\d+$", self.host):
            raise SettingError("host", "give the host's name alone, and its port as `port`.")
        if self.tls not in ("", "implicit", "starttls", "none"):
            raise SettingError("tls", f"unknown mode '{self.tls}'. Choose from: implicit, starttls, none.")
        if not self.conn_id and bool(self.user) != bool(self.password):
            raise SettingError("user" if self.user else "password", "set both user and password, or neither.")
        if self.password and self.tls == "none" and not self.allow_plaintext_password:
            raise SettingError(
                "tls", "the password would travel in the clear. Use TLS, or set `allow_plaintext_password: true`."
            )

    def filled_from(self, connection: AirflowConnection) -> Self:
        no_ssl, no_tls = (
            convert(connection.extra.get(key) or False, bool, strict=False) for key in ("disable_ssl", "disable_tls")
        )
        modes = {(True, True): "none", (True, False): "starttls", (False, True): "implicit", (False, False): ""}
        return replace(
            self,
            conn_id="",
            host=self.host or connection.host,
            port=self.port or connection.port,
            user=self.user or connection.login,
            password=self.password or connection.password,
            sender=self.sender or connection.extra.get("from_email") or "",
            tls=self.tls or modes[no_ssl, no_tls],
        )

    def only_to(self, recipients: tuple[str, ...]) -> Self:
        return replace(self, recipients=recipients or self.recipients)

    def send(self, alert: Alert, timeout: float) -> None:
        from airflow_provider_mesh.core.alerts.channels.mail import MailServer, send_mail, write_mail

        server = MailServer(
            self.host, self.port, self.tls, self.ca_file, self.user, self.password, self.allow_plaintext_password
        )
        send_mail(server, write_mail(alert, self.sender, self.addresses, self.subject, self.key), timeout)
