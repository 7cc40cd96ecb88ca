"""What the commands that score and record outcomes print."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from thyroflow.flows.cli.formatting import alerts, first_few, next_step

if TYPE_CHECKING:
    from thyroflow.flows.results.scores import OutcomesRecorded, Scores


def scored(result: Scores, study: Path, *, recorded: bool = True) -> list[str]:
    lines = [
        *result.notes,
        *(f"Not read: {table}" for table in result.broken_tables),
        *first_few([f"Not scored again: {case}" for case in result.not_rescored]),
        *alerts(result.alerts),
        f"Version {result.version}: {result.scored:,} scored, {result.abstained:,} abstained, "
        f"{result.rejected:,} rejected.",
    ]
    if result.rescored:
        lines.append(f"{result.rescored:,} of these replace a withdrawn version's scores.")
    if result.forgotten:
        lines.append(f"Rows of forgotten patients, which are not scored: {result.forgotten:,}.")
    if result.waiting:
        lines.append(f"{result.waiting:,} tables or cases wait until their files are still.")
    if result.without_covariates:
        lines.append(
            f"{result.without_covariates:,} cases wait for a table with their accession_number "
            "and covariates."
        )
    if result.left_out:
        from thyroflow.flows.commands.examinations import counted

        lines.append(f"DICOM files left out: {counted(result.left_out)}.")
    lines.append(f"Wrote {result.out}" if result.out else "There is nothing new, so no file.")
    if recorded and len(result.table) and not result.forgotten:
        return [*lines, next_step("explain", study, result.table["case_id"].iloc[0])]
    return [*lines, next_step("status", study)]


def outcomes(result: OutcomesRecorded, study: Path) -> list[str]:
    return [
        *result.unknown,
        *result.ambiguous,
        *result.contradicted,
        *result.not_for_training,
        *alerts(result.alerts),
        f"{result.recorded:,} outcomes recorded, {result.corrected:,} corrected and "
        f"{result.unchanged:,} known already. Not recorded: {len(result.unknown):,} unknown, "
        f"{len(result.ambiguous):,} ambiguous and {result.empty:,} empty.",
        *[f"Live performance: {result.page}"] * bool(result.page),
        next_step("retrain" if result.recorded or result.corrected else "status", study),
    ]
