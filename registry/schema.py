"""The ledger's tables. A change here needs a migration in `migrations/versions`."""

import json
import zlib
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa


class Moment(sa.TypeDecorator[datetime]):
    """A time in UTC, which SQLite would hand back without its zone."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Packed(sa.TypeDecorator[Any]):
    """Compressed JSON. It keeps NaN, which PostgreSQL's JSON type refuses."""

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> bytes:
        return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 1)

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> Any:
        return value and json.loads(zlib.decompress(value))


def now() -> datetime:
    return datetime.now(UTC)


metadata = sa.MetaData()


def _column(name: str, kind: Any, *links: sa.ForeignKey, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *links, **{"nullable": False, **options})


def _study(**options: Any) -> sa.Column[Any]:
    return _column("study", sa.Text, sa.ForeignKey("studies.name"), **options)


def _id() -> sa.Column[Any]:
    return _column("id", sa.Integer, primary_key=True)


studies = sa.Table(
    "studies",
    metadata,
    _column("name", sa.Text, primary_key=True),
    _column("path", sa.Text),
)

# In `sides` and `trained`, a row's `kind` is "patient" for an ID or "image" for a digest.
sides = sa.Table(
    "sides",
    metadata,
    _study(primary_key=True),
    _column("kind", sa.Text, primary_key=True),
    _column("key", sa.Text, primary_key=True),
    _column("held_out", sa.Boolean),
)

versions = sa.Table(
    "versions",
    metadata,
    _study(primary_key=True),
    _column("number", sa.Integer, primary_key=True, autoincrement=False),
    _column("mlflow_run", sa.Text),
    _column("digest", sa.Text),
    _column("fingerprint", sa.Text),
    _column("learner", sa.Text),
    _column("layout", Packed),
    _column("training_cases", sa.Integer),
    _column("cause", sa.Text),
    _column("user", sa.Text),
    _column("at", Moment, default=now),
)

trained = sa.Table(
    "trained",
    metadata,
    _study(primary_key=True),
    _column("version", sa.Integer, primary_key=True, autoincrement=False),
    _column("kind", sa.Text, primary_key=True),
    _column("key", sa.Text, primary_key=True),
)

verdicts = sa.Table(
    "verdicts",
    metadata,
    _id(),
    _study(index=True),
    _column("version", sa.Integer),
    _column("cohort", sa.Text),
    _column("source", sa.Text, nullable=True),
    _column("separate_ids", sa.Boolean),
    _column("cases", Packed),
    _column("champion", sa.Integer, nullable=True),
    _column("judgement", Packed),
    _column("limits", Packed),
    _column("report", sa.Text),
    _column("user", sa.Text),
    _column("at", Moment, default=now),
)

decisions = sa.Table(
    "decisions",
    metadata,
    _id(),
    _study(index=True),
    _column("kind", sa.Text),
    _column("version", sa.Integer),
    _column("champion", sa.Integer, nullable=True),
    _column("reason", sa.Text, nullable=True),
    _column("automatic", sa.Boolean, default=False),
    _column("user", sa.Text),
    _column("at", Moment, default=now),
)

runs = sa.Table(
    "runs",
    metadata,
    _id(),
    _study(),
    _column("kind", sa.Text),
    _column("version", sa.Integer, nullable=True),
    _column("scored", sa.Integer, default=0),
    _column("rejected", sa.Integer, default=0),
    _column("abstained", sa.Integer, default=0),
    _column("error", sa.Text, nullable=True),
    _column("redone", Packed, default=()),
    _column("rules", Packed, default=()),
    _column("undelivered", sa.Boolean, default=False),
    _column("problems", Packed, default=()),
    _column("drift", Packed, default=()),
    _column("started", Moment),
    _column("at", Moment, default=now),
    sa.Index("ix_runs_kind", "study", "kind", "id"),
    sa.Index("ix_runs_undelivered", "study", "undelivered"),
)

scores = sa.Table(
    "scores",
    metadata,
    _id(),
    _study(),
    _column("run", sa.Integer, sa.ForeignKey("runs.id"), index=True),
    _column("version", sa.Integer),
    _column("channel", sa.Text),
    _column("source", sa.Text),
    _column("saved", sa.Double),
    _column("case_id", sa.Text),
    _column("patient_id", sa.Text),
    _column("status", sa.Text),
    _column("reason", sa.Text),
    _column("risk", sa.Double, nullable=True),
    _column("raw_risk", sa.Double, nullable=True),
    _column("eligible", sa.Boolean),
    _column("again", sa.Boolean),
    _column("cache_key", sa.Text, nullable=True),
    _column("thresholds", Packed),
    _column("inputs", Packed),
    _column("record", Packed),
    _column("features", Packed),
    _column("at", Moment),
    sa.Index("ix_scores_case", "study", "case_id"),
    sa.Index("ix_scores_patient", "study", "patient_id"),
    sa.Index("ix_scores_version", "study", "version", "id"),
)

inbox_tables = sa.Table(
    "inbox_tables",
    metadata,
    _study(primary_key=True),
    _column("source", sa.Text, primary_key=True),
    _column("said", Packed),
    _column("locations", Packed),
    _column("stamp", sa.Text),
)

outcomes = sa.Table(
    "outcomes",
    metadata,
    _id(),
    _study(),
    _column("case_id", sa.Text),
    _column("column", sa.Text),
    _column("label", sa.Text),
    _column("outcome", sa.Boolean),
    _column("source", sa.Text),
    _column("user", sa.Text),
    _column("at", Moment, default=now),
    sa.Index("ix_outcomes_case", "study", "case_id"),
)

alerts = sa.Table(
    "alerts",
    metadata,
    _id(),
    _study(index=True),
    _column("kind", sa.Text),
    _column("key", sa.Text),
    _column("message", sa.Text),
    _column("sent", sa.Boolean, default=False),
    _column("at", Moment, default=now),
    _column("closed", Moment, nullable=True),
)
