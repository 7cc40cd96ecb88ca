"""The extractor's revision of each version and verdict, and a code for each reason."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table in ("versions", "verdicts"):
        column = sa.Column("extractor_revision", sa.Integer(), nullable=False, server_default="1")
        op.add_column(table, column)
    op.add_column("scores", sa.Column("reason_code", sa.Text(), nullable=True))
    op.execute(
        "UPDATE scores SET reason_code = 'files_gone' "
        "WHERE reason = 'Its files are gone, or have changed, since it was recorded.'"
    )
