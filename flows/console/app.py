"""The application: its routes, the headers of every answer, and what it says when it fails."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware
from starlette.staticfiles import StaticFiles

from thyroflow.flows.commands.case import UnknownCaseError
from thyroflow.flows.console import api, cases, metrics, people, runs, studies, versions
from thyroflow.flows.console.access import Console, require_csrf
from thyroflow.flows.console.rendering import page
from thyroflow.flows.failures import log_error, public_cause
from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.home import Home
from thyroflow.infra.release import RELEASE
from thyroflow.tasks.core.errors import DamagedError, InputError, printable
from thyroflow.tasks.core.fingerprint import fingerprint

_SESSION_SECONDS = 12 * 3600
_LARGEST_REQUEST = 1 << 20
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_TITLES = {
    403: "Not allowed",
    404: "Not found",
    409: "That could not be done",
    422: "Something is missing or mistyped",
    500: "A fault in thyroflow",
    503: "A service is not working",
}


def create_app(home: Home) -> FastAPI:
    app = FastAPI(
        title="thyroflow",
        version=RELEASE,
        description=api.__doc__ or "",
        openapi_url=None,
        redirect_slashes=False,
    )
    app.state.console = console = Console(home)
    for screens in (studies, cases, versions, runs, people):
        app.include_router(
            screens.router, dependencies=[Depends(require_csrf)], include_in_schema=False
        )
    app.include_router(api.router)
    app.include_router(metrics.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _failure)
    app.middleware("http")(_guarded)
    settings = home.settings
    app.add_middleware(
        SessionMiddleware,
        secret_key=console.secret,
        # Cookies ignore ports, so two homes on one machine would sign each other out.
        session_cookie=f"thyroflow-{fingerprint(str(home.path))[:8]}",
        max_age=_SESSION_SECONDS,
        https_only=bool(settings.console_certificate)
        or (settings.console_url or "").startswith("https:"),
    )
    return app


async def _guarded(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """No error reaches the server's own log, since its message may name a patient."""
    try:
        if "transfer-encoding" in request.headers:
            raise HTTPException(411, "Send the request with a Content-Length.")
        if int(request.headers.get("content-length", 0)) > _LARGEST_REQUEST:
            raise HTTPException(413, "A request may hold 1 MiB. Name files by their paths.")
        response = await answer(request)
    except Exception as error:
        response = _failure(request, error)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _failure(request: Request, error: Exception) -> Response:
    status, message, headers = _explained(request, error)
    path = request.url.path
    if path.startswith("/api/") or path == "/metrics":
        return JSONResponse({"detail": printable(message)}, status, headers)
    if status == 401:
        back = urlencode({"next": f"{path}?{request.url.query}".rstrip("?")})
        wanted = request.method == "GET" and path != "/"
        return RedirectResponse(f"/sign-in?{back}" if wanted else "/sign-in", 303)
    title = _TITLES.get(status, _TITLES[409])
    response = page(request, "error.html", status=status, title=title, message=printable(message))
    response.headers.update(headers or {})
    return response


def _explained(request: Request, error: Exception) -> tuple[int, str, Mapping[str, str] | None]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, error.headers
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return 422, f"{first['loc'][-1]}: {first['msg']}.", None
    if isinstance(error, InputError | SettingsError):
        visitor = getattr(request.state, "visitor", None)
        message = str(error) if visitor and visitor.sees_patients else public_cause(error)
        return 404 if isinstance(error, UnknownCaseError) else 409, message, None
    logged = log_error(request.app.state.console.home.path, error)
    if isinstance(error, ServiceError | DamagedError):
        return 503, str(error), None
    return 500, f"Tell whoever runs the server. {logged}", None
