"""Each version's scores that have gained an outcome, for judging it in use."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.infra.release import RELEASE
from thyroflow.registry.identity import Identity, link, linked_to
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.linkage import SplitCase, identities_behind
from thyroflow.registry.orm import Json, StudyRow
from thyroflow.registry.outcomes import Diagnosis, diagnosed_scores, outcomes_for
from thyroflow.registry.scores import ScoreRecord
from thyroflow.registry.versions import all_verdicts, find_version, trained_on
from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.evaluation.live import Live
from thyroflow.tasks.evaluation.verdict import Verdict
from thyroflow.tasks.scoring.score import Status


@dataclass(frozen=True)
class DiagnosedCases:
    """One version's cases, row for row, without the patients that it trained on."""

    case_ids: Sequence[str]
    scored_at: Sequence[datetime]
    outcome: Bools
    risk: Floats
    call: Bools
    patients: Ints


class LiveRecord(StudyRow):
    """The champion's live performance, so that a night without news of it need not work it out."""

    __tablename__ = "live_performance"
    __table_args__ = (sa.PrimaryKeyConstraint("study"),)
    basis: Mapped[str]
    live: Mapped[Live | None] = mapped_column(Json(Live | None))


def live_basis(tx: StudyTransaction, champion: int | None) -> str:
    """Changes with whatever the champion's live performance depends on."""
    diagnosed = tx.select(Diagnosis).with_only_columns(Diagnosis.case_id)
    scores = tx.select(ScoreRecord, ScoreRecord.case_id.in_(diagnosed))
    queries = [
        tx.select(Diagnosis).with_only_columns(sa.func.count(), sa.func.max(Diagnosis.at)),
        scores.with_only_columns(sa.func.count(), sa.func.max(ScoreRecord.id)),
        tx.select(SplitCase).with_only_columns(sa.func.count(SplitCase.digest)),
    ]
    return fingerprint(RELEASE, champion, [str(tx.session.execute(q).one()) for q in queries])


def recorded_live(tx: StudyTransaction, basis: str) -> LiveRecord | None:
    return tx.last(LiveRecord, LiveRecord.basis == basis)


def record_live(tx: StudyTransaction, basis: str, live: Live | None) -> None:
    tx.delete(LiveRecord)
    tx.add_all(LiveRecord, [{"basis": basis, "live": live}])


def diagnosed_by_version(tx: StudyTransaction) -> dict[int, DiagnosedCases]:
    latest = defaultdict[int, dict[str, ScoreRecord]](dict)
    for row in diagnosed_scores(tx):
        latest[row.version][row.case_id] = row
    found = {}
    for version, cases in latest.items():
        known = outcomes_for(tx, find_version(tx, version).schema)
        scored = [
            (row, known[case])
            for case, row in cases.items()
            if row.status == Status.SCORED and case in known
        ]
        scored.sort(key=lambda pair: pair[0].id)
        identities = [row.record.identity for row, _ in scored]
        seen = linked_to(identities, identities_behind(tx, trained_on(tx, version)))
        if new := [row for row, trained in enumerate(seen) if not trained]:
            found[version] = _as_arrays(
                [scored[row] for row in new], [identities[row] for row in new]
            )
    return found


def validated_auc(tx: StudyTransaction, version: int) -> Estimate:
    """The baseline for its live AUC: from the first verdict that it passed, or its first."""
    results = [verdict.result for verdict in all_verdicts(tx, version)]
    return next((r for r in results if r.verdict is Verdict.PASS), results[0]).auc


def _as_arrays(
    cases: Sequence[tuple[ScoreRecord, bool]], identities: Sequence[Identity]
) -> DiagnosedCases:
    rows = [row for row, _ in cases]
    return DiagnosedCases(
        case_ids=[row.case_id for row in rows],
        scored_at=[row.at for row in rows],
        outcome=np.array([outcome for _, outcome in cases]),
        risk=np.array([row.risk for row in rows]),
        call=np.array([row.score.call for row in rows]),
        patients=np.array(link(identities)),
    )
