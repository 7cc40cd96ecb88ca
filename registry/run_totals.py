"""How many runs a study has had, for Prometheus."""

import sqlalchemy as sa

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.runs import RunKind, RunRecord


def run_totals(tx: StudyTransaction) -> dict[tuple[RunKind, bool], int]:
    """By kind, and by whether they succeeded."""
    groups = RunRecord.kind, RunRecord.error.is_(None)
    query = tx.select(RunRecord).with_only_columns(*groups, sa.func.count()).group_by(*groups)
    totals = {(kind, bool(good)): count for kind, good, count in tx.session.execute(query)}
    return {(kind, good): totals.get((kind, good), 0) for kind in RunKind for good in (True, False)}
