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
    from thyroflow.flows.results.versions import (
        Promoted,
        Retracted,
        RolledBack,
        SetAside,
        ValidationResult,
    )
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
        *result.obstacles,
        *(f"Overlays: {sheet}" for sheet in result.overlays),
    ]


def after_check(result: Checked, study: Path, cases: Path | None) -> str:
    if cases and result.champion and len(result.problems) < result.cases:
        return next_step("score", study, cases)
    if cases and not result.problems:
        return next_step("check", study)
    if not result.can_pass:
        return "Next: mend what is named above, and check again."
    return next_step("status", study) if result.trained else next_step("train", study, "--promote")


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


def validated(result: ValidationResult, study: Path, cases: Path | None = None) -> list[str]:
    from thyroflow.tasks.evaluation.verdict import only_miscalibrated

    if result.promoted:
        then = next_step("serve", study)
    elif not (result.cases.validation or result.cases.training or cases):
        then = "Next: validate it on your own patients, or promote it with --override and a reason."
    elif cases and only_miscalibrated(result.checks):
        more = ["--separate-ids"] * result.separate_ids
        then = next_step("recalibrate", study, "--cases", cases, "--version", result.version, *more)
    elif result.verdict != "pass" or any(
        each.verdict != "pass" for each in result.elsewhere if result.objection
    ):
        then = "Next: read the report, which says what would change the verdict."
    elif result.objection:
        then = next_step("history", study)
    elif result.champion == result.version:
        then = next_step("status", study)
    else:
        then = next_step("promote", study, "--version", result.version)
    rejected = first_few([f"Rejected: {line}" for line in result.rejections])
    return [*rejected, *_verdict(result), f"Report: {result.report}", then]


def promoted(result: Promoted, study: Path) -> list[str]:
    loosened = list(filter(None, [result.loosened]))
    if result.awaiting_approval:
        return [*loosened, str(result.refusal), "Next: ask the other approver to run this command."]
    if result.refusal:
        then = f"Next: read the report, {result.report}"
        return [*_checks(result.checks), *loosened, result.refusal, then]
    champion = f"Version {result.version} is the champion of {result.study}."
    return [*loosened, *filter(None, [result.override]), champion, next_step("serve", study)]


def was_set_aside(result: SetAside, study: Path) -> list[str]:
    done = f"Cohort {result.cohort} ({result.table}) no longer counts for or against any version."
    if result.challenger:
        return [done, next_step("promote", study, "--version", result.challenger)]
    return [done, next_step("history", study)]


def retracted(result: Retracted, study: Path) -> list[str]:
    done = f'The outcome "{result.label}" of case {result.case_id} is retracted.'
    if not result.trained:
        return [done, next_step("status", study)]
    versions = ", ".join(map(str, result.trained))
    return [done, f"It was trained on by version {versions}.", next_step("retrain", study)]


def rolled_back(result: RolledBack, study: Path) -> list[str]:
    lines = [f"Version {result.withdrawn} is withdrawn.", *result.notes]
    if result.champion is None:
        return [*lines, "There is no champion now.", "Next: mend the cause, and then train again."]
    again = f"Version {result.champion} is the champion, and its next run scores those cases again."
    return [*lines, again, next_step("score", study)]


def _verdict(result: ValidationResult) -> list[str]:
    cases = result.cases
    lines = [
        f"{result.study}, version {result.version}: {result.verdict}. AUC {result.auc:.3f} on "
        f"{cases.validation:,} cases; trained on {cases.training:,}; {cases.rejected:,} rejected.",
        *_checks(result.checks),
        *result.notes,
        *filter(None, [result.loosened]),
    ]
    for other in result.elsewhere:
        lines += [
            f"On a cohort that an earlier version failed: {other.verdict}. AUC {other.auc:.3f} on "
            f"{other.cases.validation:,} cases. Its report: {other.report}",
            *_checks(check for check in other.checks if check.verdict != "pass"),
        ]
    if gone := result.inputs_gone:
        lines.append(f"{gone:,} scored cases with an outcome are left out: their inputs are gone.")
    if result.promoted:
        lines.append(f"Version {result.version} is the champion.")
    return [*lines, *filter(None, [result.refusal or result.objection])]


def _checks(checks: Iterable[Check]) -> list[str]:
    return [
        textwrap.fill(
            f"{check.detail} {check.remedy}",
            width=100,
            initial_indent=f"  {check.shown:<13}{check.name:<16}",
            subsequent_indent=" " * 31,
        )
        for check in checks
    ]
