"""The flow `compare`: two versions on the patients that neither was trained on."""

from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from prefect import flow

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import Private, stage
from thyroflow.flows.results.evidence import Compared, Performance
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.evidence import ValidationSet, score_records, trained_before
from thyroflow.flows.steps.other_cohort import read_validation_set
from thyroflow.flows.steps.promotion import relocated
from thyroflow.registry.identity import link
from thyroflow.registry.linkage import recorded_sketches
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.versions import all_verdicts, judged_cases
from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.evaluation.auc import auc_difference, auc_interval, patients_by_outcome
from thyroflow.tasks.evaluation.calibration import calibration
from thyroflow.tasks.evaluation.calls import judge_calls
from thyroflow.tasks.evaluation.clusters import mean_interval
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.evaluation.nodules import nodule_key
from thyroflow.tasks.report.validation_run import HOLDOUT
from thyroflow.tasks.scoring.score import Score
from thyroflow.tasks.tables.table import Source


@dataclass(frozen=True)
class _Unseen:
    records: list[CaseRecord]
    cohorts: tuple[str, ...]
    left_out: int


@flow(name="compare", flow_run_name="compare {study}", validate_parameters=False)
def compare(
    study: str, first: int, second: int, table: Private[Source | None], separate_ids: bool
) -> Compared:
    """Compare two versions, and record nothing."""
    with open_run(study) as run:
        versions = first, second
        # Unlike the gate, this has no use for a version that cannot be loaded.
        scorer, _ = map(run.load_scorer, versions)
        if table.value is None:
            cohorts = _judged_on(run, versions)
        else:
            cohorts = [read_validation_set(run, scorer, table.value, separate_ids)]
        return _compare(run, versions, _unseen(run, versions, cohorts))


def _judged_on(run: RunContext, versions: tuple[int, int]) -> list[ValidationSet]:
    with run.read() as tx:
        latest = {v.cohort: v for v in all_verdicts(tx) if v.version in versions}.values()
        cohorts = [(verdict, judged_cases(tx, verdict)) for verdict in latest]
    schema = run.version(versions[0]).schema
    return [
        ValidationSet((), relocated(run, records), schema, {}, v.source, v.separate_ids)
        for v, records in cohorts
    ]


@stage("gather")
def _unseen(run: RunContext, versions: tuple[int, int], cohorts: list[ValidationSet]) -> _Unseen:
    """Each case once, with its latest outcome, though a hold-out is judged again as it grows."""
    found: dict[tuple[str, ...], tuple[CaseRecord, bool, str]] = {}
    for cohort in cohorts:
        name = HOLDOUT if cohort.source is None else PurePath(cohort.source).name
        for record, seen in zip(cohort.records, trained_before(run, cohort, versions), strict=True):
            # Two sites may each have a case of this name.
            row = fingerprint(record.identity.row, record.images) if cohort.separate_ids else ""
            found[record.cells["patient_id"], record.cells["case_id"], row] = record, seen, name
    unseen = [(record, name) for record, seen, name in found.values() if not seen]
    names = tuple(dict.fromkeys(name for _, name in unseen))
    return _Unseen([record for record, _ in unseen], names, len(found) - len(unseen))


@stage("compare")
def _compare(run: RunContext, versions: tuple[int, int], unseen: _Unseen) -> Compared:
    """On the nodules that both versions serve."""
    served = [_served(run, version, unseen.records) for version in versions]
    both = {nodule_key(r.cells): r for r in unseen.records}
    both = {key: record for key, record in both.items() if all(key in own for own in served)}
    outcome = np.array([record.outcome for record in both.values()], dtype=bool)
    with run.read() as tx:
        patients = np.array(link([r.identity for r in both.values()], recorded_sketches(tx)), int)
    if min(patients_by_outcome(outcome, patients)) < 2:
        raise InputError(
            f"Of {len(unseen.records):,} cases that neither version saw, both serve {len(both):,}: "
            "too few to compare them. Give --cases a table of other patients, with the columns of "
            "both."
        )
    risks = [np.array([own[key].risk for key in both]) for own in served]
    calls = [np.array([own[key].call for key in both]) for own in served]
    first, second = (
        _performance(version, len(own), outcome, risk, call, patients)
        for version, own, risk, call in zip(versions, served, risks, calls, strict=True)
    )
    change = auc_difference(outcome, risks[1], risks[0], patients)
    errors = (risks[1] - outcome) ** 2 - (risks[0] - outcome) ** 2
    return Compared(
        study=run.name,
        cohorts=unseen.cohorts,
        cases=len(both),
        patients=len(set(patients)),
        left_out=unseen.left_out,
        first=first,
        second=second,
        auc_difference=Estimate(change.value, change.low, change.high),
        p=change.p,
        brier_difference=mean_interval(errors, patients),
        changed_calls=int((calls[0] != calls[1]).sum()),
    )


def _served(run: RunContext, version: int, records: list[CaseRecord]) -> dict[object, Score]:
    scored = score_records(run, version, records)
    pairs = zip(records, scored.scores, strict=True) if scored else ()
    return {nodule_key(record.cells): score for record, score in pairs if score.risk is not None}


def _performance(
    version: int, served: int, outcome: Bools, risk: Floats, call: Bools, patients: Ints
) -> Performance:
    fit, calls = calibration(outcome, risk, patients), judge_calls(outcome, call, patients)
    return Performance(
        version=version,
        served=served,
        auc=auc_interval(outcome, risk, patients),
        brier=fit.brier,
        observed_expected=fit.observed_expected,
        sensitivity=calls.sensitivity,
        specificity=calls.specificity,
    )
