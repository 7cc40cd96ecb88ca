"""The flow `tile`: cut slides into patches, with each slide's regions shared among the workers."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import h5py
from PIL import Image
from prefect import flow

from thyroflow.flows.orchestration.stages import Private, redacted, stage
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.results.features import Tiled, TiledSlide
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.infra.storage import atomic_write
from thyroflow.registry.files import fetch_files
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.slides.tiling import Tiler, write_tiles


@flow(name="tile", flow_run_name="tile slides", validate_parameters=False)
def tile(
    tiler: Tiler, slides: Private[list[Path]], out: Private[Path], workers: Private[Workers]
) -> Tiled:
    """Write each slide's patches and a preview."""
    with redacted():
        extraction = Extraction(tiler, workers.value)
        cases = [Case("", "", p.name, {}, {}, {"image": str(p)}, {}, {}) for p in slides.value]
        named = zip(extraction.identify(cases), _stems(slides.value), strict=True)
        return Tiled(slides=tuple(_tile(tiler, extraction, c, out.value, s) for c, s in named))


def _stems(paths: Sequence[Path]) -> list[str]:
    """Two slides of one name, from different folders, must not write over each other."""
    counts = Counter(path.stem.casefold() for path in paths)
    return [
        path.stem if counts[path.stem.casefold()] == 1 else f"{path.stem}-{number}"
        for number, path in enumerate(paths, 1)
    ]


@stage("tile")
def _tile(tiler: Tiler, extraction: Extraction, case: Case, folder: Path, stem: str) -> TiledSlide:
    slide, (case,) = Path(case.files["image"]), extraction.extract([case])
    if case.located is None:
        return TiledSlide(slide=slide, reason=str(case.problem).removeprefix("column image: "))
    inputs = fetch_files(case.located)
    out, preview = folder / f"{stem}.h5", folder / f"{stem}.preview.png"
    with atomic_write(out) as draft:
        write_tiles(tiler, inputs, case.features, draft)
    with atomic_write(preview) as draft:
        Image.fromarray(tiler.draw(inputs, case.features)[0].pixels).save(draft)
    with h5py.File(out) as file:
        patches = len(file["coords"])
    return TiledSlide(
        slide=slide, patches=patches, notes=case.features.notes, out=out, preview=preview
    )
