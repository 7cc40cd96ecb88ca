"""The people who may use the console. They belong to the ledger, not to one study."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.ledger import Ledger
from thyroflow.registry.orm import Base, Code, now


class Role(StrEnum):
    """Each may do all that the one before may."""

    VIEWER = "viewer"
    REVIEWER = "reviewer"
    APPROVER = "approver"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class User(Base):
    __tablename__ = "users"
    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[Role] = mapped_column(Code(Role))
    session_key: Mapped[str]
    """A session lasts only while this is unchanged."""
    password_hash: Mapped[str | None] = mapped_column(default=None)
    token_hash: Mapped[str | None] = mapped_column(default=None, index=True)
    at: Mapped[datetime] = mapped_column(default_factory=now)


def all_users(ledger: Ledger) -> Sequence[User]:
    with ledger.session(writing=False) as session:
        return session.scalars(sa.select(User).order_by(User.name)).all()


def find_user(ledger: Ledger, name: str) -> User | None:
    with ledger.session(writing=False) as session:
        return session.get(User, name)


def token_holder(ledger: Ledger, token_hash: str) -> User | None:
    with ledger.session(writing=False) as session:
        return session.scalar(sa.select(User).where(User.token_hash == token_hash))


def add_user(ledger: Ledger, user: User) -> bool:
    """False if the name is taken."""
    with ledger.session(writing=True) as session:
        if session.get(User, user.name):
            return False
        session.add(user)
        return True


def update_user(ledger: Ledger, name: str, **values: str) -> None:
    with ledger.session(writing=True) as session:
        session.execute(sa.update(User).where(User.name == name).values(values))


def delete_user(ledger: Ledger, name: str) -> None:
    with ledger.session(writing=True) as session:
        session.execute(sa.delete(User).where(User.name == name))
