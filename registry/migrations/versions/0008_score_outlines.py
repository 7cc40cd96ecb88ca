"""The outline on which a case was scored, where an outliner found or checked it."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("scores", sa.Column("outline", sa.LargeBinary(), nullable=True))
