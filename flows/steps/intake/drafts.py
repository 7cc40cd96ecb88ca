"""Drafting each new score's report, while its images are there to trace the outline on."""

from collections.abc import Collection
from functools import cache, partial

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.steps.scoring import LoadedVersion, Scored, load_version
from thyroflow.infra.errors import ServiceError
from thyroflow.registry import examinations, pacs_reports
from thyroflow.registry.alerts import AlertKind, set_alert
from thyroflow.registry.files import fetch_files, require_unchanged
from thyroflow.registry.pacs_reports import PacsReport
from thyroflow.registry.scores import ScoreRecord
from thyroflow.registry.worklist import find_score
from thyroflow.tasks.core.case import CaseFiles
from thyroflow.tasks.core.case_errors import Fault, case_errors
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.core.outline import Outline
from thyroflow.tasks.dicom.examination import STUDY_UID
from thyroflow.tasks.dicom.findings import Finding, Tracing
from thyroflow.tasks.dicom.needs import ImageNeeds
from thyroflow.tasks.dicom.selection import select


def draft_reports(run: RunContext, champion: LoadedVersion, scored: Scored) -> None:
    needs = ImageNeeds.of(champion.scorer.extractor)
    if needs and run.study.pacs and run.study.pacs.send:
        _draft_reports(run, champion, needs, {case.case_id for case, _ in scored})


@stage("draft reports")
def _draft_reports(
    run: RunContext, champion: LoadedVersion, needs: ImageNeeds, scored: Collection[str]
) -> None:
    """Trace the outlines of the new scores."""
    withdrawn = run.promotions().withdrawn
    with run.read() as tx:
        pixels = {
            record.examination.case_id(each.key): each.own.screened.pixels if each.own else ""
            for record in examinations.open_examinations(tx)
            for each in select(record.parts, needs, run.study.schedule.series).candidates
        }
        earlier = pacs_reports.reports_of(tx, {*pixels, *scored})
        rows = pacs_reports.undrafted_scores(tx, {*pixels, *earlier})
        rows = [
            row for row in rows if row.version not in withdrawn and STUDY_UID in row.record.cells
        ]
        # Equal keys mean the same files, measured alike, so these need no images.
        known = {
            row.id: report
            for row in rows
            for report in earlier.get(row.case_id, ())
            if (then := find_score(tx, report.score)) and then.cache_key == row.cache_key
        }
    version_of = cache(partial(load_version, run))
    work = {}
    for row in (row for row in rows if row.id not in known):
        version = champion if row.version == champion.number else version_of(row.version)
        (case,) = version.extraction.identify([version.recall(row.record, row.origin)])
        if case.located and case.digests == row.record.digests:
            work[row] = version.scorer.extractor, case.located, row.outline
    results = run.urgent_workers.map("Tracing", _trace, None, list(work.values()))
    traced = {
        row.id: each for row, each in zip(work, results, strict=True) if isinstance(each, tuple)
    }
    for fault in (each for each in results if isinstance(each, Fault)):
        log(fault.trace)
    with run.write() as tx:
        for row in rows:
            if report := known.get(row.id):
                pacs_reports.add_draft(
                    tx, _draft(row, needs, report.finding.tracings, report.pixels)
                )
            elif row.id in traced:
                digest = pixels.get(row.case_id) or fingerprint(row.record.images)
                pacs_reports.add_draft(tx, _draft(row, needs, traced[row.id], digest))
        failed = (
            f"The outlines of {len(work) - len(traced):,} cases could not be traced for their "
            "reports. Each run tries again, and its log in Prefect has the cause."
        )
        set_alert(
            tx, AlertKind.REPORTS_HELD, "tracing", failed if len(traced) < len(work) else None
        )


def _draft(
    row: ScoreRecord, needs: ImageNeeds, tracings: tuple[Tracing, ...], pixels: str
) -> PacsReport:
    return PacsReport(
        score=row.id,
        case_id=row.case_id,
        patient_id=row.patient_id,
        study_uid=row.record.cells[STUDY_UID],
        pixels=pixels,
        finding=Finding(
            needs.modality, row.version, tracings, row.risk, row.risk_of, row.thresholds
        ),
    )


def _trace(
    _: None, work: tuple[Extractor, CaseFiles, Outline | None]
) -> tuple[Tracing, ...] | Fault | None:
    from thyroflow.tasks.dicom.tracing import trace

    extractor, files, outline = work
    try:
        with case_errors(ServiceError):
            tracings = trace(extractor, fetch_files(files), outline)
            require_unchanged(files)
    except CaseError:
        return None
    except Fault as fault:
        return Fault(fault.trace)
    return tracings
