"""The commands that extract features and cut slides."""

from pathlib import Path

from pydantic import ValidationError

from thyroflow.flows.context import Location, StudyContext, StudySource, open_home
from thyroflow.flows.orchestration.stages import Private, unredacted
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.results.features import Extracted, Tiled
from thyroflow.flows.runs import start_run, with_prefect
from thyroflow.flows.steps.tables import Cases, cohort_or, output_path
from thyroflow.tasks.core.errors import InputError


def extract(
    study: StudySource,
    cases: Cases | None = None,
    *,
    out: Location | None = None,
    home: Location | None = None,
) -> Extracted:
    """Extract the features of the cohort, or of other cases.

    The rows are the result's `table`, and are written only if `out` is given.
    """
    context = StudyContext.open(study, home)
    file, rows = output_path(out, cases, context.study.cohort.table), cohort_or(context, cases)
    with start_run(context):
        from thyroflow.flows.extract import extract

        return extract(context.name, Private(rows), Private(file))


def tile(
    *slides: Location, out: Location, home: Location | None = None, **options: float | None
) -> Tiled:
    """Cut slides into patches in the folder `out`.

    `options` are `patch_px`, `stride_px`, `working_um_per_px` and `um_per_px`.
    """
    from thyroflow.tasks.slides.tiling import Tiler

    try:
        tiler = Tiler.model_validate({k: v for k, v in options.items() if v is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        option = "".join(f"--{str(name).replace('_', '-')}: " for name in problem["loc"])
        raise InputError(f"{option}{problem['msg']}.") from None
    paths, opened = [Path(slide).absolute() for slide in slides], open_home(home)
    with with_prefect(opened, "dask") as services, unredacted():
        from thyroflow.flows.tile import tile

        workers = Private(Workers(opened, services.cluster))
        tiled = tile(tiler, Private(paths), Private(Path(out).absolute()), workers)
    if not any(slide.out for slide in tiled.slides):
        reasons = (f"{slide.slide.name}: {slide.reason}" for slide in tiled.slides)
        raise InputError("\n".join(["No patches were written.", *reasons]))
    return tiled
