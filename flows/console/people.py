"""Signing in and out, one's own account, the list of people, and the audit trail."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from thyroflow.flows.commands import users
from thyroflow.flows.console.access import Approver, Viewer, console_of, open_session
from thyroflow.flows.console.rendering import page, then
from thyroflow.infra.services.endpoints import USERNAME
from thyroflow.registry.actor import Actor
from thyroflow.registry.audit import Action, audit_trail, record_action

router = APIRouter()
Typed = Annotated[str, Form(max_length=1000)]

_ENTRIES_PER_PAGE = 100


@router.get("/sign-in")
def sign_in_form(request: Request, next: str = "/") -> Response:
    return page(request, "sign_in.html", next=next, name="", problem=None)


@router.post("/sign-in")
def sign_in(
    request: Request, name: Typed = "", password: Typed = "", next: Typed = "/"
) -> Response:
    console, status, problem = console_of(request), 401, "The name or the password is wrong."
    try:
        user = console.check_password(request, name, password)
    except HTTPException as slowed:
        user, status, problem = None, slowed.status_code, slowed.detail
    if user is None:
        return page(request, "sign_in.html", status=status, next=next, name=name, problem=problem)
    open_session(request, user)
    record_action(console.ledger, Actor(user.name), Action.SIGNED_IN)
    own = re.fullmatch(r"/\w[\w/?=&.%-]*", next, re.ASCII)
    return RedirectResponse(next if own else "/", 303)


@router.post("/sign-out")
def sign_out(visitor: Viewer) -> Response:
    users.end_sessions(visitor.console.ledger, visitor.user.name)
    visitor.request.session.clear()
    return RedirectResponse("/sign-in", 303)


@router.get("/account")
def account(visitor: Viewer) -> Response:
    shared, shortest = visitor.user.name == USERNAME, users.SHORTEST_PASSWORD
    return page(visitor.request, "account.html", shared=shared, shortest=shortest)


@router.post("/account")
def change_password(visitor: Viewer, old: Typed = "", new: Typed = "") -> Response:
    console, request, name = visitor.console, visitor.request, visitor.user.name
    if console.check_password(request, name, old) is None:
        return then(visitor, "/account", "That is not your present password.", "bad")
    open_session(request, users.change_own_password(console.ledger, name, new))
    return then(visitor, "/account", "Your password is changed.")


@router.get("/people")
def people(visitor: Approver) -> Response:
    accounts = users.users(home=visitor.console.home.path).users
    return page(visitor.request, "people.html", accounts=accounts)


@router.get("/audit")
def audit(
    visitor: Approver,
    user: Annotated[str | None, Query(pattern=f"^{users.NAME}$")] = None,
    number: Annotated[int, Query(alias="page", ge=1, le=100_000)] = 1,
) -> Response:
    skip, most = _ENTRIES_PER_PAGE * (number - 1), _ENTRIES_PER_PAGE
    entries = audit_trail(visitor.console.ledger, user=user, skip=skip, limit=most + 1)
    return page(
        visitor.request,
        "audit.html",
        entries=entries[:most],
        more=len(entries) > most,
        user=user,
        number=number,
    )


@router.get("/api")
def api_page(visitor: Viewer) -> Response:
    return page(visitor.request, "api.html", schema=visitor.request.app.openapi())
