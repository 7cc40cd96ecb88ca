"""Serving a web application on a socket that the command opened, behind the home's password."""

import base64
import gc
import hmac
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send


@contextmanager
def gc_paused() -> Iterator[None]:
    """Imports make many objects and little garbage, so collecting only slows them down."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def protected(app: ASGIApp) -> ASGIApp:
    """Refuse every request without the credentials that the command put in the environment."""
    expected = b"Basic " + base64.b64encode(os.environ.pop("THYROFLOW_SIGN_IN").encode())
    refusal = PlainTextResponse(
        "Sign in first. `thyroflow status` says how.",
        status_code=401,
        headers={"WWW-Authenticate": 'Basic realm="thyroflow"'},
    )

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope["headers"]).get(b"authorization", b"")
        await (app if hmac.compare_digest(given, expected) else refusal)(scope, receive, send)

    return guarded


def serve(app: ASGIApp, *, lifespan: bool = False) -> None:
    """Serve until SIGTERM, on the descriptor that is this process's first argument."""
    config = uvicorn.Config(
        app,
        lifespan="on" if lifespan else "off",
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
