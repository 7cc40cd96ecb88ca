"""What recalibrating changed."""

from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.methods.recalibration import RecalibrationFindings
from thyroflow.tasks.report.sections import Section, Table, Text


def recalibration_section(findings: RecalibrationFindings, earlier: int) -> Section:
    before, change = findings.before, findings.change
    slope = (
        "The slope was kept, since its interval includes 1."
        if change.slope == 1
        else "The slope was refitted too, since its interval excludes 1."
    )
    text = (
        f"This is version {earlier} with its risks fitted to these patients. {slope} The "
        "thresholds, and the range of cases that get a risk, were learnt from them as well.\n"
        f"log odds = {shown(change.intercept, '.4f')} + {change.slope:.4f} × the log odds of "
        f"version {earlier}"
    )
    table = Table(
        caption=f"Version {earlier} on these patients, before any change.",
        header=("Intercept", "Slope", "Observed/expected", "Brier score"),
        rows=(
            (
                *(f"{x:.2f}" for x in (before.intercept, before.slope, before.observed_expected)),
                f"{before.brier:.3f}",
            ),
        ),
    )
    return Section(title="Recalibration", blocks=(Text(text=text), table))
