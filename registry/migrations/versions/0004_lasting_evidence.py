"""What tells a model and a patient under another name, approvals, and cohorts set aside."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    applicability: sa.Column[bool] = sa.Column(
        "has_applicability", sa.Boolean(), nullable=False, server_default=sa.false()
    )
    op.add_column("versions", applicability)
    op.add_column("versions", sa.Column("recipe", sa.Text()))
    op.add_column("versions", sa.Column("same_as", sa.Integer()))
    op.add_column("decisions", sa.Column("note", sa.Text()))
    op.add_column("outcomes", sa.Column("inputs", sa.LargeBinary()))
    op.add_column("outcomes", sa.Column("retraction", sa.Text()))
    _table(
        "approvals",
        ["id"],
        ["reason"],
        id=sa.Integer(),
        version=sa.Integer(),
        reason=sa.Text(),
        user=sa.Text(),
        at=sa.DateTime(),
    )
    _table(
        "cohorts_set_aside",
        ["id"],
        [],
        id=sa.Integer(),
        cohort=sa.Text(),
        last_verdict=sa.Integer(),
        reason=sa.Text(),
        user=sa.Text(),
        at=sa.DateTime(),
    )
    _table(
        "split_cases",
        ["study", "patient_id", "digest"],
        [],
        patient_id=sa.Text(),
        digest=sa.Text(),
        identity=sa.LargeBinary(),
    )
    _table("sketches", ["study", "image"], [], image=sa.Text(), sketch=sa.LargeBinary())


def _table(name: str, key: list[str], optional: list[str], **columns: sa.types.TypeEngine) -> None:  # type: ignore[type-arg]
    op.create_table(
        name,
        sa.Column("study", sa.Text(), sa.ForeignKey("studies.name"), nullable=False),
        *(sa.Column(each, kind, nullable=each in optional) for each, kind in columns.items()),
        sa.PrimaryKeyConstraint(*key),
    )
