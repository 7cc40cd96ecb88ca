"""Examinations from a PACS or the inbox, and the reports that go back to them."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def _study() -> sa.Column[str]:
    return sa.Column("study", sa.Text(), sa.ForeignKey("studies.name"), nullable=False)


def upgrade() -> None:
    op.create_table(
        "examinations",
        sa.Column("id", sa.Integer(), primary_key=True),
        _study(),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("accession_number", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=True),
        sa.Column("age", sa.Integer(), nullable=True),
        sa.Column("sex", sa.Text(), nullable=False),
        sa.Column("search", sa.Text(), nullable=True),
        sa.Column("parts", sa.LargeBinary(), nullable=False),
        sa.Column("joined", sa.LargeBinary(), nullable=False),
        sa.Column("shares_accession", sa.Boolean(), nullable=False),
        sa.Column("disputed", sa.Boolean(), nullable=False),
        sa.Column("expired", sa.Boolean(), nullable=False),
        sa.Column("changed", sa.DateTime(), nullable=False),
    )
    op.create_index(
        "ix_examinations_uid", "examinations", ["study", "study_uid", "patient_id"], unique=True
    )
    op.create_index("ix_examinations_open", "examinations", ["study", "expired"])
    op.create_index("ix_examinations_accession", "examinations", ["study", "accession_number"])
    op.create_index("ix_examinations_day", "examinations", ["study", "search", "day"])
    op.create_table(
        "inbox_files",
        _study(),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=True),
        sa.Column("examination", sa.LargeBinary(), nullable=True),
        sa.Column("item", sa.LargeBinary(), nullable=True),
        sa.Column("left_out", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("study", "key"),
    )
    op.create_table(
        "pacs_reports",
        sa.Column("id", sa.Integer(), primary_key=True),
        _study(),
        sa.Column(
            "score", sa.Integer(), sa.ForeignKey("scores.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("pixels", sa.Text(), nullable=False),
        sa.Column("finding", sa.LargeBinary(), nullable=False),
        sa.Column("withdrawal", sa.Boolean(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=True),
        sa.Column("supersedes", sa.LargeBinary(), nullable=False),
        sa.Column("held", sa.Boolean(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
    )
    op.create_index("ix_pacs_reports_score", "pacs_reports", ["score"])
    op.create_index("ix_pacs_reports_case", "pacs_reports", ["study", "case_id"])
    op.create_index("ix_pacs_reports_state", "pacs_reports", ["study", "state"])
    op.create_index("ix_pacs_reports_pixels", "pacs_reports", ["study", "pixels"])
