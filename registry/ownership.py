"""Which ledger a model or a deployment belongs to, on servers that several homes share."""

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.ledger import Ledger
from thyroflow.registry.orm import Base

TAG = "thyroflow.ledger"


class LedgerId(Base):
    """One random value. Homes that share a ledger share it, and a backup keeps it."""

    __tablename__ = "ledger_id"
    id: Mapped[str] = mapped_column(primary_key=True)


def ledger_id(ledger: Ledger, study: str) -> str:
    with ledger.read(study) as tx:
        return tx.session.scalars(sa.select(LedgerId.id)).one()
