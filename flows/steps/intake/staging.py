"""Bringing one examination's copies, and its record, up to date with what a source offers."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import log
from thyroflow.flows.pacs.copying import Arrival, copy_item
from thyroflow.infra.pacs.protocol import RefusedError
from thyroflow.registry import examinations
from thyroflow.registry.examinations import ExaminationRecord
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import now
from thyroflow.registry.score_history import score_histories
from thyroflow.registry.staging import Staging
from thyroflow.registry.voiding import void_case
from thyroflow.tasks.core.case_errors import Fault
from thyroflow.tasks.dicom.examination import Examination, Item, LeftOut, Screened
from thyroflow.tasks.dicom.needs import ImageNeeds
from thyroflow.tasks.dicom.selection import Part, Selection, select

_REFILED = "Its examination is now filed under another patient."
_REMOVED = "Its image or mask is no longer in the examination."


@dataclass(frozen=True)
class Offer:
    examination: Examination
    items: Sequence[Item]
    files: Callable[[Item, Path], Sequence[Path]]
    """Gets an item's files, into the given new folder if they have to be downloaded."""
    from_pacs: bool
    removed: Collection[str] = ()
    """The UIDs of items that the source had, and has deleted."""


@dataclass
class Stager:
    run: RunContext
    needs: ImageNeeds
    staging: Staging
    left_out: Counter[LeftOut] = field(default_factory=Counter)
    """Of the files that are new in this run."""
    refusal: str | None = None

    def select(self, parts: Iterable[Part]) -> Selection:
        return select(list(parts), self.needs, self.run.study.schedule.series)

    def wanted(
        self, record: ExaminationRecord, items: Sequence[Item], from_pacs: bool
    ) -> list[Item]:
        """What is new or changed, has failed, or has lost its copy before its time."""
        parts = {part.item.uid: part for part in record.parts}
        drawn_on = {uid for part in record.parts for uid in part.screened.refers_to}

        def is_new(item: Item) -> bool:
            part = parts.get(item.uid)
            if part is None or (part.screened.left_out is LeftOut.NO_MASK and item.uid in drawn_on):
                return True
            return part.from_pacs == from_pacs and part.item != item

        def is_due(item: Item) -> bool:
            if reason := parts[item.uid].screened.left_out:
                return reason.is_passing
            return not self.staging.path(record.examination, item).exists()

        if record.expired and not any(map(is_new, items)):
            return []
        return [item for item in items if is_new(item) or is_due(item)]

    def stage(self, record: ExaminationRecord, offer: Offer) -> None:
        """Masks come first, since a series is only worth fetching once one refers to it."""
        before = record.parts
        record.parts = [part for part in before if part.item.uid not in offer.removed]
        for series in (False, True):
            wanted = self.wanted(record, offer.items, offer.from_pacs)
            record.expired &= not wanted
            self._take(record, offer, [item for item in wanted if item.is_series == series])
        with self.run.write() as tx:
            stored = examinations.find_examination(tx, offer.examination)
            if stored and stored.parts != record.parts:
                was, now_is = self.select(before), self.select(record.parts)
                lost = {c.key for c in was.candidates} - {c.key for c in now_is.candidates}
                self._void(tx, map(offer.examination.case_id, lost), _REMOVED)
                stored.parts, stored.expired, stored.changed = record.parts, record.expired, now()
                self.left_out += now_is.left_out - was.left_out
        if stored is None:  # The patient was forgotten meanwhile.
            self.staging.remove(self.staging.folder(offer.examination))
        for part in before:
            if part.kept and not any(p.kept and p.item.uid == part.item.uid for p in record.parts):
                self.staging.remove(self.staging.path(offer.examination, part.item))

    def refile(self, tx: StudyTransaction, record: ExaminationRecord) -> None:
        """Its scores were given under the wrong patient, or under an ID that was merged away."""
        keys = [candidate.key for candidate in self.select(record.parts).candidates]
        self._void(tx, map(record.examination.case_id, keys), _REFILED)
        self.staging.remove(self.staging.folder(record.examination))
        examinations.drop_examination(tx, record)

    def _void(self, tx: StudyTransaction, case_ids: Iterable[str], reason: str) -> None:
        for case_id, history in score_histories(tx, set(case_ids)).items():
            if history.owner:
                void_case(tx, case_id, self.run.actor, reason)

    def _take(self, record: ExaminationRecord, offer: Offer, items: Sequence[Item]) -> None:
        if not items:
            return
        parts = {part.item.uid: part for part in record.parts}
        for item, screened in self._screened(record, offer, items).items():
            # A failure says nothing against the copy that is there.
            failed = screened.left_out is not None and screened.left_out.is_passing
            if not (failed and item.uid in parts and parts[item.uid].kept):
                parts[item.uid] = Part(item, screened, offer.from_pacs)
        record.parts = list(parts.values())

    def _screened(
        self, record: ExaminationRecord, offer: Offer, items: Sequence[Item]
    ) -> dict[Item, Screened]:
        drawn_on = {uid for part in record.parts for uid in part.screened.refers_to}
        found, arrivals = dict.fromkeys(items, Screened(LeftOut.FAILED)), []
        with self.staging.downloads() as downloads:
            for number, item in enumerate(items):
                if not self.needs.takes(item.modality):
                    found[item] = Screened(LeftOut.OTHER_MODALITY)
                elif item.is_series and item.uid not in drawn_on:
                    found[item] = Screened(LeftOut.NO_MASK)
                else:
                    try:
                        files = offer.files(item, downloads / str(number))
                    except RefusedError as error:
                        found[item], self.refusal = Screened(LeftOut.NOT_RETRIEVED), str(error)
                        continue
                    target = self.staging.path(offer.examination, item)
                    arrivals.append(
                        Arrival(offer.examination, item, files, target, offer.from_pacs)
                    )
            # On workers, where a decoder that crashes takes no other picture with it.
            results = self.run.urgent_workers.map("Screening", copy_item, downloads, arrivals)
        for arrival, result in zip(arrivals, results, strict=True):
            if isinstance(result, Screened):
                found[arrival.item] = result
            elif isinstance(result, Fault):
                log(result.trace)
        return found
