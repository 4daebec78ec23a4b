"""Writes and sends mail. It is apart from `smtp.py` so that reading a config loads neither smtplib nor jinja2."""

import smtplib
import ssl
from base64 import b64encode
from contextlib import closing, suppress
from dataclasses import dataclass
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, parseaddr
from importlib.resources import files

from jinja2 import Template

from airflow_provider_mesh.core.alerts.channels.base import Deferred, DeliveryError, PartlyDelivered, Unavailable
from airflow_provider_mesh.core.alerts.events import Alert
from airflow_provider_mesh.core.alerts.message import MOST_PARTS, compose
from airflow_provider_mesh.core.alerts.text import one_line

_DEFAULT_PORTS = {"": 465, "implicit": 465, "starttls": 587, "none": 25}
_GO_ON, _LOGGED_IN = 334, 235
_PAGE = Template(files(__package__).joinpath("mail.html").read_text("utf-8"), autoescape=True, trim_blocks=True)


@dataclass(frozen=True, repr=False)
class MailServer:
    """Where an SMTP server is, and how to log in to it."""

    host: str
    port: int | None
    tls: str
    ca_file: str
    user: str
    password: str
    allow_plaintext_password: bool


def send_mail(server: MailServer, mail: EmailMessage, timeout: float) -> None:
    """Sends the mail once. Raises `Unavailable` if another try may work, and otherwise `DeliveryError`."""
    port = server.port or _DEFAULT_PORTS[server.tls]
    where = f"{server.host}:{port}"
    try:
        context = ssl.create_default_context(cafile=server.ca_file or None)
    except OSError as error:
        raise DeliveryError(f"cannot read ca_file {server.ca_file}: {error}") from None
    try:
        refused = _submit(server, port, context, mail, timeout)
    except ssl.SSLCertVerificationError as error:
        raise DeliveryError(
            f"the certificate of {where} is not trusted: {error.verify_message}. See `ca_file`."
        ) from None
    except smtplib.SMTPRecipientsRefused as error:
        problem = f"{where} refused {_reasons(error.recipients)}"
        raise (Deferred if _deferred(error.recipients) else DeliveryError)(problem) from None
    except smtplib.SMTPResponseException as error:
        problem = f"{where} answered {error.smtp_code}: {_decoded(error.smtp_error)}"
        raise (Unavailable if error.smtp_code < 500 else DeliveryError)(problem) from None
    except smtplib.SMTPNotSupportedError as error:
        raise DeliveryError(f"{where}: {error} Check `port` and `tls`.") from None
    except OSError as error:
        raise Unavailable(f"{where} cannot be reached: {error}. Check `host`, `port` and `tls`.") from None
    if refused:
        problem = f"{where} took the mail, but refused {_reasons(refused)}"
        raise Deferred(problem, _deferred(refused)) if _deferred(refused) else PartlyDelivered(problem)


def _submit(
    server: MailServer, port: int, context: ssl.SSLContext, mail: EmailMessage, timeout: float
) -> dict[str, tuple[int, bytes]]:
    """Holds one SMTP session, and returns the recipients that the server refused."""
    tls = server.tls or {465: "implicit", 587: "starttls"}.get(port)
    client = (
        smtplib.SMTP_SSL(server.host, port, timeout=timeout, context=context)
        if tls == "implicit"
        else smtplib.SMTP(server.host, port, timeout=timeout)
    )
    with closing(client):
        client.ehlo_or_helo_if_needed()
        guards_password = bool(server.password) and not server.allow_plaintext_password
        if tls == "starttls" or (tls is None and (guards_password or client.has_extn("starttls"))):
            client.starttls(context=context)
        if server.user:
            _log_in(client, server.user, server.password)
        refused = client.send_message(mail)
        # The server has the mail. To fail on QUIT would send it twice.
        with suppress(OSError):
            client.quit()
    return refused


def _log_in(client: smtplib.SMTP, user: str, password: str) -> None:
    if (user + password).isascii():
        client.login(user, password)
        return
    # smtplib encodes a login as ASCII, where the standard says UTF-8 (RFC 4616).
    client.ehlo_or_helo_if_needed()
    offered = client.esmtp_features.get("auth", "").upper().split()
    if "PLAIN" in offered:
        mechanism, answers = "PLAIN", [f"\0{user}\0{password}"]
    elif "LOGIN" in offered:
        mechanism, answers = "LOGIN", [user, password]
    else:
        raise DeliveryError("a user or a password that is not ASCII needs a server that offers AUTH PLAIN or LOGIN.")
    code, reply = client.docmd("AUTH", mechanism)
    while code == _GO_ON and answers:
        code, reply = client.docmd(b64encode(answers.pop(0).encode(errors="surrogateescape")).decode())
    if code != _LOGGED_IN:
        raise smtplib.SMTPAuthenticationError(code, reply)


def write_mail(alert: Alert, sender: str, recipients: list[str], subject: str, channel_key: str) -> EmailMessage:
    """Returns the alert as a mail with a text part and an HTML part."""
    message = compose(alert)
    mail = EmailMessage(SMTP.clone(cte_type="7bit"))
    # `email` decodes what looks like an encoded word, which could bring a line break back in.
    mail["Subject"] = one_line(subject or message.title).replace("=?", "= ?")
    mail["From"] = sender
    mail["To"] = ", ".join(recipients)
    mail["Date"] = format_datetime(alert.event.at)
    mail["Message-ID"] = f"<{alert.id}.{channel_key}@{parseaddr(sender)[1].rpartition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"
    mail["X-Mesh-Event"] = alert.event.kind
    mail.set_content(message.text())
    mail.add_alternative(_PAGE.render(message=message, shown=MOST_PARTS), subtype="html")
    return mail


def _deferred(refused: dict[str, tuple[int, bytes]]) -> tuple[str, ...]:
    """Returns the recipients that got a 4xx reply, which is transient (RFC 5321, 4.2.1)."""
    return tuple(address for address, (code, _) in refused.items() if code < 500)


def _reasons(refused: dict[str, tuple[int, bytes]]) -> str:
    return ", ".join(f"{address} ({code} {_decoded(reason)})" for address, (code, reason) in refused.items())


def _decoded(reply: bytes | str) -> str:
    return reply.decode(errors="replace") if isinstance(reply, bytes) else reply
