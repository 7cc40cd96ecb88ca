"""The commands that lead from a table to a champion."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from thyroflow.flows.cli import formatting, version_text
from thyroflow.flows.cli.app import DONE, GATE, Answer, StudyFile, Version, command

METHODS = "clinical, ct-nomogram, ultrasound-radiomics, cytomorphometry or cytology-cnn."
OtherCases = Annotated[Path | None, Argument(help="A table to read in place of the cohort.")]


@command("demo --method ct-nomogram")
def demo(
    folder: Annotated[Path | None, Argument(help="By default thyroflow-demo/METHOD.")] = None,
    method: Annotated[str, Option(help=METHODS)] = "clinical",
) -> Answer:
    """Train, gate, promote and score a synthetic cohort."""
    from thyroflow.flows.commands.demo import demo

    result = demo(folder, method=method)
    return Answer(result, version_text.demo(result), DONE if result.trained.promoted else GATE)


@command("init clinical cases.xlsx")
def init(
    method: Annotated[str, Argument(help=METHODS)],
    table: Annotated[Path | None, Argument(help="The cohort, one row per case.")] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The study file.")] = Path("study.toml"),
) -> Answer:
    """Write a study file from a table's columns."""
    from thyroflow.flows.commands.init import init

    result = init(method, table, out=out)
    then = formatting.next_step("check", out)
    return Answer(result, [f"Wrote {result.path}. Read it, and correct what was proposed.", then])


@command("check study.toml")
def check(
    study: StudyFile,
    cases: OtherCases = None,
    out: Annotated[Path | None, Option(metavar="FOLDER", help="For the overlays.")] = None,
) -> Answer:
    """Read every case and list every problem."""
    from thyroflow.flows.commands.check import check

    result = check(study, cases, out=out)
    then = version_text.after_check(result, study, cases)
    return Answer(result, [*version_text.checked(result), then])


@command("extract study.toml --out features.csv")
def extract(
    study: StudyFile,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .xlsx or .parquet file.")],
    cases: OtherCases = None,
) -> Answer:
    """Write the table of features."""
    from thyroflow.flows.commands.features import extract

    result = extract(study, cases, out=out)
    done = f"{result.extracted:,} cases extracted, with {result.features:,} features each"
    lines = [f"{done}; {result.rejected:,} rejected.", f"Wrote {result.out}"]
    return Answer(result, [*lines, formatting.next_step("check", study, *filter(None, [cases]))])


@command("tile slides/*.svs --out patches")
def tile(
    slides: Annotated[list[Path], Argument(metavar="SLIDE...")],
    out: Annotated[Path, Option(metavar="FOLDER", help="For each slide's HDF5 file and preview.")],
    patch_px: Annotated[int, Option(help="The side of a patch.")] = 256,
    stride_px: Annotated[int | None, Option(help="By default half a patch.")] = None,
    working_um_per_px: Annotated[float | None, Option(help="By default the slide's own.")] = None,
    um_per_px: Annotated[float | None, Option(help="For a slide that has no scale.")] = None,
) -> Answer:
    """Cut slides into patches."""
    from thyroflow.flows.commands.features import tile

    result = tile(
        *slides,
        out=out,
        patch_px=patch_px,
        stride_px=stride_px,
        working_um_per_px=working_um_per_px,
        um_per_px=um_per_px,
    )
    return Answer(result, version_text.tiled(result))


@command("train study.toml --promote")
def train(
    study: StudyFile,
    promote: Annotated[
        bool, Option("--promote", help="Make it the champion if it passes.")
    ] = False,
) -> Answer:
    """Fit a new version and gate it on the hold-out."""
    from thyroflow.flows.commands.versions import train

    result = train(study, promote=promote)
    passed = result.verdict == "pass" and not (result.refusal or result.objection)
    return Answer(result, version_text.validated(result, study), DONE if passed else GATE)


@command("validate study.toml --cases other-site.xlsx")
def validate(
    study: StudyFile,
    cases: Annotated[Path, Option(metavar="TABLE", help="Another cohort, with outcomes.")],
    version: Version = None,
    separate_ids: Annotated[
        bool, Option("--separate-ids", help="Its site numbers patients on its own.")
    ] = False,
) -> Answer:
    """Gate a version on another cohort."""
    from thyroflow.flows.commands.versions import validate

    result = validate(study, cases, version=version, separate_ids=separate_ids)
    return Answer(
        result,
        version_text.validated(result, study, cases),
        DONE if result.verdict == "pass" else GATE,
    )


@command("promote study.toml --version 3")
def promote(
    study: StudyFile,
    version: Version = None,
    override: Annotated[
        str | None, Option(metavar="REASON", help="Promote against the gate, on the record.")
    ] = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Kept in the history.")] = None,
) -> Answer:
    """Make a version the champion."""
    from thyroflow.flows.commands.versions import promote

    result = promote(study, version=version, override=override, reason=reason)
    return Answer(result, version_text.promoted(result, study), DONE if result.promoted else GATE)


@command('set-aside study.toml other-site.xlsx --reason "outcomes were miscoded"')
def set_aside(
    study: StudyFile,
    cohort: Annotated[str, Argument(help="The table of a failed validation, or its code.")],
    reason: Annotated[str, Option(metavar="TEXT", help="Kept in the history.")],
) -> Answer:
    """Stop holding a failed validation against versions."""
    from thyroflow.flows.commands.versions import set_aside

    result = set_aside(study, cohort, reason)
    return Answer(result, version_text.was_set_aside(result, study))


@command('retract study.toml N-0114 --reason "another nodule was resected"')
def retract(
    study: StudyFile,
    case_id: Annotated[str, Argument(help="As in the table of scores.")],
    reason: Annotated[str, Option(metavar="TEXT", help="Kept in the history.")],
) -> Answer:
    """Take back a recorded outcome."""
    from thyroflow.flows.commands.outcomes import retract

    result = retract(study, case_id, reason)
    return Answer(result, version_text.retracted(result, study))
