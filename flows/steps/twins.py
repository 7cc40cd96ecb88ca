"""Knowing a patient again under another name: their pictures' sketches, and who was trained on."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from thyroflow.flows.context import RunContext, StudyContext
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.infra.errors import ServiceError
from thyroflow.registry import linkage
from thyroflow.registry.files import fetch_files, require_unchanged
from thyroflow.registry.identity import Identity, IdentityKey
from thyroflow.registry.outcomes import diagnosed_scores
from thyroflow.tasks.core.case import Case, CaseFiles
from thyroflow.tasks.core.case_errors import case_errors
from thyroflow.tasks.core.errors import CaseError, InputError
from thyroflow.tasks.twins.pictures import read_pixels, sketch


@dataclass(frozen=True)
class _Image:
    files: CaseFiles
    column: str


@stage("sketch")
def sketch_images(
    context: StudyContext,
    extraction: Extraction,
    method: str,
    cases: Sequence[Case],
    *,
    record: bool = True,
) -> dict[str, bytes]:
    """The sketches of these cases' pictures, with all that the ledger has."""
    with context.read() as tx:
        known = linkage.recorded_sketches(tx)
    # A tomogram's slices are much alike, so it is known by its bytes alone.
    columns = [
        c.name for c in extraction.extractor.columns() if c.kind == "image" and c.name != "ri"
    ]
    images: dict[str, _Image] = {}
    for case in cases:
        new = {c: d for c, d in case.digests.items() if c in columns and d not in known}
        if new and not case.problem:
            found = case if case.located else extraction.identify([case])[0]
            images |= {
                digest: _Image(found.located, column)
                for column, digest in new.items()
                if found.located and found.digests.get(column) == digest
            }
    drawn = extraction.workers.map("Comparing pictures", _sketch, method, list(images.values()))
    sketches = {d: each for d, each in zip(images, drawn, strict=True) if isinstance(each, bytes)}
    if record and sketches:
        with context.write() as tx:
            linkage.record_sketches(tx, sketches)
    return known | sketches


def _sketch(method: str, image: _Image) -> bytes | None:
    """Empty for a file that cannot be read, and None where another try may do better."""
    try:
        with case_errors(ServiceError):
            inputs = fetch_files(image.files)
            series = inputs.texts.get(f"{image.column.removesuffix('image')}series")
            path, frame = inputs.files[image.column], inputs.numbers.get("frame")
            found = sketch(read_pixels(path, method, frame, series))
            require_unchanged(image.files)
    except CaseError as error:
        return None if error.code.waits else b""
    return found


def training_identities(run: RunContext, trained: Collection[IdentityKey]) -> list[Identity]:
    """Release 0.1.0 kept only IDs and digests. The rest is read from the cohort, if it is there."""
    with run.read() as tx:
        missing = linkage.unrecorded_patients(tx, trained)
        scored = (
            [s.record for s in diagnosed_scores(tx) if s.patient_id in missing] if missing else []
        )
    if missing:
        found = [record.identity for record in scored]
        with suppress(InputError):
            extraction = Extraction(run.extractor, run.workers)
            cases = extraction.identify([c for c in run.cohort.cases if c.patient_id in missing])
            recalled = [extraction.recall(record, run.cohort.schema) for record in scored]
            sketch_images(run, extraction, run.study.method, [*cases, *recalled])
            found += map(Identity.of, cases)
        with run.write() as tx:
            linkage.record_identities(tx, found)
    with run.read() as tx:
        return linkage.identities_behind(tx, trained)
