"""Scoring a cohort with a version, and with the champion, where neither was trained on it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from thyroflow.flows.context import RunContext
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.registry.identity import IdentityKey, link, seen_in
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.tracking import MlflowRun
from thyroflow.registry.versions import trained_on
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Floats, Labelled
from thyroflow.tasks.core.errors import DamagedError
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.evidence import ChampionRisks, Evidence
from thyroflow.tasks.report.sections import Section
from thyroflow.tasks.scoring.feature_table import labelled
from thyroflow.tasks.scoring.score import Status
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.tables.schema import TableSchema


@dataclass(frozen=True)
class Challenger:
    """A version before the gate."""

    number: int
    scorer: Scorer
    learner: str
    mlflow_run: MlflowRun
    trained: Collection[IdentityKey]
    training_cases: int
    sections: Sequence[Section]
    replay: Callable[[Sequence[Case], Floats], float]
    """How far the version that MLflow holds is from these risks."""
    training: Labelled | None = None
    out_of_fold: OutOfFold | None = None
    """With `training`, known only to the run that fitted it."""


@dataclass(frozen=True)
class ValidationSet:
    """A cohort on which a version is judged."""

    cases: Sequence[Case]
    records: Sequence[CaseRecord]
    """The same cases, from which the champion reads the columns that it needs."""
    schema: TableSchema
    counts: dict[str, int]
    """How it was assembled, for the report."""
    source: str | None = None
    """The table; None for the hold-out."""
    separate_ids: bool = False
    notes: Sequence[str] = ()

    @property
    def digest(self) -> str:
        """The same cases with the same outcomes are one cohort, wherever their files lie."""
        return fingerprint(sorted((c.case_id, c.patient_id, c.outcome) for c in self.cases))


def collect_evidence(
    run: RunContext, challenger: Challenger, champion: int | None, cohort: ValidationSet
) -> tuple[Evidence, list[str]]:
    """Also returns the place and the reason of each rejected case."""
    scorer = challenger.scorer
    with run.read() as tx:
        trained = {*challenger.trained, *(trained_on(tx, champion) if champion else ())}
    if cohort.separate_ids:
        trained = {key for key in trained if key[0] != "patient"}
    identities = [record.identity for record in cohort.records]
    # A held-out patient among the version's own cannot be left out quietly: the split is broken.
    leaked = [cohort.source is None and each.keys[0] in challenger.trained for each in identities]
    seen = seen_in(identities, trained)
    kept = [row for row in range(len(identities)) if leaked[row] or not seen[row]]

    scored = scorer.score([cohort.cases[row] for row in kept], run.workers.predict)
    status = np.array([score.status.value for score in scored.scores], dtype=str)
    usable = status != Status.REJECTED
    rows = [row for row, good in zip(kept, usable, strict=True) if good]
    cases, risk = [cohort.cases[row] for row in rows], scored.risks.risk[usable]
    judged, records = [identities[row] for row in rows], [cohort.records[row] for row in rows]
    evidence = Evidence(
        cases=labelled(cases, link(judged), cohort.schema, scorer.manifest.features),
        risk=risk,
        served=status[usable] == Status.SCORED,
        compared={name: values[usable] for name, values in scored.risks.compared.items()},
        rejected=int((~usable).sum()),
        overlapping=len({each.patient_id for each in judged if not trained.isdisjoint(each.keys)}),
        replay_error=challenger.replay(cases, risk),
        champion=ChampionRisks(champion, _risks(run, champion, records)) if champion else None,
    )
    return evidence, [
        f"{cohort.cases[row].place}, {score.reason}"
        for row, score in zip(kept, scored.scores, strict=True)
        if score.status is Status.REJECTED
    ]


def _risks(run: RunContext, version: int, records: Sequence[CaseRecord]) -> Floats:
    try:
        scorer = run.load_scorer(version)
    except DamagedError:
        return np.full(len(records), np.nan)
    extraction = Extraction(scorer.extractor, run.workers)
    cases = extraction.extract([extraction.recall(record, scorer.schema) for record in records])
    return scorer.score(cases, run.workers.predict).risks.risk
