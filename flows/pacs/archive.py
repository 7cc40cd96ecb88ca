"""The questions that are put to a PACS, whatever its protocol."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from statistics import median

from thyroflow.infra.pacs.protocol import Answer, Found, Pacs, PacsError, RefusedError
from thyroflow.tasks.dicom.examination import KEYWORDS, Examination, Item
from thyroflow.tasks.dicom.needs import VOLUMES, ImageNeeds

_DAY_SECONDS = 86_400
_NO_IMAGES = "SR", "KO", "PR", "DOC"
_SERIES = "Modality", "SeriesDescription", "SeriesNumber", "NumberOfSeriesRelatedInstances"


@dataclass(frozen=True)
class Listing:
    items: tuple[Item, ...]
    complete: bool


@dataclass(frozen=True)
class Archive:
    pacs: Pacs

    def described(self, day: date, modality: str) -> list[tuple[Examination, str]]:
        """The caller matches descriptions, since archives differ on letter case and wildcards."""
        match = {"StudyDate": f"{day:%Y%m%d}", "ModalitiesInStudy": modality}
        answers = self._in_full(match, 0, _DAY_SECONDS, self._between(match, 0, _DAY_SECONDS))
        found = ((Examination.of(each), each["StudyDescription"]) for each in answers)
        return list(dict.fromkeys(found))

    def _between(self, match: Answer, start: int, end: int) -> Found:
        span = {"StudyTime": f"{_time(start)}-{_time(end)}"} if end - start < _DAY_SECONDS else {}
        fields = [*KEYWORDS, "StudyTime", "StudyDescription"]
        return self.pacs.find("STUDY", {**match, **span}, fields)

    def _in_full(self, match: Answer, start: int, end: int, found: Found) -> list[Answer]:
        """A list is whole once its two halves, asked for apart, add nothing to it.

        C-FIND has no pages, archives cut lists without saying so, and Orthanc's pages end early
        when a modality is asked for.
        """
        answers = list(found.answers)
        if found.complete and (len(answers) < 2 or end - start < 2):
            return answers
        if end - start < 2:
            raise PacsError("The PACS cuts its list of examinations short. Raise its limit.")
        times = sorted(t for each in answers if start <= (t := _seconds(each["StudyTime"])) <= end)
        middle = min(max(int(median(times or [start, end])), start + 1), end - 1)
        spans = (start, middle), (middle, end)
        halves = [self._between(match, *span) for span in spans]
        if found.complete and all(each in answers for half in halves for each in half.answers):
            return answers
        # One that has no time is in neither half.
        for span, half in zip(spans, halves, strict=True):
            answers += self._in_full(match, *span, half)
        return answers

    def headers(self, keyword: str, value: str, more: Sequence[str] = ()) -> list[Answer]:
        """Of the examinations that have exactly this value. A PACS may match more loosely."""
        if not value or set(value) & set("*?\\"):
            return []
        found = self.pacs.find("STUDY", {keyword: value}, [*KEYWORDS, *more])
        return [each for each in found.answers if each[keyword].casefold() == value.casefold()]

    def examinations(self, keyword: str, value: str) -> list[Examination]:
        found = map(Examination.of, self.headers(keyword, value))
        return list({(each.study_uid, each.patient_id): each for each in found}.values())

    def holding(self, uid: str) -> list[Examination]:
        """The examination with this UID, or with a series or an image that has it."""
        if found := self.examinations("StudyInstanceUID", uid):
            return found
        series = self.pacs.find("SERIES", {"SeriesInstanceUID": uid}, ["StudyInstanceUID"]).answers
        images = self.pacs.find("IMAGE", {"SOPInstanceUID": uid}, ["StudyInstanceUID"]).answers
        studies = {each["StudyInstanceUID"] for each in (*series, *images) if uid in each.values()}
        return [
            e for study in sorted(studies) for e in self.examinations("StudyInstanceUID", study)
        ]

    def listing(self, examination: Examination, needs: ImageNeeds) -> Listing:
        study = {"StudyInstanceUID": examination.study_uid}
        found = self.pacs.find("SERIES", study, _SERIES)
        items, complete = [], found.complete
        for series in found.answers:
            uid, modality = series["SeriesInstanceUID"], series["Modality"]
            count = series["NumberOfSeriesRelatedInstances"]
            files = int(count) if count.isdecimal() else None
            if modality in _NO_IMAGES:
                continue
            if modality in VOLUMES or not needs.takes(modality):
                if files is None:
                    files = len(
                        self.pacs.find("IMAGE", study | {"SeriesInstanceUID": uid}, ()).answers
                    )
                named = series["SeriesDescription"], files, series["SeriesNumber"]
                items.append(Item(uid, uid, modality, str(files), *named))
                continue
            images = self.pacs.find("IMAGE", study | {"SeriesInstanceUID": uid}, ["InstanceNumber"])
            complete &= images.complete and len(images.answers) >= (files or 0)
            items += [
                Item(each["SOPInstanceUID"], uid, modality, number=each["InstanceNumber"])
                for each in images.answers
            ]
        return Listing(tuple(sorted(set(items), key=lambda item: item.order)), complete)

    def has(self, study_uid: str, series_uid: str, uid: str) -> bool:
        """`uid` is an instance's, or the series' own."""
        match = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid}
        if uid == series_uid:
            found = self.pacs.find("SERIES", match, ())
        else:
            found = self.pacs.find("IMAGE", match | {"SOPInstanceUID": uid}, ())
        return any(uid in answer.values() for answer in found.answers)

    def files(self, examination: Examination, item: Item, folder: Path) -> list[Path]:
        folder.mkdir()
        instance = None if item.is_series else item.uid
        files = self.pacs.retrieve(examination.study_uid, item.series_uid, instance, folder)
        if len(files) < max(item.files, 1):
            raise RefusedError("The PACS sent only a part of a series.")
        return files


def _time(seconds: int) -> str:
    """A range includes both its ends, so halves overlap and no fraction of a second is lost."""
    if seconds == _DAY_SECONDS:
        return "235959.999999"
    return f"{seconds // 3600:02}{seconds // 60 % 60:02}{seconds % 60:02}"


def _seconds(time: str) -> int:
    """Since midnight; -1 if there is no time."""
    found = re.match(r"(\d\d):?(\d\d)?:?(\d\d)?", time)
    return (
        sum(int(n or 0) * 60**power for power, n in enumerate(found.groups()[::-1]))
        if found
        else -1
    )
