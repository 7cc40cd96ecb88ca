"""A random ID, which marks this ledger's models and deployments on shared servers."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    table = op.create_table("ledger_id", sa.Column("id", sa.Text(), primary_key=True))
    op.bulk_insert(table, [{"id": secrets.token_hex(8)}])
