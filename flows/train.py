"""The flow `train`: from the cohort to a new version, its verdict and its promotion."""

from prefect import flow

from thyroflow.flows.context import RunContext
from thyroflow.flows.results.versions import ValidationResult
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.cohort import TrainingCohort, assemble_cohort, split_cohort
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.gating import gate
from thyroflow.flows.steps.monitoring import publish
from thyroflow.flows.steps.predictions import training_predictions
from thyroflow.flows.steps.promotion import promote_version, settle
from thyroflow.flows.steps.training import fit, record_version, register, validation_set
from thyroflow.registry import models
from thyroflow.registry.tracking import tracked
from thyroflow.registry.versions import TrainedBy


@flow(name="train", flow_run_name="train {study}")
def train(study: str, promote: bool = False) -> ValidationResult:
    """Fit a new version and gate it on the hold-out. With `promote`, a pass makes it champion."""
    with open_run(study) as run:
        cohort = assemble_cohort(run, Extraction(run.extractor, run.workers))
        result = train_version(run, cohort, TrainedBy.TRAIN)
        if promote:
            result = result.after_promotion(promote_version(run, result.version, run.actor))
        publish(run)
        return result


def train_version(run: RunContext, cohort: TrainingCohort, cause: TrainedBy) -> ValidationResult:
    models.claim(run.mlflow, run.ledger, run.name)
    extraction = Extraction(run.extractor, run.workers)
    split = split_cohort(run, extraction, extraction.extract(cohort.cases))
    with tracked(run.mlflow, run.name) as mlflow_run:
        fitted, split = fit(run, mlflow_run, cohort, split)
        judged = validation_set(run, cohort, split, fitted)
        challenger, digest = register(run, mlflow_run, split, fitted)
        result, verdict, evidence = gate(run, challenger, judged)
        risks = training_predictions(split, fitted, evidence, verdict.cohort)
        record_version(run, cohort, challenger, digest, verdict, risks, cause)
    return settle(run, result).model_copy(
        update={
            "rejections": tuple(f"{case.place}, {case.problem}" for case in split.rejected),
            "out_of_fold_auc": fitted.out_of_fold_auc,
            "inputs_gone": cohort.inputs_gone,
        }
    )
