"""The flow `explain`: one page on why a case got its risk."""

from dataclasses import replace
from pathlib import Path

from prefect import flow

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.orchestration.stages import Private, stage
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.overlays import write_attachments, write_text
from thyroflow.flows.steps.scoring import LoadedVersion, load_version
from thyroflow.registry.scores import ScoreRecord, stored_values
from thyroflow.tasks.core.extractor import Features, Overlay
from thyroflow.tasks.report.model_sections import explanation_sections
from thyroflow.tasks.report.page import render_page
from thyroflow.tasks.report.sections import Section, Table, Text
from thyroflow.tasks.scoring.score import Status


@flow(name="explain", flow_run_name="explain {study}", validate_parameters=False)
def explain(study: str, score: Private[ScoreRecord], out: Private[Path]) -> None:
    """Explain a score with the version that gave it."""
    with open_run(study) as run:
        row, page = score.value, out.value
        sections, overlays = [_summary(run, row)], list[Overlay]()
        if row.status is not Status.REJECTED:
            version = load_version(run, row.version)
            sections += _reasons(run, version, row)
            (case,) = version.extraction.identify([version.recall(row.record, row.origin)])
            if case.located and case.digests == row.record.digests:
                overlays += version.extraction.draw(version.extraction.extract([case]))[0]
        write_attachments(overlays, page.parent, page.stem)
        lead = f"Study {study}, patient {row.patient_id}."
        write_text(page, render_page(f"Case {row.case_id}", lead, sections, overlays))


def _summary(run: RunContext, row: ScoreRecord) -> Section:
    score, history = row.score, run.promotions()
    when = f"{row.at.astimezone(zone_of(run.study)):%Y-%m-%d %H:%M}"
    outcome = f"gave a risk of {score.risk:.3f}" if score.risk is not None else "gave no risk"
    texts = [
        f"Version {row.version} was withdrawn: do not rely on this score."
        if row.version in history.withdrawn
        else None,
        f"On {when}, version {row.version} {outcome} ({score.status}). {score.reason}",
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


@stage("explain")
def _reasons(run: RunContext, version: LoadedVersion, row: ScoreRecord) -> list[Section]:
    scorer, case = version.scorer, version.recall(row.record, row.origin)
    if scorer.model.heavy:
        (case,) = version.extraction.extract([case])
    else:
        # The ledger has the very values that were scored, whatever became of the files.
        with run.read() as tx:
            values = {k: v for k, v in stored_values(tx, row).items() if isinstance(v, int | float)}
        case = replace(case, features=Features(values), problem=None)
    if case.problem:
        return [Section(title="Why", blocks=(Text(text=case.problem),))]
    data = scorer.dataset([case])
    return explanation_sections(scorer.model, scorer.manifest.profile, data, row.risk)
