"""Who is asking, and whether they may. Every route takes one of the visitors at the end."""

import hmac
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import (
    HTTPAuthorizationCredentials,
    HTTPBasic,
    HTTPBasicCredentials,
    HTTPBearer,
)
from limits import RateLimitItemPerHour, RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from wtforms import Form
from wtforms.csrf.session import SessionCSRF

from thyroflow.flows.commands import users
from thyroflow.flows.console.processes import CommandProcesses
from thyroflow.flows.context import StudyContext
from thyroflow.infra.home import Home
from thyroflow.registry.actor import Actor
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.users import Role, User, find_user

_FAILURES_PER_NAME = RateLimitItemPerMinute(5), RateLimitItemPerHour(30)
_FAILURES_PER_ADDRESS = RateLimitItemPerMinute(30)


class Console:
    """What all requests share."""

    def __init__(self, home: Home) -> None:
        self.home, self.ledger = home, Ledger(home)
        # Apart, so that a rollback never waits behind pictures of slides.
        self.looking, self.acting = CommandProcesses(3), CommandProcesses(3)
        # Never stored, so a restart signs everyone out and a backup holds no way in.
        self.secret = secrets.token_hex(32)
        self._failures, self._checking = MovingWindowRateLimiter(MemoryStorage()), threading.Lock()
        users.add_first_approver(self.ledger)

    def check_password(self, request: Request, name: str, password: str) -> User | None:
        name, address = name.strip().lower()[:100], request.client.host if request.client else ""
        limits: list[tuple[Any, ...]] = [(each, "name", name) for each in _FAILURES_PER_NAME]
        limits.append((_FAILURES_PER_ADDRESS, "address", address))
        # One at a time, or guesses sent together would all be tried before any was counted.
        with self._checking:
            if not all(self._failures.test(*limit) for limit in limits):
                wait = "Too many wrong passwords. Wait a few minutes, and try again."
                raise HTTPException(429, wait, {"Retry-After": "60"})
            user = users.with_password(self.home, self.ledger, name, password)
            for limit in [] if user else limits:
                self._failures.hit(*limit)
        return user


def console_of(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


@dataclass(frozen=True)
class Visitor:
    request: Request
    user: User

    @property
    def console(self) -> Console:
        return console_of(self.request)

    @property
    def sees_patients(self) -> bool:
        return self.user.role.includes(Role.REVIEWER)

    @property
    def approves(self) -> bool:
        return self.user.role.includes(Role.APPROVER)

    def study(self, name: str) -> StudyContext:
        if name not in self.console.ledger.studies():
            raise HTTPException(404, "There is no such study.")
        return StudyContext(self.console.home, name, Actor(self.user.name))


def open_session(request: Request, user: User) -> None:
    request.session.clear()
    request.session.update(
        user=user.name, stamp=users.session_stamp(console_of(request).home, user)
    )


def session_user(request: Request) -> User | None:
    console, session = console_of(request), request.session
    user = find_user(console.ledger, session["user"]) if "user" in session else None
    if user and hmac.compare_digest(session["stamp"], users.session_stamp(console.home, user)):
        return user
    return None


def csrf_form(request: Request, posted: Any = None) -> Form:
    meta = {
        "csrf": True,
        "csrf_class": SessionCSRF,
        "csrf_secret": console_of(request).secret.encode(),
        "csrf_context": request.session,
        "csrf_time_limit": None,
    }
    return Form(posted, meta=meta)


async def require_csrf(request: Request) -> None:
    if request.method == "POST":
        posted = await request.form()
        if (
            not isinstance(posted.get("csrf_token"), str)
            or not csrf_form(request, posted).validate()
        ):
            raise HTTPException(403, "This form has expired. Open its page again, and resend it.")


def _api_user(
    request: Request,
    token: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    login: Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))],
) -> User | None:
    console = console_of(request)
    if token:
        return users.with_token(console.ledger, token.credentials)
    if login:
        return console.check_password(request, login.username, login.password)
    # Another site can make a browser send its cookie, so that counts only for reading.
    return session_user(request) if request.method == "GET" else None


def _at_least(role: Role, who: Callable[..., User | None]) -> Any:
    def admit(request: Request, user: Annotated[User | None, Depends(who)]) -> Visitor:
        if user is None:
            how = "Sign in, or send the token from thyroflow users token."
            raise HTTPException(401, how, {"WWW-Authenticate": "Bearer"})
        request.state.visitor = visitor = Visitor(request, user)
        if not user.role.includes(role):
            raise HTTPException(403, f"This needs the role of {role}, and yours is {user.role}.")
        return visitor

    return Depends(admit)


Viewer = Annotated[Visitor, _at_least(Role.VIEWER, session_user)]
Reviewer = Annotated[Visitor, _at_least(Role.REVIEWER, session_user)]
Approver = Annotated[Visitor, _at_least(Role.APPROVER, session_user)]
ApiViewer = Annotated[Visitor, _at_least(Role.VIEWER, _api_user)]
ApiReviewer = Annotated[Visitor, _at_least(Role.REVIEWER, _api_user)]
ApiApprover = Annotated[Visitor, _at_least(Role.APPROVER, _api_user)]
