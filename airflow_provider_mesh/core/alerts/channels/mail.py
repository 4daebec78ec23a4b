"""Writes and sends mail. It is apart from `smtp.py` so that reading a config loads neither smtplib nor jinja2."""

import smtplib
import ssl
from contextlib import closing, suppress
from dataclasses import dataclass
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, parseaddr
from importlib.resources import files

from jinja2 import Template

from airflow_provider_mesh.core.alerts.channels.base import DeliveryError, PartlyDelivered, Unavailable
from airflow_provider_mesh.core.alerts.events import Alert
from airflow_provider_mesh.core.alerts.message import MOST_PARTS, compose
from airflow_provider_mesh.core.alerts.text import one_line

_DEFAULT_PORTS = {"": 465, "implicit": 465, "starttls": 587, "none": 25}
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
        is_temporary = all(code < 500 for code, _ in error.recipients.values())
        problem = f"{where} refused {_reasons(error.recipients)}"
        raise (Unavailable if is_temporary else DeliveryError)(problem) from None
    except smtplib.SMTPResponseException as error:
        problem = f"{where} answered {error.smtp_code}: {_decoded(error.smtp_error)}"
        raise (Unavailable if error.smtp_code < 500 else DeliveryError)(problem) from None
    except smtplib.SMTPNotSupportedError as error:
        raise DeliveryError(f"{where}: {error} Check `port` and `tls`.") from None
    except OSError as error:
        raise Unavailable(f"{where} cannot be reached: {error}. Check `host`, `port` and `tls`.") from None
    if refused:
        raise PartlyDelivered(f"{where} took the mail, but refused {_reasons(refused)}")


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
            client.login(server.user, server.password)
        refused = client.send_message(mail)
        # The server has the mail. To fail on QUIT would send it twice.
        with suppress(OSError):
            client.quit()
    return refused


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


def _reasons(refused: dict[str, tuple[int, bytes]]) -> str:
    return ", ".join(f"{address} ({code} {_decoded(reason)})" for address, (code, reason) in refused.items())


def _decoded(reply: bytes | str) -> str:
    return reply.decode(errors="replace") if isinstance(reply, bytes) else reply
