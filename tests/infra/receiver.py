"""Local receivers of mail, webhooks and heartbeats."""

import email.policy
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.infra.processes import free_ports


@contextmanager
def receiver(status=200):
    """Yields `host:port` and the list of the (path, body) that have arrived."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, self.rfile.read(int(self.headers["Content-Length"] or 0))))
            self.send_response(status)
            self.end_headers()

        def do_GET(self):
            self.do_POST()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


@contextmanager
def mailbox(password=None):
    """An SMTP server. Yields `host:port` and the list of the messages that have arrived."""
    received = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    def authenticator(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password.decode() == password, handled=False)

    options = {"authenticator": authenticator, "auth_require_tls": False} if password else {}
    server = Controller(Handler(), "127.0.0.1", free_ports(1)[0], ready_timeout=60, **options)
    server.start()
    try:
        yield f"127.0.0.1:{server.port}", received
    finally:
        server.stop()
