"""An index by which each night finds the cases to try again, without reading every score."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_index("ix_scores_reason", "scores", ["study", "reason_code"])
