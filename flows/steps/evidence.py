"""Putting a version, and the champion beside it, to a cohort that neither was trained on."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from thyroflow.flows.session import Session
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.registry.identity import Identity, Mark, link, seen_in
from thyroflow.registry.records import Record
from thyroflow.registry.versions import trained_on
from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.errors import DamagedError
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.evaluation.evidence import ChampionRisks, Evidence
from thyroflow.tasks.scoring.feature_table import Measured, labelled
from thyroflow.tasks.scoring.score import Status
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.tables.schema import TableSchema


@dataclass(frozen=True)
class Trial:
    """A cohort on which a version is judged."""

    cases: Sequence[Measured]
    records: Sequence[Record]
    """The same cases, from which the champion reads the columns that it needs."""
    layout: TableSchema
    source: str | None = None
    """The table; None for the hold-out."""
    separate_ids: bool = False

    @property
    def digest(self) -> str:
        """The same cases with the same outcomes are one cohort, wherever their files lie."""
        cases = [case.case for case in self.cases]
        return fingerprint(sorted((c.case_id, c.patient_id, c.outcome) for c in cases))


@dataclass(frozen=True)
class Findings:
    evidence: Evidence
    left_out: int
    """Cases of patients whom either version was trained on."""
    rejected: Sequence[str]
    """The place and the reason of each."""


def weigh(
    session: Session,
    scorer: Scorer,
    trained: Collection[Mark],
    champion: int | None,
    trial: Trial,
    replay: Callable[[Sequence[Measured], Floats], float],
) -> Findings:
    with session.desk.read() as book:
        marks = {*trained, *(trained_on(book, champion) if champion else ())}
    if trial.separate_ids:
        marks = {mark for mark in marks if mark[0] != "patient"}
    identities = [record.identity for record in trial.records]
    # A held-out patient among the version's own cannot be left out quietly: the split is broken.
    broken = [trial.source is None and each.marks[0] in trained for each in identities]
    seen = seen_in(identities, marks)
    kept = [row for row in range(len(identities)) if broken[row] or not seen[row]]

    scored = scorer.score([trial.cases[row] for row in kept], session.workers.predict)
    status = np.array([score.status.value for score in scored.scores], dtype=str)
    usable = status != Status.REJECTED
    rows = [row for row, good in zip(kept, usable, strict=True) if good]
    cases, risk = [trial.cases[row] for row in rows], scored.risks.risk[usable]
    patients = link([identities[row] for row in rows])
    evidence = Evidence(
        cases=labelled(cases, patients, trial.layout, scorer.manifest.features),
        risk=risk,
        served=status[usable] == Status.SCORED,
        compared={name: values[usable] for name, values in scored.risks.compared.items()},
        rejected=int((~usable).sum()),
        overlapping=_overlap([identities[row] for row in rows], marks),
        replay_error=replay(cases, risk),
        champion=None,
    )
    if champion:
        rival = _rival(session, champion, [trial.records[row] for row in rows])
        evidence = replace(evidence, champion=rival)
    rejected = [
        f"{trial.cases[row].case.place}, {score.reason}"
        for row, score in zip(kept, scored.scores, strict=True)
        if score.status is Status.REJECTED
    ]
    return Findings(evidence, len(identities) - len(kept), rejected)


def _overlap(evaluated: Sequence[Identity], trained: set[Mark]) -> int:
    return len({each.patient_id for each in evaluated if not trained.isdisjoint(each.marks)})


def _rival(session: Session, champion: int, records: Sequence[Record]) -> ChampionRisks:
    try:
        scorer = session.load(champion)
    except DamagedError:
        return ChampionRisks(champion, np.full(len(records), np.nan))
    extraction = Extraction(scorer.extractor, session.workers)
    cases = extraction.measure([extraction.recall(record, scorer.layout) for record in records])
    return ChampionRisks(champion, scorer.score(cases, session.workers.predict).risks.risk)
