"""The commands that give evidence to a journal, and take a version to another site."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from thyroflow.flows.cli import version_text
from thyroflow.flows.cli.app import DONE, GATE, Answer, StudyFile, Version, command
from thyroflow.flows.cli.formatting import next_step

if TYPE_CHECKING:
    from thyroflow.flows.results.evidence import Compared

SeparateIds = Annotated[
    bool, Option("--separate-ids", help="Its site numbers patients on its own.")
]


@command("predictions study.toml --out predictions.csv")
def predictions(
    study: StudyFile,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .xlsx or .parquet file.")],
    version: Version = None,
) -> Answer:
    """Write a version's out-of-fold and held-out risks."""
    from thyroflow.flows.commands.predictions import predictions

    result = predictions(study, out=out, version=version)
    counts = (
        f"Version {result.version}: {result.training:,} training cases with out-of-fold risks and "
        f"{result.holdout:,} held out."
    )
    if result.without_risk:
        counts += f" The risk is blank for {result.without_risk:,} that were not served or judged."
    return Answer(result, [counts, f"Wrote {result.out}. It names patients."])


@command("compare study.toml 1 3")
def compare(
    study: StudyFile,
    first: Annotated[int, Argument(metavar="N")],
    second: Annotated[int, Argument(metavar="M")],
    cases: Annotated[
        Path | None, Option(metavar="TABLE", help="By default, all that either was judged on.")
    ] = None,
    separate_ids: SeparateIds = False,
) -> Answer:
    """Compare two versions on patients that neither saw."""
    from thyroflow.flows.commands.compare import compare

    result = compare(study, first, second, cases, separate_ids=separate_ids)
    return Answer(result, _compared(result))


@command("export study.toml model.thyroflow")
def export(
    study: StudyFile,
    file: Annotated[Path, Argument(metavar="FILE", help="The file to write.")],
    version: Annotated[
        int | None, Option(metavar="N", help="By default the champion, or else the newest.")
    ] = None,
    with_training_rows: Annotated[
        bool, Option("--with-training-rows", help="Agree to export the rows that an SVM holds.")
    ] = False,
) -> Answer:
    """Write one version to a file, for another site."""
    from thyroflow.flows.commands.sites import export

    result = export(study, file, version=version, with_training_rows=with_training_rows)
    wrote = f"Wrote version {result.version} of {result.study} to {result.path}"
    then = f"{next_step('import', file.name, 'study.toml')}  # at the other site"
    return Answer(result, [*result.notes, wrote, f"Its digest is {result.digest}", then])


@command("import model.thyroflow study.toml")
def import_(
    file: Annotated[Path, Argument(metavar="FILE", help="What thyroflow export wrote.")],
    study: Annotated[Path, Argument(metavar="STUDY", help="Written, if there is none.")],
) -> Answer:
    """Add an exported version to a study."""
    from thyroflow.flows.commands.sites import import_

    result = import_(file, study)
    verb = "was already imported" if result.already_here else "is imported"
    lines = [
        *([f"Wrote {result.study_file}"] if result.wrote_study_file else []),
        f"{file.name} {verb} as version {result.version} of {result.study}.",
        f"Its digest is {result.digest}: compare it with the sender's.",
        "This home does not know its training patients, so validate it on others.",
        f"Next: validate it with thyroflow validate {study} --version {result.version} --cases and "
        f"a table of your patients with their IDs and {', '.join(result.columns)}.",
    ]
    return Answer(result, lines)


@command("recalibrate study.toml --cases our-patients.xlsx --promote")
def recalibrate(
    study: StudyFile,
    cases: Annotated[Path, Option(metavar="TABLE", help="The site's patients, with outcomes.")],
    version: Version = None,
    separate_ids: SeparateIds = False,
    promote: Annotated[
        bool, Option("--promote", help="Make it the champion if it passes.")
    ] = False,
) -> Answer:
    """Fit a version's risks to another site's patients."""
    from thyroflow.flows.commands.sites import recalibrate

    result = recalibrate(study, cases, version=version, separate_ids=separate_ids, promote=promote)
    passed = result.verdict == "pass" and not result.refusal
    return Answer(result, version_text.validated(result, study), DONE if passed else GATE)


def _compared(result: "Compared") -> list[str]:
    first, second, change = result.first, result.second, result.auc_difference
    rows = [
        (
            f"version {each.version}",
            f"{each.served:,}",
            f"{each.auc:.3f}",
            f"{each.brier:.3f}",
            *(f"{x:.2f}" for x in (each.observed_expected, each.sensitivity, each.specificity)),
        )
        for each in (first, second)
    ]
    names = ("", "cases served", "AUC", "Brier score", "observed/expected")
    table = zip((*names, "sensitivity", "specificity"), *rows, strict=True)
    finding = "These cases do not show that either ranks them better."
    if change.low > 0 or change.high < 0:
        finding = f"Version {(second if change.low > 0 else first).version} ranks them better."
    return [
        f"Both serve {result.cases:,} cases of {result.patients:,} patients that neither saw, from "
        f"{' and '.join(result.cohorts)}. {result.left_out:,} were left out as trained on.",
        *(f"  {name:<19}{one:<26}{other}" for name, one, other in table),
        f"Version {second.version} minus version {first.version}: AUC {change:.3f}, "
        f"p = {result.p:.2g}; Brier score {result.brier_difference:.3f}.",
        f"{finding} Their calls differ in {result.changed_calls:,} cases.",
    ]
