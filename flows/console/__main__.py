"""Serve the console until SIGTERM, on the descriptor that is this process's first argument."""

import ipaddress
import socket
import sys

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from thyroflow.infra.home import Home
from thyroflow.infra.services.servers.web import gc_paused


def behind_proxy(app: ASGIApp, proxy: ipaddress.IPv4Network | ipaddress.IPv6Network) -> ASGIApp:
    """Anyone else on the network would be sending a password in the clear."""
    forwarded = ProxyHeadersMiddleware(app, trusted_hosts=str(proxy))  # type: ignore[arg-type]
    refusal = PlainTextResponse("Open the console at the address that `status` gives.", 403)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        peer = ipaddress.ip_address(scope["client"][0])
        allowed = peer in proxy or peer.is_loopback
        await (forwarded if allowed else refusal)(scope, receive, send)  # type: ignore[arg-type]

    return guarded


def main() -> None:
    home, listener = Home.open(), socket.socket(fileno=int(sys.argv[1]))
    listener.set_inheritable(False)
    with gc_paused():
        from thyroflow.flows.console.app import create_app

        app: ASGIApp = create_app(home)
    settings = home.settings
    certificate, key = (
        str(home.path / file.expanduser()) if file else None
        for file in (settings.console_certificate, settings.console_key)
    )
    config = uvicorn.Config(
        behind_proxy(app, settings.console_proxy) if settings.console_proxy else app,
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
