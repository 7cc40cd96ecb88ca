"""The console's accounts: adding and changing them, and telling who someone is."""

import hashlib
import hmac
import re
import secrets
from datetime import datetime
from functools import cache

from werkzeug.security import check_password_hash, generate_password_hash

from thyroflow.flows.context import Location, open_home
from thyroflow.flows.results import Result
from thyroflow.infra.home import Home
from thyroflow.infra.services.endpoints import USERNAME, Endpoints
from thyroflow.registry import users as stored
from thyroflow.registry.actor import Actor
from thyroflow.registry.audit import Action, record_action
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.users import Role, User
from thyroflow.tasks.core.errors import InputError

NAME = r"[a-z0-9][a-z0-9._@-]{0,63}"
SHORTEST_PASSWORD = 12


class Account(Result):
    name: str
    role: Role
    has_token: bool
    added: datetime


class Accounts(Result):
    users: tuple[Account, ...]


class Token(Result):
    name: str
    token: str
    """Shown once: only its digest is kept."""


def add_user(name: str, role: str, password: str, *, home: Location | None = None) -> Account:
    """Give a person an account in the console."""
    ledger, name = _ledger(home), name.lower()
    if not re.fullmatch(NAME, name):
        raise InputError(f"{name!r} cannot be a name. Use up to 64 of a to z, 0 to 9 and . _ @ -")
    user = User(name=name, role=_role(role), password_hash=_hashed(password), session_key=_key())
    if not stored.add_user(ledger, user):
        raise InputError(f"{name} has an account already. Change it with thyroflow users change.")
    record_action(ledger, Actor.of_process(), Action.ADDED_USER, f"{name}, {user.role}")
    return _account(user)


def change_user(
    name: str, *, role: str | None = None, password: str | None = None, home: Location | None = None
) -> Account:
    """Give a person another role or password. Either ends their sessions."""
    ledger = _ledger(home)
    name, changes = _added(ledger, name).name, dict[str, str]()
    if role is not None:
        changes["role"] = _role(role)
    if password is not None:
        changes["password_hash"] = _hashed(password)
    if not changes:
        raise InputError("Give --role, --password or --password-stdin.")
    stored.update_user(ledger, name, session_key=_key(), **changes)
    what = [name, role, password and "a new password"]
    record_action(ledger, Actor.of_process(), Action.CHANGED_USER, ", ".join(filter(None, what)))
    return _account(_known(ledger, name))


def remove_user(name: str, *, home: Location | None = None) -> Accounts:
    """End a person's account, sessions and token. What they did stays recorded."""
    ledger = _ledger(home)
    name = _added(ledger, name).name
    stored.delete_user(ledger, name)
    record_action(ledger, Actor.of_process(), Action.REMOVED_USER, name)
    return users(home=home)


def issue_token(name: str, *, home: Location | None = None) -> Token:
    """Make a person's token for the API. Their earlier one stops working."""
    ledger, token = _ledger(home), secrets.token_urlsafe(32)
    name = _known(ledger, name).name
    stored.update_user(ledger, name, token_hash=_digest(token))
    record_action(ledger, Actor.of_process(), Action.ISSUED_TOKEN, name)
    return Token(name=name, token=token)


def users(*, home: Location | None = None) -> Accounts:
    """List the console's accounts."""
    return Accounts(users=tuple(map(_account, stored.all_users(_ledger(home)))))


def change_own_password(ledger: Ledger, name: str, password: str) -> User:
    """So that whoever made the account does not know it."""
    hashed = _hashed(password)
    stored.update_user(ledger, _added(ledger, name).name, password_hash=hashed, session_key=_key())
    record_action(ledger, Actor(name), Action.CHANGED_USER, f"{name}, a new password")
    return _known(ledger, name)


def add_first_approver(ledger: Ledger) -> None:
    """The home's own login. Its password stays in the home's file."""
    if stored.find_user(ledger, USERNAME) is None:
        stored.add_user(ledger, User(name=USERNAME, role=Role.APPROVER, session_key=_key()))


def with_password(home: Home, ledger: Ledger, name: str, password: str) -> User | None:
    user = stored.find_user(ledger, name) if re.fullmatch(NAME, name) else None
    if name == USERNAME:
        right = hmac.compare_digest(_digest(password), _digest(_home_password(home)))
    else:
        # An unknown name costs as much as a known one, so that timing does not tell them apart.
        right = check_password_hash((user and user.password_hash) or _nobody(), password)
    return user if right else None


def with_token(ledger: Ledger, token: str) -> User | None:
    return stored.token_holder(ledger, _digest(token))


def session_stamp(home: Home, user: User) -> str:
    """Changes when the person signs out, or their role or password changes."""
    return _digest(user.session_key + (_home_password(home) if user.name == USERNAME else ""))


def end_sessions(ledger: Ledger, name: str) -> None:
    stored.update_user(ledger, name, session_key=_key())


def _ledger(home: Location | None) -> Ledger:
    ledger = Ledger(open_home(home))
    add_first_approver(ledger)
    return ledger


def _known(ledger: Ledger, name: str) -> User:
    if user := stored.find_user(ledger, name.lower()):
        return user
    raise InputError(f"{name} has no account. thyroflow users list shows who has.")


def _added(ledger: Ledger, name: str) -> User:
    if name.lower() == USERNAME:
        raise InputError(
            f"{USERNAME} is the home's own login. To change its password, stop serve and edit the "
            "file named password in the home."
        )
    return _known(ledger, name)


def _role(role: str) -> Role:
    if role not in list(Role):
        raise InputError(f"There is no role {role}. The roles are {', '.join(Role)}.")
    return Role(role)


def _hashed(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise InputError(f"A password needs {SHORTEST_PASSWORD} characters or more.")
    return generate_password_hash(password)


@cache
def _nobody() -> str:
    return generate_password_hash(_key())


def _home_password(home: Home) -> str:
    return Endpoints.of(home).password.get_secret_value()


def _key() -> str:
    return secrets.token_hex(16)


def _digest(secret: str) -> str:
    """For secrets that are too random to guess, and so need no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _account(user: User) -> Account:
    return Account(name=user.name, role=user.role, has_token=bool(user.token_hash), added=user.at)
