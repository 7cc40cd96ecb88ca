"""Cut slides into patches, with each slide's regions shared out among the workers."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import h5py
from PIL import Image
from pydantic import ValidationError

from thyroflow.flows.desk import Location, open_home
from thyroflow.flows.results import Tiled, TiledSlide
from thyroflow.flows.session import with_prefect
from thyroflow.flows.stages import in_flow, stage
from thyroflow.flows.steps.extraction import Extraction, Found
from thyroflow.flows.steps.workers import Workers
from thyroflow.infra.storage import atomic_write
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.slides.tiling import Tiler, write_tiles


def tile(
    *slides: Location, out: Location, home: Location | None = None, **options: float | None
) -> Tiled:
    """`options` are `patch_px`, `stride_px`, `working_um_per_px` and `um_per_px`."""
    paths, folder, opened = (
        [Path(s).absolute() for s in slides],
        Path(out).absolute(),
        open_home(home),
    )
    try:
        tiler = Tiler.model_validate({k: v for k, v in options.items() if v is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        option = "".join(f"--{str(name).replace('_', '-')}: " for name in problem["loc"])
        raise InputError(f"{option}{problem['msg']}.") from None
    with with_prefect(opened, "dask") as services:
        extraction = Extraction(tiler, Workers(opened, services.cluster))

        def flow() -> Tiled:
            cases = [
                Case("", "", path.name, {}, {}, {"image": str(path)}, {}, {}) for path in paths
            ]
            found = extraction.identify(cases)
            done = [
                stage("tile", _tile, tiler, extraction, slide, folder, stem)
                for slide, stem in zip(found, _stems(paths), strict=True)
            ]
            return Tiled(slides=tuple(done))

        return in_flow("tile", f"{len(paths)} slides", flow)


def _stems(paths: Sequence[Path]) -> list[str]:
    """Two slides of one name, from different folders, must not write over each other."""
    counts = Counter(path.stem.casefold() for path in paths)
    return [
        path.stem if counts[path.stem.casefold()] == 1 else f"{path.stem}-{number}"
        for number, path in enumerate(paths, 1)
    ]


def _tile(
    tiler: Tiler, extraction: Extraction, found: Found, folder: Path, stem: str
) -> TiledSlide:
    slide = Path(found.measured.case.files["image"])
    (measured,) = extraction.measure([found])
    if measured.problem or not found.files:
        return TiledSlide(slide=slide, reason=str(measured.problem).removeprefix("column image: "))
    inputs, out, preview = (
        found.files.fetch(),
        folder / f"{stem}.h5",
        folder / f"{stem}.preview.png",
    )
    with atomic_write(out) as draft:
        write_tiles(tiler, inputs, measured.features, draft)
    with atomic_write(preview) as draft:
        Image.fromarray(tiler.draw(inputs, measured.features)[0].pixels).save(draft)
    with h5py.File(out) as file:
        patches = len(file["coords"])
    return TiledSlide(
        slide=slide, patches=patches, notes=measured.features.notes, out=out, preview=preview
    )
