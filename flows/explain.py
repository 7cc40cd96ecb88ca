"""The flow `explain`: one page on why a case got its risk."""

from pathlib import Path

from prefect import flow

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.explanation import explain_score
from thyroflow.flows.steps.overlays import write_attachments, write_text
from thyroflow.registry.scores import ScoreRecord
from thyroflow.registry.versions import find_version
from thyroflow.tasks.report.page import render_page
from thyroflow.tasks.report.sections import Section, Table, Text
from thyroflow.tasks.scoring.score import risk_of

_TRAINED_ON = "This version was trained on this patient, so the risk partly reflects the diagnosis."


@flow(name="explain", flow_run_name="explain {study}", validate_parameters=False)
def explain(study: str, score: Private[ScoreRecord], out: Private[Path]) -> None:
    """Explain a score with the version that gave it."""
    with open_run(study) as run:
        row, page = score.value, out.value
        found = explain_score(run, row)
        write_attachments(found.overlays, page.parent, page.stem)
        with run.read() as tx:
            outcome = risk_of(find_version(tx, row.version).schema)
        title = f"Case {row.case_id}"
        lead = f"Study {study}, patient {row.patient_id}. The risk is that of {outcome}."
        sections = [_summary(run, row), *found.sections]
        write_text(page, render_page(title, lead, sections, opening=found.overlays))


def _summary(run: RunContext, row: ScoreRecord) -> Section:
    score, history = row.score, run.promotions()
    when = f"{row.at.astimezone(zone_of(run.study)):%Y-%m-%d %H:%M}"
    outcome = f"gave a risk of {score.risk:.3f}" if score.risk is not None else "gave no risk"
    texts = [
        f"Version {row.version} was withdrawn: do not rely on this score."
        if row.version in history.withdrawn
        else None,
        f"On {when}, version {row.version} {outcome} ({score.status}). {score.reason}",
        _TRAINED_ON if row.trained_on else None,
        history.override_of(row.version),
    ]
    blocks: list[Text | Table] = [Text(text=text) for text in texts if text]
    if calls := score.calls:
        rows = tuple(
            (rule, score.thresholds[rule], "positive" if call else "negative")
            for rule, call in calls.items()
        )
        caption = "A call is positive when the risk is at or above the threshold."
        blocks.append(Table(caption=caption, header=("Rule", "Threshold", "Call"), rows=rows))
    return Section(title="Score", blocks=tuple(blocks))
