"""Users, the audit trail, reviews of outlines, and the worklist."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_WORKLIST_INDEXES = {
    "score": ["score"],
    "newest": ["study", "score"],
    "night": ["study", "at"],
    "risk": ["study", "risk", "score"],
    "state": ["study", "state", "score"],
    "state_risk": ["study", "state", "risk", "score"],
    "case": ["study", "case_key"],
    "patient": ["study", "patient_key"],
}


def upgrade() -> None:
    op.create_table(
        "users",
        sa.Column("name", sa.Text(), primary_key=True),
        *_texts("role", "session_key"),
        sa.Column("password_hash", sa.Text()),
        sa.Column("token_hash", sa.Text(), index=True),
        sa.Column("at", sa.DateTime(), nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("user", sa.Text(), nullable=False, index=True),
        *_texts("action", "detail"),
        sa.Column("study", sa.Text()),
        sa.Column(
            "score", sa.Integer(), sa.ForeignKey("scores.id", ondelete="SET NULL"), index=True
        ),
        sa.Column("at", sa.DateTime(), nullable=False),
    )
    op.create_table(
        "reviews",
        sa.Column("id", sa.Integer(), primary_key=True),
        _study(),
        _score(),
        *_texts("case_id", "patient_id", "kind", "subject", "user"),
        sa.Column("seen", sa.LargeBinary()),
        sa.Column("box", sa.LargeBinary()),
        sa.Column("at", sa.DateTime(), nullable=False),
    )
    op.create_index("ix_reviews_score", "reviews", ["score"])
    op.create_index("ix_reviews_case", "reviews", ["study", "case_id"])
    key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "worklist",
        _study(),
        _score(),
        *_texts("case_id", "patient_id", "state"),
        sa.Column("case_key", key, nullable=False),
        sa.Column("patient_key", key, nullable=False),
        sa.Column("delivered", sa.Boolean(), nullable=False),
        sa.Column("risk", sa.Double()),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("study", "case_id", "patient_id"),
    )
    for name, columns in _WORKLIST_INDEXES.items():
        op.create_index(f"ix_worklist_{name}", "worklist", columns)
    op.create_table(
        "worklist_marks",
        _study(),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("study"),
    )


def _texts(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text(), nullable=False) for name in names]


def _study() -> sa.Column[str]:
    return sa.Column("study", sa.Text(), sa.ForeignKey("studies.name"), nullable=False)


def _score() -> sa.Column[int]:
    scores = sa.ForeignKey("scores.id", ondelete="CASCADE")
    return sa.Column("score", sa.Integer(), scores, nullable=False)
