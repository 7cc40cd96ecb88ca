"""Scoring a cohort with a version, and with the champion, where neither was trained on it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from thyroflow.flows.context import RunContext
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.predictions import out_of_fold_risks
from thyroflow.flows.steps.twins import sketch_images, training_identities
from thyroflow.registry.identity import IdentityKey, link, linked_to
from thyroflow.registry.linkage import recorded_sketches, unrecorded_patients
from thyroflow.registry.meanings import Meaning
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.tracking import MlflowRun
from thyroflow.registry.versions import trained_on
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Bools, Floats, Labelled
from thyroflow.tasks.core.errors import DamagedError, ReasonCode
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.evidence import ChampionRisks, Evidence
from thyroflow.tasks.evaluation.nodules import nodules_of, one_view_each
from thyroflow.tasks.report.sections import Section
from thyroflow.tasks.scoring.feature_table import labelled
from thyroflow.tasks.scoring.score import Status
from thyroflow.tasks.scoring.scorer import Scored, Scorer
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
    meaning: Meaning | None = None
    """Of a stored version. A new one has that of the hold-out on which it is being judged."""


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
    cross_validated: Scored | None = None
    """For each case, from a scorer that was fitted without its patient."""
    known_as: str | None = None
    """The digest that it has in the ledger, if it is recalled from there."""
    rescore: Callable[[Sequence[Case]], Scored] | None = None
    """Gives `cross_validated` for the cases with other outlines, if no outliner saw them."""

    @property
    def digest(self) -> str:
        """The same cases with the same outcomes are one cohort, wherever their files lie."""
        return self.known_as or fingerprint(
            sorted((c.case_id, c.patient_id, c.outcome) for c in self.cases)
        )


@dataclass(frozen=True)
class Collected:
    evidence: Evidence
    rejections: Sequence[str]
    """The place and the reason of each rejected case."""
    further_views: int
    notes: Sequence[str]
    rows: Sequence[int]
    """Where the cases of `evidence` are in the cohort."""


@dataclass(frozen=True)
class _Unseen:
    """The cases of a cohort that neither the version nor the champion was trained on."""

    rows: Sequence[int]
    patients: Sequence[int]
    """For every case of the cohort."""
    leaked: Collection[str] = ()
    """Held-out patients among the version's own. The split is then broken, so they are kept."""
    notes: Sequence[str] = ()


def collect_evidence(
    run: RunContext, challenger: Challenger, champion: int | None, cohort: ValidationSet
) -> Collected:
    scorer, unseen = challenger.scorer, _unseen(run, challenger, champion, cohort)
    kept = [cohort.cases[row] for row in unseen.rows]
    records = [cohort.records[row] for row in unseen.rows]
    own = scorer.score(kept, run.workers.predict)
    scored = cohort.cross_validated or own
    served, usable = _with(scored, Status.SCORED), ~_with(scored, Status.REJECTED)
    chosen = one_view_each(nodules_of(kept), served, usable)
    judged: list[int] = np.flatnonzero(chosen & usable).tolist()
    rejected: list[int] = np.flatnonzero(chosen & ~usable).tolist()
    cases, scores = [kept[at] for at in judged], [scored.scores[at] for at in judged]
    patients = [unseen.patients[unseen.rows[at]] for at in judged]

    def coded(code: ReasonCode) -> Bools:
        return np.array([score.reason_code is code for score in scores], dtype=bool)

    rival = None
    if champion:
        rival = _champion(run, challenger, champion, cohort, records, judged, rejected)
    evidence = Evidence(
        cases=labelled(cases, patients, cohort.schema, scorer.manifest.features),
        risk=scored.risks.risk[judged],
        served=served[judged],
        compared={name: values[judged] for name, values in scored.risks.compared.items()},
        patches={m: [each[at] for at in judged] for m, each in scored.risks.patches.items()},
        rejected=len(rejected),
        overlapping=len({case.patient_id for case in cases}.intersection(unseen.leaked)),
        replay_error=challenger.replay(kept, own.risks.risk),
        champion=rival,
        ineligible=coded(ReasonCode.INELIGIBLE),
        unserved=coded(ReasonCode.UNSERVED_STRATUM),
        left_out=len(cohort.cases) - len(kept),
        stored=challenger.meaning is not None,
        external=cohort.source is not None,
        separate_ids=cohort.separate_ids,
        cells=[records[at].cells for at in judged],
        thresholds=[score.thresholds for score in scores],
        cross_validated=cohort.cross_validated is not None,
    )
    rejections = [f"{kept[at].place}, {scored.scores[at].reason}" for at in rejected]
    rows = [unseen.rows[at] for at in judged]
    return Collected(evidence, rejections, int((~chosen).sum()), unseen.notes, rows)


def _unseen(
    run: RunContext, challenger: Challenger, champion: int | None, cohort: ValidationSet
) -> _Unseen:
    with run.read() as tx:
        trained = {*challenger.trained, *(trained_on(tx, champion) if champion else ())}
    scorer, known = challenger.scorer, training_identities(run, trained)
    extraction = Extraction(scorer.extractor, run.workers)
    sketches = sketch_images(run, extraction, scorer.manifest.method, cohort.cases)
    identities = [record.identity for record in cohort.records]
    patients, rows = link(identities, sketches), range(len(identities))
    if cohort.cross_validated:
        return _Unseen(rows, patients)

    def seen(*, separate_ids: bool) -> list[bool]:
        return linked_to(identities, known, sketches, separate_ids=separate_ids)

    leaked = {
        i.patient_id for i in identities if not cohort.source and i.keys[0] in challenger.trained
    }
    linked = seen(separate_ids=cohort.separate_ids)
    kept = [row for row in rows if identities[row].patient_id in leaked or not linked[row]]
    notes = []
    if left_out := len(rows) - len(kept):
        notes.append(
            f"{left_out:,} of {len(rows):,} cases were left out, because an ID, a picture or a "
            "row links them to patients that this version or the champion was trained on."
        )
    if cohort.separate_ids:
        notes.append(
            "--separate-ids was used: a patient ID that is also a training patient's was taken "
            "to be another person's. Pictures and rows were still compared."
        )
    elif cohort.source and 2 * left_out > len(rows) and 2 * sum(seen(separate_ids=True)) < left_out:
        notes.append(
            "Most are linked by their ID alone. If this cohort's site numbers its patients on "
            "its own, add --separate-ids."
        )
    with run.read() as tx:
        if cohort.source and (bare := len(unrecorded_patients(tx, trained))):
            notes.append(
                f"{bare:,} training patients are no longer in the cohort and are known only by ID "
                "and file, so copies of them under other IDs may have been judged."
            )
    return _Unseen(kept, patients, leaked, notes)


def _champion(
    run: RunContext,
    challenger: Challenger,
    champion: int,
    cohort: ValidationSet,
    records: Sequence[CaseRecord],
    judged: list[int],
    rejected: list[int],
) -> ChampionRisks:
    own = challenger.meaning or Meaning(challenger.scorer.manifest.table_schema, cohort.records)
    with run.read() as tx:
        differs = own.differs_from(Meaning.of_version(tx, champion))
    scored = None if differs else score_records(run, champion, records)
    if scored is None:
        return ChampionRisks(champion, np.full(len(judged), np.nan), differs=differs)
    risk, served = scored.risks.risk, _with(scored, Status.SCORED)
    if cohort.cross_validated:
        seen = trained_before(run, cohort, [champion])
        risk = np.where(seen, out_of_fold_risks(run, champion, records), risk)
        served &= ~np.isnan(risk)
    return ChampionRisks(champion, risk[judged], served[judged + rejected])


def trained_before(run: RunContext, cohort: ValidationSet, versions: Collection[int]) -> list[bool]:
    """Whether each case is linked to a patient that any of these versions was trained on."""
    with run.read() as tx:
        trained = {key for version in versions for key in trained_on(tx, version)}
    known = training_identities(run, trained)
    with run.read() as tx:
        sketches = recorded_sketches(tx)
    cases = [record.identity for record in cohort.records]
    return linked_to(cases, known, sketches, separate_ids=cohort.separate_ids)


def score_records(run: RunContext, version: int, records: Sequence[CaseRecord]) -> Scored | None:
    """By a stored version, which reads the columns that it needs. None if it cannot be loaded."""
    try:
        scorer = run.load_scorer(version)
    except DamagedError:
        return None
    extraction = Extraction(scorer.extractor, run.workers)
    cases = extraction.extract([extraction.recall(record, scorer.schema) for record in records])
    return scorer.score(cases, run.workers.predict)


def _with(scored: Scored, status: Status) -> Bools:
    return np.array([score.status is status for score in scored.scores], dtype=bool)
