"""A mail server and a webhook on loopback, which keep what they receive as files."""

import contextlib
import email
import email.policy
import json
import threading
import time
from email.message import EmailMessage
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, Envelope, Session

from demo.airflow import LOOPBACK, free_port


class Inbox:
    """Listens for the length of a `with` block, at `smtp_host`, `smtp_port` and `webhook_url`."""

    smtp_host = LOOPBACK
    smtp_port: int
    webhook_url: str

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._running = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._serve_mail()
        self._serve_webhook()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def mails(self) -> list[EmailMessage]:
        files = sorted(self.folder.glob("*.eml"))
        return [email.message_from_bytes(file.read_bytes(), policy=email.policy.default) for file in files]

    def posts(self) -> list[Any]:
        return [json.loads(file.read_bytes()) for file in sorted(self.folder.glob("*.json"))]

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        self._keep(envelope.original_content or b"", ".eml")
        return "250 OK"

    def _keep(self, content: bytes, suffix: str) -> None:
        # Renamed into place, so that a reader never finds half a message.
        draft = self.folder / f"{time.time_ns()}.part"
        draft.write_bytes(content)
        draft.rename(draft.with_suffix(suffix))

    def _serve_mail(self) -> None:
        self.smtp_port = free_port()
        server = Controller(self, hostname=LOOPBACK, port=self.smtp_port, server_hostname="localhost")
        server.start()
        self._running.callback(server.stop)

    def _serve_webhook(self) -> None:
        keep = self._keep

        class Webhook(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                keep(self.rfile.read(int(self.headers["Content-Length"])), ".json")
                self.send_response_only(HTTPStatus.NO_CONTENT)
                self.end_headers()

        server = self._running.enter_context(ThreadingHTTPServer((LOOPBACK, 0), Webhook))
        self.webhook_url = f"http://{LOOPBACK}:{server.server_port}/alerts"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._running.callback(server.shutdown)
