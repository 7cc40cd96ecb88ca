"""The base of the ledger's typed rows. A change to any table needs a migration."""

import json
import zlib
from collections.abc import Callable
from datetime import UTC, date, datetime
from enum import StrEnum
from functools import cache
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy.orm import DeclarativeBase, Mapped, MappedAsDataclass, mapped_column, registry

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_encode = json.JSONEncoder(separators=(",", ":"), default=date.isoformat).encode


def now() -> datetime:
    return datetime.now(UTC)


class UtcTime(sa.TypeDecorator[datetime]):
    """SQLite would return a time without its zone."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Json(sa.TypeDecorator[Any]):
    """A value of type `kind` as compressed JSON. It keeps NaN, which PostgreSQL's JSON refuses."""

    impl = sa.LargeBinary
    cache_ok = True

    def __init__(self, kind: Any = Any) -> None:
        super().__init__()
        self.kind = kind

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> bytes:
        plain = _adapter(self.kind).dump_python(value, warnings=False)
        # Most values are short, and setting up zlib's default tables takes far longer than they do.
        packer = zlib.compressobj(1, wbits=12, memLevel=5)
        return packer.compress(_encode(plain).encode()) + packer.flush()

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> Any:
        return value and _adapter(self.kind).validate_python(json.loads(zlib.decompress(value)))


class Code(sa.TypeDecorator[StrEnum]):
    """An enum as plain text, so that a new member needs no migration."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, kind: type[StrEnum]) -> None:
        super().__init__()
        self.kind = kind

    def process_bind_param(self, value: StrEnum | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> StrEnum | None:
        return None if value is None else self.kind(value)


class Base(MappedAsDataclass, DeclarativeBase, kw_only=True, eq=False, repr=False):
    registry = registry(type_annotation_map={str: sa.Text, float: sa.Double, datetime: UtcTime})


class StudyFile(Base):
    """Where a study's file is, for Prefect's deployments, which know only its name."""

    __tablename__ = "studies"
    name: Mapped[str] = mapped_column(primary_key=True)
    path: Mapped[str]


class StudyRow(Base):
    __abstract__ = True
    study: Mapped[str] = mapped_column(sa.ForeignKey("studies.name"), init=False)
