"""Real SMTP and HTTP servers on loopback, which keep what they receive."""

import asyncio
import email
import email.policy
import json
import ssl
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from email.message import EmailMessage, Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Literal, Self

import trustme
from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

HOST = "127.0.0.1"


class Mailbox:
    """An SMTP server. A client trusts it through `ca_file`, as the target's setting or as SSL_CERT_FILE."""

    port: int
    ca_file: str

    def __init__(
        self, tls: Literal["none", "starttls", "implicit"] = "none", login: tuple[str, str] | None = None
    ) -> None:
        self.tls = tls
        self.login = login
        self.messages: list[EmailMessage] = []
        self.recipients: list[list[str]] = []
        self.logins: list[str] = []
        self.unknown_addresses: set[str] = set()
        self.deferrals: Counter[str] = Counter()
        """How many more times each address gets a 451."""
        self.without_mechanisms: list[str] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            context = self._certify(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            runner = stack.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
            loop = runner.get_loop()
            implicit = context if self.tls == "implicit" else None
            server = runner.run(loop.create_server(lambda: self._session(context), HOST, 0, ssl=implicit))
            stack.callback(server.close)
            self.port = server.sockets[0].getsockname()[1]
            thread = threading.Thread(target=loop.run_forever, daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(loop.call_soon_threadsafe, loop.stop)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _certify(self, folder: Path) -> ssl.SSLContext:
        authority = trustme.CA()
        self.ca_file = str(folder / "ca.pem")
        authority.cert_pem.write_to_path(self.ca_file)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(HOST, "localhost").configure_cert(context)
        return context

    def _session(self, context: ssl.SSLContext) -> SMTP:
        starttls = self.tls == "starttls"
        return SMTP(
            self,
            hostname="localhost",
            tls_context=context if starttls else None,
            require_starttls=starttls,
            authenticator=self._authenticate,
            auth_require_tls=starttls,
            auth_exclude_mechanism=self.without_mechanisms,
        )

    def _authenticate(self, _server: SMTP, _session: Session, _envelope: Envelope, _how: str, given: Any) -> AuthResult:
        assert isinstance(given, LoginPassword)
        self.logins.append(given.login.decode())
        return AuthResult(success=(given.login.decode(), given.password.decode()) == self.login, handled=False)

    async def handle_RCPT(self, _server: SMTP, session: Session, envelope: Envelope, address: str, _: Any) -> str:
        if self.login and not session.authenticated:
            return "530 Authentication required"
        if address in self.unknown_addresses:
            return "550 No such mailbox"
        if self.deferrals[address]:
            self.deferrals[address] -= 1
            return "451 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server: SMTP, _session: Session, envelope: Envelope) -> str:
        assert envelope.original_content is not None
        self.recipients.append(envelope.rcpt_tos)
        self.messages.append(email.message_from_bytes(envelope.original_content, policy=email.policy.default))
        return "250 OK"


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: str = "ok"
    delay: float = 0
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Post:
    path: str
    headers: Message
    body: bytes
    status: int
    """What the server answered."""

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class Webhook:
    """An HTTP server. It gives each of `replies` once, in order, and `default` after that. Both may be changed."""

    url: str

    def __init__(self, *replies: Reply, default: Reply | None = None) -> None:
        self.replies = list(replies)
        self.default = default or Reply()
        self.posts: list[Post] = []
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                answer(self)

            def log_message(self, format: str, *args: Any) -> None:
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self._server.server_port}/hook"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request: BaseHTTPRequestHandler) -> None:
        reply = self.replies.pop(0) if self.replies else self.default
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        self.posts.append(Post(request.path, request.headers, body, reply.status))
        if self._closing.wait(reply.delay):
            return
        try:
            request.send_response(reply.status)
            for name, value in {"Content-Length": str(len(reply.body.encode())), **reply.headers}.items():
                request.send_header(name, value)
            request.end_headers()
            request.wfile.write(reply.body.encode())
        except ConnectionError:
            pass  # The client stopped waiting, which is what a delay is for.
