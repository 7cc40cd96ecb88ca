"""The sink that stores reports in the PACS: each once, and only in its own patient's examination.

| a case has                                          | then                                |
| --------------------------------------------------- | ----------------------------------- |
| a draft that says what its sent report says         | nothing                             |
| another draft, confirmed if need be                 | it is sent, and supersedes the rest |
| a report whose score is voided, replaced, withdrawn | a withdrawal supersedes it          |
| a report that may not have arrived                  | the PACS is asked, then sent it     |

A report's UID is in the ledger before it leaves, and follows from what it says.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum

from filelock import FileLock, Timeout

from thyroflow.flows.context import StudyContext
from thyroflow.flows.failures import LOG, log_error
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.pacs.archive import Archive
from thyroflow.flows.steps.intake.outbox import hold
from thyroflow.infra.errors import SettingsError
from thyroflow.infra.pacs import connect
from thyroflow.infra.pacs.protocol import Answer, PacsError, RefusedError
from thyroflow.infra.release import RELEASE
from thyroflow.registry import pacs_reports
from thyroflow.registry.alerts import AlertKind, set_alert
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import now
from thyroflow.registry.pacs_reports import PacsReport, ReportState
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.reviews import ReviewKind, reviews_of
from thyroflow.registry.score_history import score_histories
from thyroflow.registry.scores import ScoreRecord
from thyroflow.tasks.core.case_errors import Fault, case_errors
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.dicom.findings import HEADER, derived_uid, report_instance
from thyroflow.tasks.study.pacs_spec import PacsSpec

_WAIT_SECONDS = 120


class Held(StrEnum):
    GONE = "gone"
    OTHER_PATIENT = "other_patient"
    SAME_PICTURE = "same_picture"
    REFUSED = "refused"
    FAULT = "fault"


_WHY = {
    Held.GONE: "the PACS does not list their examination or their images",
    Held.OTHER_PATIENT: "the PACS now has their examination under another patient, or under two. "
    "Correct it there, or void the case",
    Held.SAME_PICTURE: "another patient has a score from the very same picture. Void the wrong one",
    Held.REFUSED: "the PACS refused them. See its log, and let it store Comprehensive SR",
    Held.FAULT: f"thyroflow could not write them. Please report it, with {LOG} from the home",
}


@dataclass
class Sent:
    reports: int = 0
    withdrawals: int = 0
    held: Counter[Held] = field(default_factory=Counter)
    outage: str | None = None

    @property
    def notes(self) -> list[str]:
        counts = {"Reports": self.reports, "Withdrawals": self.withdrawals}
        return [
            *(f"{what} sent to the PACS: {count:,}." for what, count in counts.items() if count),
            *self.doubts.values(),
            *filter(None, [self.outage]),
        ]

    @property
    def doubts(self) -> dict[str, str]:
        return {
            reason.value: f"{count:,} reports are held back, since {_WHY[reason]}. "
            "thyroflow examinations lists them."
            for reason, count in self.held.items()
        }


@dataclass(frozen=True)
class _Due:
    report: PacsReport
    """A withdrawal is not yet in the ledger."""
    standing: Sequence[PacsReport]
    """Those that it supersedes."""
    since: datetime


def send_reports(context: StudyContext) -> Sent:
    spec = context.study.pacs
    return _send_reports(context, spec) if spec and spec.send and not hold(context) else Sent()


@stage("send reports")
def _send_reports(context: StudyContext, spec: PacsSpec) -> Sent:
    """Whatever cannot be sent now is due again at the next call."""
    sent = Sent()
    try:
        with FileLock(context.home.folder("locks") / f"{context.name}.reports", _WAIT_SECONDS):
            with context.read() as tx:
                outdated = pacs_reports.outdated_cases(tx, PromotionHistory.of(tx).withdrawn)
                unsent = pacs_reports.unsent_cases(tx, reviewed=spec.review)
            if outdated or unsent:
                with connect(context.home) as pacs:
                    sender = _Sender(context, Archive(pacs), spec.review, sent)
                    for case_id in [*sorted(outdated), *sorted(unsent - outdated)]:
                        sender.send(case_id)
    except Timeout:
        sent.outage = "Reports wait, since another run is still sending."
    except (PacsError, SettingsError) as error:
        sent.outage = f"Reports wait for the next run. {public_words(context, error)}"
    with context.write() as tx:
        set_alert(tx, AlertKind.PACS_DOWN, "sending", sent.outage)
        for reason in () if sent.outage else Held:
            set_alert(tx, AlertKind.REPORTS_HELD, reason, sent.doubts.get(reason))
    log(" ".join(sent.notes) or "No report is due.")
    return sent


def public_words(context: StudyContext, error: Exception) -> str:
    return str(error).replace(f"{context.home.path}/", "")


@dataclass(frozen=True)
class _Sender:
    context: StudyContext
    archive: Archive
    review: bool
    sent: Sent

    def send(self, case_id: str, *, drafts: bool = True) -> None:
        with self.context.write() as tx:
            due = self._due(tx, case_id, drafts)
            if due is None:
                return
            is_copy = not due.report.withdrawal and pacs_reports.is_anothers_picture(tx, due.report)
        header = Held.SAME_PICTURE if is_copy else self._place_for(due)
        if isinstance(header, Held):
            self._hold(due, header)
            if due.report.state is ReportState.DRAFT and not due.report.withdrawal:
                self.send(case_id, drafts=False)  # What it would have superseded must still go.
            return
        # The PACS was asked outside the ledger's lock, so the case may have changed meanwhile.
        with self.context.write() as tx:
            again = self._due(tx, case_id, drafts)
            if again is None or again.report.finding != due.report.finding:
                return
            report = self._note(tx, again)
        try:
            self._store(report, header)
        except RefusedError:
            self._hold(again, Held.REFUSED)
            return
        except Fault as fault:
            # One odd header must not stop the other reports, or a rollback.
            log_error(self.context.home.path, fault)
            self._hold(again, Held.FAULT)
            return
        with self.context.write() as tx:
            pacs_reports.mark(tx, again.standing, ReportState.SUPERSEDED)
            pacs_reports.mark(tx, [report], ReportState.SENT)
        self.sent.withdrawals += report.withdrawal
        self.sent.reports += not report.withdrawal

    def _due(self, tx: StudyTransaction, case_id: str, drafts: bool) -> _Due | None:
        """Also tidies the case's draft away, if it is outdated or says nothing new."""
        if not (reports := pacs_reports.reports_of(tx, {case_id}).get(case_id)):
            return None
        present = score_histories(tx, {case_id})[case_id].delivered(reports[-1].patient_id)[-1]
        stands = (
            present.risk is not None and present.version not in PromotionHistory.of(tx).withdrawn
        )
        live = [r for r in reports if r.state in (ReportState.SENDING, ReportState.SENT)]
        confirmed = self._confirmed(tx, present)
        for draft in (r for r in reports if r.state is ReportState.DRAFT):
            is_present = stands and draft.score == present.id
            if is_present and live and live[-1].finding == draft.finding:
                live[-1].score = present.id
            elif is_present:
                if confirmed and drafts:
                    return _Due(draft, live, confirmed)
                continue
            pacs_reports.drop(tx, draft)
        if not live:
            return None
        last = live[-1]
        if not last.withdrawal and not (stands and last.score == present.id):
            return _Due(_withdrawal(last, present), live, present.at)
        return _Due(last, live[:-1], last.at) if last.state is ReportState.SENDING else None

    def _confirmed(self, tx: StudyTransaction, row: ScoreRecord) -> datetime | None:
        """Since when the score may be sent."""
        if not self.review:
            return row.at
        for last in reviews_of(tx, {row.case_id}).get((row.case_id, row.patient_id), [])[-1:]:
            if last.kind is ReviewKind.CONFIRMED and last.covers(row):
                return max(last.at, row.at)
        return None

    def _place_for(self, due: _Due) -> Answer | Held:
        """The examination as the PACS has it at this moment. An accession number plays no part."""
        report, archive = due.report, self.archive
        headers = archive.headers("StudyInstanceUID", report.study_uid, HEADER)
        own = [header for header in headers if header["PatientID"] == report.patient_id]
        if not headers:
            return Held.GONE
        if report.withdrawal:
            # An examination that is moved to another patient takes its reports along.
            earlier = (report_instance(str(each.uid)) for each in due.standing)
            moved = len(headers) == 1 and not own
            if moved and any(archive.has(report.study_uid, e.series_uid, e.uid) for e in earlier):
                return headers[0]
            return own[0] if own else Held.OTHER_PATIENT
        if len(own) < len(headers):
            return Held.OTHER_PATIENT
        images = {image.series_uid: image for image in report.finding.images}.values()
        there = all(archive.has(report.study_uid, each.series_uid, each.uid) for each in images)
        return own[0] if there else Held.GONE

    def _note(self, tx: StudyTransaction, due: _Due) -> PacsReport:
        report = due.report
        if report.state is ReportState.DRAFT:
            report.supersedes = [str(each.uid) for each in due.standing]
            said = self.context.name, report.case_id, repr(report.finding), *report.supersedes
            report.uid, report.state, report.at = derived_uid(*said), ReportState.SENDING, now()
            pacs_reports.keep(tx, report)
        return report

    def _store(self, report: PacsReport, header: Answer) -> None:
        from thyroflow.tasks.dicom.structured_report import Document, structured_report

        own = report_instance(str(report.uid))
        # Some archives keep both, when they are sent one UID twice.
        if not self.archive.has(report.study_uid, own.series_uid, own.uid):
            document = Document(
                self.context.name, report.case_id, own.uid, report.supersedes, RELEASE
            )
            with case_errors():
                dataset = structured_report(report.finding, document, header)
            self.archive.pacs.store(dataset)

    def _hold(self, due: _Due, reason: Held) -> None:
        self.sent.held[reason] += 1
        is_new = due.report.withdrawal and due.report.state is ReportState.DRAFT
        with self.context.write() as tx:
            if now() - due.since < timedelta(self.context.study.schedule.staging_days):
                pacs_reports.note_held(tx, due.standing[-1] if is_new else due.report)
                return
            given_up = [due.report, *(due.standing if due.report.withdrawal else ())]
            pacs_reports.mark(tx, given_up, ReportState.ABANDONED)


def _withdrawal(last: PacsReport, present: ScoreRecord) -> PacsReport:
    if present.reason_code is ReasonCode.VOIDED:
        why = "its score was voided"
    elif present.id == last.score:
        why = "the version that gave it was withdrawn"
    else:
        why = "the case was scored again"
    remark = f"Disregard thyroflow's earlier report on this case: {why}."
    return PacsReport(
        score=last.score,
        case_id=last.case_id,
        patient_id=last.patient_id,
        study_uid=last.study_uid,
        pixels=last.pixels,
        finding=replace(last.finding, risk=None, thresholds={}, remark=remark),
        withdrawal=True,
    )
