"""What the commands that lead to a champion print."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from thyroflow.flows.cli.formatting import first_few, next_step

if TYPE_CHECKING:
    from thyroflow.flows.commands.demo import Demonstrated
    from thyroflow.flows.results.features import Checked, Tiled
    from thyroflow.flows.results.versions import Promoted, RolledBack, ValidationResult
    from thyroflow.tasks.evaluation.verdict import Check


def demo(result: Demonstrated) -> list[str]:
    lines = ["All of this is synthetic: no case comes from a patient.", *_verdict(result.trained)]
    lines += [f"Study file: {result.study_file}", f"Report: {result.trained.report}"]
    if result.scores:
        lines.append(f"Scores: {result.scores.out}")
    lines.append("The next command prints the console's address, and how to sign in.")
    return [*lines, next_step("serve", result.study_file, home=result.home)]


def checked(result: Checked) -> list[str]:
    counts = ", ".join(f"{count:,} {label}" for label, count in result.counts.items() if count)
    return [
        *(f"{problem.place}, {problem.reason}" for problem in result.problems),
        *result.notes,
        f"{result.cases:,} cases of {result.patients:,} patients: {counts or 'no problem'}.",
        *filter(None, [result.outlook]),
        *(f"Overlays: {sheet}" for sheet in result.overlays),
    ]


def tiled(result: Tiled) -> list[str]:
    lines = [
        f"{slide.slide.name}: rejected. {slide.reason}"
        if slide.reason
        else " ".join(
            [f"{slide.slide.name}: {slide.patches:,} patches in {slide.out}", *slide.notes]
        )
        for slide in result.slides
    ]
    previews = [slide.preview for slide in result.slides if slide.preview]
    return [*lines, *(f"Next: look at the previews, such as {each}" for each in previews[:1])]


def validated(result: ValidationResult, study: Path) -> list[str]:
    if result.promoted:
        then = next_step("score", study)
    elif result.verdict == "pass":
        then = next_step("promote", study, "--version", result.version)
    else:
        then = "Next: read the report, which says what would change the verdict."
    rejected = first_few([f"Rejected: {line}" for line in result.rejections])
    return [*rejected, *_verdict(result), f"Report: {result.report}", then]


def promoted(result: Promoted, study: Path) -> list[str]:
    if result.refusal:
        return [*_checks(result.checks), result.refusal, f"Next: read the report, {result.report}"]
    champion = f"Version {result.version} is the champion of {result.study}."
    return [*filter(None, [result.override]), champion, next_step("score", study)]


def rolled_back(result: RolledBack, study: Path) -> list[str]:
    lines = [f"Version {result.withdrawn} is withdrawn.", *result.notes]
    if result.champion is None:
        return [*lines, "There is no champion now.", next_step("train", study, "--promote")]
    again = f"Version {result.champion} is the champion, and its next run scores those cases again."
    return [*lines, again, next_step("score", study)]


def _verdict(result: ValidationResult) -> list[str]:
    cases = result.cases
    lines = [
        f"{result.study}, version {result.version}: {result.verdict}. AUC {result.auc:.3f} on "
        f"{cases.validation:,} cases; trained on {cases.training:,}; {cases.rejected:,} rejected.",
        *_checks(result.checks),
        *result.notes,
    ]
    if gone := result.inputs_gone:
        lines.append(f"{gone:,} scored cases with an outcome are left out: their inputs are gone.")
    if result.promoted:
        lines.append(f"Version {result.version} is the champion.")
    return [*lines, *filter(None, [result.refusal])]


def _checks(checks: Iterable[Check]) -> list[str]:
    return [
        textwrap.fill(
            f"{check.detail} {check.remedy}",
            width=100,
            initial_indent=f"  {check.verdict:<13}{check.name:<16}",
            subsequent_indent=" " * 31,
        )
        for check in checks
    ]
