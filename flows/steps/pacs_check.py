"""Trying the study's PACS as the nightly run would use it, without storing anything."""

from collections.abc import Iterator
from datetime import date, timedelta

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.pacs.archive import Archive
from thyroflow.infra.pacs import connect
from thyroflow.registry.orm import now
from thyroflow.registry.staging import Staging
from thyroflow.tasks.core.text import listed, quoted
from thyroflow.tasks.dicom.examination import Examination
from thyroflow.tasks.dicom.needs import ImageNeeds

_DAYS = 14


def check_pacs(context: StudyContext) -> list[str]:
    """What worked, in sentences. Whatever does not raises `PacsError`, with its cure."""
    spec, needs = context.study.pacs, ImageNeeds.of(context.study.extractor)
    if not (spec and needs):
        return []
    last = min(spec.until or date.max, now().astimezone(zone_of(context.study)).date())
    days = [last - timedelta(back) for back in range(_DAYS)]
    with connect(context.home) as pacs:
        archive = Archive(pacs)
        every = [each for day in days for each in archive.described(day, needs.modality)]
        found = [examination for examination, words in every if spec.selects(words)]
        notes = [
            f"The PACS answers. In the {_DAYS} days to {last} it has {len(every):,} "
            f"{needs.modality} examinations, of which [pacs] description selects {len(found):,}."
        ]
        if others := sorted({words for _, words in every if not spec.selects(words)}):
            notes.append(f"Not selected: {listed(map(quoted, others), 20)}.")
        pacs.check_retrieval()
        notes += _retrieve_one(context, archive, needs, found or [each for each, _ in every])
        if spec.send:
            notes.append(pacs.check_storage())
    return notes


def _retrieve_one(
    context: StudyContext, archive: Archive, needs: ImageNeeds, found: list[Examination]
) -> Iterator[str]:
    for examination in found[:5]:
        items = [i for i in archive.listing(examination, needs).items if needs.takes(i.modality)]
        if items:
            with Staging.of(context.home, context.study).downloads() as folder:
                archive.files(examination, min(items, key=lambda item: item.files), folder / "test")
            yield "An image was retrieved as a test, and deleted."
            return
    yield "Retrieval was not tried, for want of an image."
