"""Fetching the examinations that are new or have changed, from the PACS and from the inbox.

The ledger has every examination from the moment it is listed, and each is followed by its UID
until its copies expire. So a kill, an outage or an empty answer only delays it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from time import sleep

from filelock import FileLock

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.pacs.archive import Archive, Listing
from thyroflow.flows.steps.intake.dicom_inbox import Dropped, scan_dicom
from thyroflow.flows.steps.intake.sending import public_words
from thyroflow.flows.steps.intake.staging import Offer, Stager
from thyroflow.infra.errors import SettingsError
from thyroflow.infra.pacs import connect
from thyroflow.infra.pacs.protocol import PacsError
from thyroflow.registry import examinations
from thyroflow.registry.alerts import AlertKind, set_alert, set_alerts
from thyroflow.registry.examinations import ExaminationRecord
from thyroflow.registry.orm import now
from thyroflow.registry.staging import Staging
from thyroflow.registry.study_events import forgotten
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.dicom.examination import Examination, LeftOut
from thyroflow.tasks.dicom.needs import ImageNeeds
from thyroflow.tasks.study.pacs_spec import PacsSpec

_LISTS_THEM = "thyroflow examinations lists them."


@dataclass
class Fetched:
    left_out: Counter[LeftOut] = field(default_factory=Counter)
    """The new files that are no case, by reason."""
    arriving: int = 0
    """Examinations that are left to the next run."""
    outage: str | None = None
    doubts: dict[str, str] = field(default_factory=dict)
    """For alerts."""


@stage("fetch")
def fetch(
    run: RunContext, needs: ImageNeeds, files: Collection[Path], listed: Collection[Path]
) -> Fetched:
    """Stage what is new. `files` are the inbox's, of which tables have `listed` some."""
    stager, fetched = Stager(run, needs, Staging.of(run.home, run.study)), Fetched()
    with FileLock(run.home.folder("locks") / f"{run.name}.staging"):
        if spec := run.study.pacs:
            try:
                with connect(run.home) as pacs:
                    _PacsSource(run, spec, Archive(pacs), stager, fetched).fetch()
            except (PacsError, SettingsError) as error:
                fetched.outage = f"Examinations wait in the PACS. {public_words(run, error)}"
        if run.study.schedule.dicom:
            inbox = scan_dicom(run, files, listed)
            fetched.left_out += inbox.left_out
            _stage_dropped(run, inbox.examinations, stager, fetched)
    fetched.left_out += stager.left_out
    _alert(run, fetched, stager.refusal)
    counts = "; ".join(f"{count:,} {reason.words}" for reason, count in fetched.left_out.items())
    log(f"Files left out: {counts or 'none'}. {fetched.arriving:,} examinations are arriving.")
    return fetched


@dataclass(frozen=True)
class _PacsSource:
    run: RunContext
    spec: PacsSpec
    archive: Archive
    stager: Stager
    fetched: Fetched

    @property
    def search(self) -> str:
        return fingerprint(self.spec.description, str(self.spec.since), str(self.spec.until))[:16]

    def fetch(self) -> None:
        uids, changed, listed = self._followed(), [], 0
        for uid in uids:
            holders = self.archive.examinations("StudyInstanceUID", uid)
            listed += bool(holders)
            if holders and (record := self._filed(holders)):
                listing = self._listing(record)
                if self._has_news(record, listing):
                    changed.append((record, listing))
        if uids and not listed:
            self.fetched.doubts["empty"] = (
                f"The PACS lists none of the {len(uids):,} examinations that it had. Check it, "
                "and thyroflow's rights there."
            )
        # A PACS does not say when an image came, so only a second look shows what is still.
        if changed:
            sleep(self.run.study.schedule.settle_seconds)
        for record, listing in changed:
            if self._listing(record) == listing:
                self.stager.stage(record, self._offer(record, listing))
            else:
                self.fetched.arriving += 1

    def _followed(self) -> list[str]:
        modality = self.stager.needs.modality
        every = (each for day in self._days() for each in self.archive.described(day, modality))
        found = [examination for examination, words in every if self.spec.selects(words)]
        with self.run.write() as tx:
            gone = forgotten(tx)
            found = [each for each in found if each.patient_id not in gone]
            for each in (each for each in found if each.patient_id and each.study_uid):
                examinations.enter(tx, each, self.search)
            followed = [
                each.study_uid for each in examinations.open_examinations(tx) if each.search
            ]
        if nameless := sum(not each.patient_id for each in found):
            self.fetched.doubts["no_ids"] = (
                f"{nameless:,} examinations in the PACS have no patient ID, and wait for one."
            )
        return list(dict.fromkeys([*followed, *(e.study_uid for e in found if e.patient_id)]))

    def _days(self) -> Iterator[date]:
        """Counted back from the newest examination, so that empty answers skip no day."""
        zone = zone_of(self.run.study)
        today = now().astimezone(zone).date()
        first = self.spec.since or self.run.promotions().decisions[0].at.astimezone(zone).date()
        with self.run.read() as tx:
            if newest := examinations.newest_day(tx, self.search, today):
                first = max(first, newest - timedelta(self.spec.late_days))
        # The scanners' clocks may be a day ahead of ours.
        last = min(self.spec.until or date.max, today + timedelta(1))
        return (first + timedelta(days) for days in range((last - first).days + 1))

    def _filed(self, holders: Sequence[Examination]) -> ExaminationRecord | None:
        """The examination's record under the patient whom the PACS has for it now."""
        holder = holders[0]
        numbered = self.archive.examinations("AccessionNumber", holder.accession_number)
        with self.run.write() as tx:
            records = examinations.filed_under(tx, [holder.study_uid])[holder.study_uid]
            if len(holders) > 1 or not holder.patient_id:
                for record in records:
                    record.disputed = True
                return None
            for record in (each for each in records if each.patient_id != holder.patient_id):
                self.stager.refile(tx, record)
            if holder.patient_id in forgotten(tx):
                return None
            search = next((each.search for each in records if each.search), self.search)
            record = examinations.enter(tx, holder, search)
            record.disputed = False
            record.shares_accession = any(each.patient_id != holder.patient_id for each in numbered)
            return record

    def _listing(self, record: ExaminationRecord) -> Listing:
        listing = self.archive.listing(record.examination, self.stager.needs)
        if not listing.complete:
            self.fetched.doubts["cut_short"] = (
                "The PACS lists only some of an examination's images. Raise its limit on answers."
            )
        return listing

    def _has_news(self, record: ExaminationRecord, listing: Listing) -> bool:
        return bool(
            self.stager.wanted(record, listing.items, True) or self._removed(record, listing)
        )

    def _removed(self, record: ExaminationRecord, listing: Listing) -> list[str]:
        """An empty list proves nothing, and an item that a list lacks is asked for by its UID."""
        listed = {item.uid for item in listing.items}
        missing = [p.item for p in record.parts if p.from_pacs and p.item.uid not in listed]
        return [
            item.uid
            for item in (missing if listed else ())
            if not self.archive.has(record.study_uid, item.series_uid, item.uid)
        ]

    def _offer(self, record: ExaminationRecord, listing: Listing) -> Offer:
        files = partial(self.archive.files, record.examination)
        return Offer(record.examination, listing.items, files, True, self._removed(record, listing))


def _stage_dropped(
    run: RunContext, dropped: Sequence[Dropped], stager: Stager, fetched: Fetched
) -> None:
    by_uid = defaultdict[str, list[Dropped]](list)
    for each in dropped:
        by_uid[each.examination.study_uid].append(each)
    for uid, groups in by_uid.items():
        if not all(group.settled for group in groups):
            fetched.arriving += 1
            continue
        with run.write() as tx:
            records, gone = examinations.filed_under(tx, [uid])[uid], forgotten(tx)
            # The PACS knows better than a file, which may date from before a correction.
            owners = {record.patient_id for record in records if record.search}
            own = [g for g in groups if g.examination.patient_id in owners or not owners]
            patients = {group.examination.patient_id for group in own}
            for record in records:
                if not owners and record.patient_id not in patients:
                    stager.refile(tx, record)
            own = [group for group in own if group.examination.patient_id not in gone]
            records = [examinations.enter(tx, group.examination) for group in own]
            for record in records if not owners else ():
                record.disputed = len(patients) > 1
        taken = [(r, group) for r, group in zip(records, own, strict=True) if not r.disputed]
        disputed = sum(group.new for group in groups) - sum(group.new for _, group in taken)
        fetched.left_out += Counter({LeftOut.DISPUTED: disputed})
        for record, group in taken:
            items = sorted(group.files, key=lambda item: item.order)
            if stager.wanted(record, items, False):
                stager.stage(record, Offer(record.examination, items, group.files_of, False))


def _alert(run: RunContext, fetched: Fetched, refusal: str | None) -> None:
    with run.write() as tx:
        records, messages = examinations.open_examinations(tx), dict(fetched.doubts)
        set_alert(tx, AlertKind.PACS_DOWN, "fetching", fetched.outage)
        if disputed := {record.study_uid for record in records if record.disputed}:
            messages["disputed"] = (
                f"{len(disputed):,} examinations are filed under two patients, and get no further "
                f"score or report until that is corrected. {_LISTS_THEM}"
            )
        reasons = [part.screened.left_out for record in records for part in record.parts]
        if failed := sum(reason.is_passing for reason in reasons if reason):
            messages["failed"] = " ".join(
                [
                    f"{failed:,} images or series could not be fetched, and are tried by each run.",
                    *filter(None, [refusal]),
                    _LISTS_THEM,
                ]
            )
        set_alerts(tx, AlertKind.EXAMINATIONS_HELD, messages)
