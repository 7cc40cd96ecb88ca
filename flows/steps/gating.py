"""From a version and a cohort to a verdict, its report, and their records."""

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from thyroflow.flows.results import Cases, Gated
from thyroflow.flows.session import Session
from thyroflow.flows.steps.evidence import Findings, Trial, weigh
from thyroflow.infra.storage.atomic import draft_folder, reporting_full_disk
from thyroflow.registry import schema
from thyroflow.registry.identity import Mark
from thyroflow.registry.ledger import Book
from thyroflow.registry.promotion import Reign
from thyroflow.registry.tracking import Run
from thyroflow.registry.versions import find_version, looks, trained_on
from thyroflow.tasks.core.dataset import Floats, Labelled
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.gate import judge
from thyroflow.tasks.report.model_sections import validation_sections
from thyroflow.tasks.report.sections import Section
from thyroflow.tasks.report.validation import Validation, write_report
from thyroflow.tasks.scoring.feature_table import Measured
from thyroflow.tasks.scoring.scorer import Scorer


@dataclass(frozen=True)
class Contender:
    """A version before the gate."""

    number: int
    scorer: Scorer
    learner: str
    run: Run
    trained: Collection[Mark]
    training_cases: int
    sections: Sequence[Section]
    replay: Callable[[Sequence[Measured], Floats], float]
    """How far the version that MLflow holds is from these risks."""
    training: Labelled | None = None
    out_of_fold: OutOfFold | None = None
    """With `training`, known only to the run that fitted it."""

    @classmethod
    def stored(cls, session: Session, number: int) -> "Contender":
        with session.desk.read() as book:
            version, trained = find_version(book, number), trained_on(book, number)
        scorer, run = session.load(number), Run(session.mlflow, version.mlflow_run)
        return cls(
            number,
            scorer,
            version.learner,
            run,
            trained,
            version.training_cases,
            run.sections(),
            replay=lambda *_: scorer.sample_error,
        )


@dataclass(frozen=True)
class Judged:
    result: Gated
    record: Callable[[Book], object]
    """Appends the verdict, in a transaction of the caller's."""


def gate(
    session: Session,
    contender: Contender,
    trial: Trial,
    counts: Mapping[str, int],
    notes: Sequence[str] = (),
) -> Judged:
    desk, number, limits = session.desk, contender.number, session.desk.study.gate
    with desk.read() as book:
        reign = Reign.of(book)
        tried = looks(book, number, trial.digest, holdout=trial.source is None)
    rival = None if reign.champion == number else reign.champion
    findings = weigh(session, contender.scorer, contender.trained, rival, trial, contender.replay)
    evidence, manifest = findings.evidence, contender.scorer.manifest
    judgement = judge(evidence, limits)
    notes = [*notes, *_notes(findings, trial), *filter(None, [reign.override_of(number)])]
    flow = {
        **counts,
        "left out as trained on": findings.left_out,
        "judged": len(evidence.cases),
    }
    flow.setdefault("rejected", evidence.rejected)
    cohort = "holdout" if trial.source is None else f"cohort-{trial.digest[:8]}"
    validation = Validation(
        study=desk.name,
        version=number,
        method=manifest.method,
        learner=contender.learner,
        cohort="the hold-out" if trial.source is None else cohort.replace("-", " "),
        synthetic=desk.synthetic,
        judgement=judgement,
        limits=limits,
        evidence=evidence,
        thresholds=manifest.thresholds,
        counts={label: n for label, n in flow.items() if n or label in ("rejected", "judged")},
        looks=tried,
        notes=notes,
        training=contender.training,
        out_of_fold=contender.out_of_fold,
        parameters=manifest.parameters,
        sections=[*contender.sections, *_assessed(contender, findings)],
        provenance=_provenance(contender.run),
    )
    report = _publish(session, contender, validation, cohort)
    result = Gated(
        study=desk.name,
        version=number,
        verdict=judgement.verdict,
        promoted=False,
        cases=Cases(
            training=contender.training_cases,
            validation=len(evidence.cases),
            rejected=flow["rejected"],
            abstained=int((~evidence.served).sum()),
            left_out=findings.left_out,
        ),
        counts=flow,
        auc=judgement.auc,
        checks=judgement.checks,
        notes=tuple(notes),
        rejections=tuple(findings.rejected),
        report=report,
    )
    row = {
        "version": number,
        "cohort": trial.digest,
        "source": trial.source,
        "separate_ids": trial.separate_ids,
        "cases": [record.to_json() for record in trial.records],
        "champion": reign.champion,
        "judgement": judgement.model_dump(mode="json"),
        "limits": limits.model_dump(),
        "report": report.relative_to(desk.home.reports).as_posix(),
    }
    return Judged(result, lambda book: book.add(schema.verdicts, **row))


def _assessed(contender: Contender, findings: Findings) -> Sequence[Section]:
    evidence = findings.evidence
    served = evidence.cases.take(evidence.served.nonzero()[0])
    return (
        validation_sections(contender.scorer.model, served) if len(set(served.outcome)) == 2 else ()
    )


def _provenance(run: Run) -> dict[str, str]:
    """Without what is not set, and without the gate's limits, which the report gives itself."""
    return {
        name: value
        for name, value in run.settings().items()
        if value not in ("null", "[]", "{}", "0 values") and not name.startswith("gate.")
    } | {"MLflow run": run.id}


def _notes(findings: Findings, trial: Trial) -> Iterator[str]:
    if not findings.left_out:
        return
    yield (
        f"{findings.left_out} of {len(trial.cases)} cases were left out, because an ID or an "
        "image ties them to patients that this version or the champion was trained on."
    )
    if trial.source and not trial.separate_ids and 2 * findings.left_out > len(trial.cases):
        yield "If this cohort's site numbers its patients on its own, add --separate-ids."


def _publish(session: Session, contender: Contender, validation: Validation, cohort: str) -> Path:
    """Write the report whole or not at all, and copy it and its numbers to MLflow."""
    parent = session.desk.page.parent / f"version-{contender.number}"
    folder = parent / cohort
    if folder.exists():
        folder = parent / f"{cohort}-{uuid.uuid4().hex[:6]}"
    with reporting_full_disk(), draft_folder(parent.parent) as draft:
        (draft / "report").mkdir()
        metrics = write_report(draft / "report", validation)
        parent.mkdir(exist_ok=True)
        (draft / "report").rename(folder)
    prefix = "" if contender.training else f"{folder.name}."
    contender.run.log_metrics({prefix + name: value for name, value in metrics.items()})
    contender.run.log_folder(folder, f"reports/{folder.name}")
    return folder / "report.html"
