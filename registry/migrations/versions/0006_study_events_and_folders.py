"""What people did to a study, its folders and outbox, and three more columns of a score."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "study_events",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("study", sa.Text(), sa.ForeignKey("studies.name"), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("versions", sa.LargeBinary(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
    )
    op.create_index("ix_study_events_kind", "study_events", ["study", "kind"])
    op.create_table(
        "folders",
        sa.Column("study", sa.Text(), sa.ForeignKey("studies.name"), primary_key=True),
        sa.Column("path", sa.Text(), primary_key=True),
        sa.Column("mount", sa.Text(), nullable=False),
    )
    op.create_table(
        "delivered_before",
        sa.Column("study", sa.Text(), sa.ForeignKey("studies.name"), primary_key=True),
        sa.Column("case_id", sa.Text(), primary_key=True),
        sa.Column("patient_id", sa.Text(), primary_key=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("risk", sa.Double(), nullable=True),
    )
    op.add_column("scores", sa.Column("risk_of", sa.Text(), nullable=False, server_default=""))
    op.add_column("scores", sa.Column("trained_on", sa.Boolean(), nullable=True))
    op.add_column("scores", sa.Column("rad_score", sa.Double(), nullable=True))
