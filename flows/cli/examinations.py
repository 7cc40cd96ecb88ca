"""The command that lists examinations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

from thyroflow.flows.cli import formatting
from thyroflow.flows.cli.app import Answer, StudyFile, command


@command("examinations study.toml --out examinations.csv")
def examinations(
    study: StudyFile,
    out: Annotated[Path | None, Option(metavar="FILE", help="For a row on each case.")] = None,
) -> Answer:
    """Count what became of the examinations from the PACS or the inbox."""
    from thyroflow.flows.commands.examinations import counted, examinations

    def listed(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{count:,} {state}" for state, count in counts.items()) or "none"

    result = examinations(study, out=out)
    lines = [
        f"{result.examinations:,} examinations. Cases: {listed(result.states)}.",
        f"Reports: {listed(result.reports)}.",
        f"Files left out: {counted(result.left_out) or 'none'}.",
    ]
    if result.out:
        return Answer(result, [*lines, f"Wrote {result.out}. It names patients."])
    then = formatting.next_step("examinations", study, "--out", "examinations.csv")
    return Answer(result, [*lines, then])
