"""Each version's scores that have gained an outcome, for judging it in use."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from thyroflow.registry.identity import Identity, link, seen_in
from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.outcomes import diagnosed_scores, outcomes_for
from thyroflow.registry.records import Record
from thyroflow.registry.scores import score_of
from thyroflow.registry.versions import all_verdicts, find_version, trained_on
from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.evaluation.verdict import Verdict
from thyroflow.tasks.scoring.score import Status
from thyroflow.tasks.tables.schema import TableSchema


@dataclass(frozen=True)
class Track:
    """One version's cases, row for row, without the patients that it trained on."""

    case_ids: Sequence[str]
    scored_at: Sequence[datetime]
    outcome: Bools
    risk: Floats
    call: Bools
    patients: Ints


def tracks(book: Book) -> dict[int, Track]:
    latest = defaultdict[int, dict[str, Row]](dict)
    for row in diagnosed_scores(book):
        latest[row.version][row.case_id] = row
    found = {}
    for version, cases in latest.items():
        known = outcomes_for(book, TableSchema.model_validate(find_version(book, version).layout))
        scored = [
            (row, known[case])
            for case, row in cases.items()
            if row.status == Status.SCORED and case in known
        ]
        scored.sort(key=lambda pair: pair[0].id)
        identities = [Record.from_json(row.record).identity for row, _ in scored]
        seen = seen_in(identities, trained_on(book, version))
        if new := [row for row, trained in enumerate(seen) if not trained]:
            found[version] = _track([scored[row] for row in new], [identities[row] for row in new])
    return found


def validated_auc(book: Book, version: int) -> Estimate:
    """What its live AUC is held against: from the first verdict that it passed, or its first."""
    judgements = [verdict.judgement for verdict in all_verdicts(book, version)]
    return next((j for j in judgements if j.verdict is Verdict.PASS), judgements[0]).auc


def _track(cases: Sequence[tuple[Row, bool]], identities: Sequence[Identity]) -> Track:
    rows = [row for row, _ in cases]
    return Track(
        case_ids=[row.case_id for row in rows],
        scored_at=[row.at for row in rows],
        outcome=np.array([outcome for _, outcome in cases]),
        risk=np.array([row.risk for row in rows]),
        call=np.array([score_of(row).call for row in rows]),
        patients=np.array(link(identities)),
    )
