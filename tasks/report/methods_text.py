"""A paragraph for a paper's methods, from what the run did."""

import json
from dataclasses import dataclass

from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.core.text import listed
from thyroflow.tasks.evaluation.rules import parse_rule
from thyroflow.tasks.report.validation_run import Validation

_FEATURES = {
    "ct-nomogram": "radiomics features of the outlined region on CT",
    "ultrasound-radiomics": "features of the nodule and its surroundings on ultrasound",
    "cytomorphometry": "measurements of the nuclei and cytoplasm in smears",
    "cytology-cnn": "patches of the cytology images",
}
_LEARNERS = {
    "logistic": "the mean of the ridge-penalised logistic regressions of repeated cross-validation",
    "lasso-nomogram": "a logistic regression of the screened covariates and a signature that "
    "LASSO chose from the features with ANOVA p < 0.05",
    "stepwise": "a logistic regression that added predictors at p < 0.05 and removed them at "
    "p > 0.10, after a screen by ANOVA",
    "equation": "a given logistic equation, whose coefficients were not estimated here",
    "forest": "a random forest with Platt's scaling",
    "xgboost": "gradient-boosted trees with Platt's scaling",
    "svm": "a support vector machine with a radial kernel and Platt's scaling",
    "mlp": "a neural network of one hidden layer with Platt's scaling",
    "consensus-svm": "a support vector machine with Platt's scaling, on the features that most "
    "often survived a rank-sum test, a genetic algorithm and a sparse fit in bootstraps",
    "patch-network": "convolutional networks that map the risk of each patch, and a calibrated "
    "classifier of those maps",
}
_RULES = {
    "youden": "maximised Youden's index",
    "closest": "lay nearest the top left corner of the ROC curve",
    "max-f1": "maximised the F1 score",
    "sensitivity": "had the best specificity at a sensitivity of at least {:.0%}",
    "specificity": "had the best sensitivity at a specificity of at least {:.0%}",
}


@dataclass(frozen=True)
class Methods:
    """A sentence or two on each topic, which the checklist quotes as well."""

    participants: str
    outcome: str
    predictors: str
    blanks: str
    model: str
    design: str
    threshold: str
    statistics: str
    software: str

    @property
    def paragraph(self) -> str:
        return " ".join(filter(None, vars(self).values()))


def methods_of(v: Validation) -> Methods:
    settings = v.provenance
    positive = _listed_setting(settings.get("cohort.positive")) or "1 or yes"
    return Methods(
        participants=_participants(v),
        outcome=f'The outcome was "{settings.get("cohort.outcome", "the diagnosis")}", counted as '
        f"positive for {positive}.",
        predictors=_predictors(v),
        blanks="A case with a missing value in the equation got no risk."
        if v.learner == "equation"
        else "Missing values were replaced by the median or the commonest category of the "
        "training patients, and a case that lacked most of its covariates was rejected.",
        model=_model(v),
        design=_design(v),
        threshold=_threshold(v),
        statistics=_statistics(v),
        software=f"The analysis used thyroflow {settings.get('package.thyroflow', '')}".strip()
        + ".",
    )


def counted(cases: Labelled) -> str:
    return (
        f"{len(cases):,} cases of {len(set(cases.patients)):,} patients "
        f"({int(cases.outcome.sum()):,} cases positive)"
    )


def _listed_setting(setting: str | None) -> str:
    """MLflow cuts a long setting short, and it is then no longer JSON."""
    try:
        return listed(map(str, json.loads(setting or "[]")))
    except ValueError:
        return str(setting)


def _participants(v: Validation) -> str:
    judged = counted(v.evidence.cases)
    if v.training is None:
        text = f"The model was evaluated on {judged}."
    elif v.evidence.cross_validated:
        text = f"The model was developed and evaluated on {judged}."
    else:
        text = f"The model was developed on {counted(v.training)} and evaluated on {judged}."
    if eligible := _listed_setting(v.provenance.get("cohort.eligible")):
        text += f" Eligibility was limited by {eligible}."
    if abstained := int((~v.evidence.served).sum()):
        text += f" It gave no risk for {abstained:,} of the evaluated cases, which are left out."
    return text


def _predictors(v: Validation) -> str:
    data = (v.training or v.evidence.cases).data
    parts = [listed(data.covariates, 20)] if data.covariates else []
    if kind := _FEATURES.get(v.method):
        parts.append(
            f"{len(data.features):,} {kind}" if data.features and not data.arrays else kind
        )
    return f"The candidate predictors were {', and '.join(parts)}." if parts else ""


def _model(v: Validation) -> str:
    text = f"The model was {_LEARNERS.get(v.learner, v.learner)}."
    if "model.candidates" in v.provenance:
        text = "The model was chosen among candidates by their AUC on the same folds."
    if "features.encoder" in v.provenance and v.learner == "consensus-svm":
        text += (
            " It was joined, by out-of-fold scores, with a second one on a frozen vision "
            "transformer's embedding of the nodule."
        )
    if "outline.backbone" in v.provenance:
        text += " A network learnt from the training patients' outlines to draw missing ones."
    if "model.per_stratum" in v.provenance:
        text += " One was fitted in each stratum."
    if "recalibration.of" in v.provenance:
        text += (
            " It was recalibrated by refitting its intercept, and its slope if the 95% interval "
            "of the calibration slope excluded 1."
        )
    return text


def _design(v: Validation) -> str:
    if v.evidence.cross_validated:
        steps = "Every step of fitting, with selection, calibration and the choice of thresholds,"
        if "recalibration.of" in v.provenance:
            steps = "The recalibration, with the choice of thresholds,"
        return (
            f"{steps} was repeated inside five-fold cross-validation by patient, whose left-out "
            "predictions were pooled; the final model was fitted on all patients."
        )
    if not v.on_holdout:
        return "The model and its thresholds were fixed before they met these patients."
    how = "at random, balanced by outcome"
    if column := v.provenance.get("holdout.column") or v.provenance.get("holdout.date"):
        how = f"by {column}"
    elif v.provenance.get("holdout.share") == "0.0":
        how = "by entering the study after its first cohort"
    return (
        f"Patients were assigned to the hold-out {how}, and had no part in imputation, selection, "
        "fitting, calibration or the choice of thresholds."
    )


def _threshold(v: Validation) -> str:
    rule, point = parse_rule(v.thresholds.rules[0]), v.thresholds.overall[0]
    if rule.kind == "fixed":
        return f"The threshold was set beforehand, at {point.threshold:.3f}."
    which = f"The threshold ({point.threshold:.3f})"
    if v.thresholds.strata is not None:
        which = "In each stratum the threshold"
    return f"{which} {_RULES[rule.kind].format(rule.level)} on the out-of-fold risks in training."


def _statistics(v: Validation) -> str:
    text = (
        "Discrimination was measured by the AUC, calibration by its intercept, its slope and the "
        "ratio of observed to expected cases, and clinical value by net benefit. Intervals are 95% "
        "and allow for patients with several cases, for the AUC by Obuchowski's form of DeLong's "
        "method."
    )
    if v.report.compare:
        text += f" The model was compared with {listed(v.report.compare)} by DeLong's paired test."
    return text
