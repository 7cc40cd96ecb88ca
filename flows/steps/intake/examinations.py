"""The source of examinations: their cases, as an inbox table would give them, and their expiry."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from filelock import FileLock

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.pacs.named import expire_named
from thyroflow.flows.steps.intake.covariates import Covariates, read_covariates
from thyroflow.flows.steps.intake.dicom_inbox import walk_inbox
from thyroflow.flows.steps.intake.fetching import fetch
from thyroflow.flows.steps.intake.sources import Staged, StagedTable
from thyroflow.flows.steps.scoring import LoadedVersion
from thyroflow.infra.storage import Stamp
from thyroflow.registry import examinations
from thyroflow.registry.alerts import AlertKind, AlertRecord, open_alerts, set_alert
from thyroflow.registry.examinations import ExaminationRecord, JoinedCell
from thyroflow.registry.score_history import score_histories
from thyroflow.registry.staging import Staging
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.core.outline import BOX
from thyroflow.tasks.core.text import listed
from thyroflow.tasks.dicom.examination import ACCESSION_NUMBER, IMAGE_UID, STUDY_UID, LeftOut
from thyroflow.tasks.dicom.needs import ImageNeeds
from thyroflow.tasks.dicom.selection import Candidate, demographics, select
from thyroflow.tasks.tables.cases import case_from_cells


@dataclass(frozen=True)
class Intake:
    staged: Staged = field(default_factory=Staged)
    left_out: Counter[LeftOut] = field(default_factory=Counter)
    without_covariates: int = 0
    outage: str | None = None


def take_examinations(run: RunContext, version: LoadedVersion) -> Intake:
    needs = ImageNeeds.of(version.scorer.extractor)
    _close_outdated_alerts(run)
    if not (needs and run.study.takes_examinations):
        return Intake()
    files = list(walk_inbox(run.study.schedule))
    covariates = read_covariates(run, version, files)
    fetched = fetch(run, needs, files, covariates.listed)
    tables, waiting = _join(run, version, needs, covariates)
    staged = Staged(
        tables,
        frozenset(covariates.tables),
        covariates.broken,
        covariates.waiting + fetched.arriving,
    )
    return Intake(staged, fetched.left_out, waiting, fetched.outage)


def _close_outdated_alerts(run: RunContext) -> None:
    """Those of a step that the study has since dropped, which would otherwise stay open."""
    fetches, sends = run.study.takes_examinations, bool(run.study.pacs and run.study.pacs.send)

    def is_outdated(alert: AlertRecord) -> bool:
        if alert.kind is AlertKind.PACS_DOWN:
            return not (sends if alert.key == "sending" else fetches)
        applies = {AlertKind.REPORTS_HELD: sends, AlertKind.EXAMINATIONS_HELD: fetches}
        return not applies.get(alert.kind, True)

    with run.read() as tx:
        outdated = list(filter(is_outdated, open_alerts(tx)))
    for alert in outdated:
        with run.write() as tx:
            set_alert(tx, alert.kind, alert.key, None)


@stage("join")
def _join(
    run: RunContext, version: LoadedVersion, needs: ImageNeeds, covariates: Covariates
) -> tuple[list[StagedTable], int]:
    """A table for each examination that has cases, and how many cases wait for covariates."""
    rows = _Rows(version, Staging.of(run.home, run.study), run.study.schedule.staging_days)
    with run.read() as tx:
        records = [each for each in examinations.open_examinations(tx) if not each.disputed]
        shared = examinations.shared_accessions(tx, {each.accession_number for each in records})
    tables, changed, waiting = [], [], set[str]()
    for record in records:
        cases, joined = [], {}
        record.shares_accession |= bool(record.accession_number in shared - {""})
        for candidate in select(record.parts, needs, run.study.schedule.series).candidates:
            before = record.joined.get(candidate.key, {})
            joined[candidate.key], doubts = covariates.join(record.examination, candidate, before)
            if not rows.has_files(record, candidate):
                continue
            case, waits = rows.case(record, candidate, joined[candidate.key], doubts)
            if waits and not is_due(run, record):
                waiting.add(case.case_id)
            else:
                cases.append((case, waits))
        if joined != record.joined:
            changed.append((record.examination, joined))
        tables.append((record, cases))
    with run.write() as tx:
        for examination, joined in changed:
            if stored := examinations.find_examination(tx, examination):
                stored.joined = joined
        lacking = {case.case_id for _, cases in tables for case, waits in cases if waits}
        # A new champion's further covariates do not take away a risk that was given.
        scored = {
            c for c, history in score_histories(tx, waiting | lacking).items() if history.owner
        }
    ready = [
        (record, [case for case, _ in cases if case.case_id not in scored])
        for record, cases in tables
    ]
    return [_table(record, cases) for record, cases in ready if cases], len(waiting - scored)


@dataclass(frozen=True)
class _Rows:
    version: LoadedVersion
    staging: Staging
    staging_days: float

    def has_files(self, record: ExaminationRecord, candidate: Candidate) -> bool:
        """After a restore it has none until they are fetched again."""
        places = (self.staging.path(record.examination, p.item) for p in candidate.parts.values())
        return all(place.exists() for place in places)

    def case(
        self,
        record: ExaminationRecord,
        candidate: Candidate,
        joined: Mapping[str, JoinedCell],
        doubts: Mapping[str, str],
    ) -> tuple[Case, bool]:
        """With whether all that is wrong with it is that covariates have not come."""
        examination, schema = record.examination, self.version.schema
        trained = self.version.scorer.manifest.table_schema
        labels = {name: trained.spellings.get(name) for name in trained.needed}
        stated = demographics(examination, trained.needed, labels)
        unsure = {n for n, cell in joined.items() if record.shares_accession and not cell.certain}
        given = {name: cell.text for name, cell in joined.items() if name not in unsure} | stated
        missing = [name for name in schema.needed if name not in given]
        contradictions = [doubts[name] for name in missing if name in doubts]
        files = {c: str(self.staging.path(examination, p.item)) for c, p in candidate.parts.items()}
        cells = {
            "case_id": examination.case_id(candidate.key),
            "patient_id": examination.patient_id,
            **dict.fromkeys(missing, ""),
            # For a reviewer to fill in, if the version has no outliner.
            **dict.fromkeys(BOX if candidate.cells else (), ""),
            **given,
            **candidate.cells,
            # With its files, a case that was scored before this problem would seem unchanged.
            **(dict.fromkeys(files, "") if candidate.problem else files),
        }
        place = place_of(record, candidate)
        case = case_from_cells(cells, place, schema, self.version.scorer.extractor, None)
        names = {ACCESSION_NUMBER: examination.accession_number, STUDY_UID: examination.study_uid}
        case = replace(case, cells={**case.cells, **names, IMAGE_UID: candidate.key})
        if candidate.problem:
            problem = candidate.problem
        elif contradictions:
            problem = f"{contradictions[0]} Keep one row, or name the pictures in instance_number."
        elif unsure.intersection(missing):
            problem = (
                "Another patient has the same accession number. Add a patient_id column to the "
                f"table with its {listed(missing)}."
            )
        elif missing:
            problem = (
                f"No table in the inbox gave its {listed(missing)} within {self.staging_days:g} "
                "days, so its images were removed."
            )
            return case.rejected(problem, ReasonCode.INVALID_ROW), True
        else:
            return case, False
        return case.rejected(problem, ReasonCode.INVALID_ROW), False


def place_of(record: ExaminationRecord, candidate: Candidate) -> str:
    place = f"examination {record.accession_number or record.study_uid}"
    if (part := candidate.own) and part.item.number:
        return f"{place}, {'mask' if part.item.is_mask else 'picture'} {part.item.number}"
    return place


def _table(record: ExaminationRecord, cases: Sequence[Case]) -> StagedTable:
    tag = fingerprint([(dict(case.cells), case.problem) for case in cases])[:16]
    source = f"examination {fingerprint(record.study_uid, record.patient_id)[:12]}"
    return StagedTable(source, Stamp(0, time.time(), time.time(), tag), cases)


def is_due(run: RunContext, record: ExaminationRecord) -> bool:
    """By the run's start, so that what it removes is what it has given a last row."""
    return run.started - record.changed >= timedelta(run.study.schedule.staging_days)


def expire_copies(run: RunContext, intake: Intake) -> None:
    """Also once the study takes no examinations any more."""
    staging = Staging.of(run.home, run.study)
    if run.study.takes_examinations or staging.root.exists():
        _expire(run, intake, staging)


@stage("remove old copies")
def _expire(run: RunContext, intake: Intake, staging: Staging) -> None:
    with FileLock(run.home.folder("locks") / f"{run.name}.staging"), run.write() as tx:
        for record in examinations.open_examinations(tx):
            # One that an outage has kept from being fetched is still to come.
            if is_due(run, record) and (record.parts or not intake.outage):
                staging.remove(staging.folder(record.examination))
                record.expired, record.joined = True, {}
    expire_named(staging, run.study.schedule.staging_days)
