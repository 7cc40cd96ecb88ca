"""The sections that depend on the learner: about its training, a validation, or one case."""

import math
from collections.abc import Sequence

from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.extractor import EMBEDDING
from thyroflow.tasks.core.learner import Fit, Model
from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.learners.candidates import CandidateFindings
from thyroflow.tasks.learners.consensus.joining import JoinedFindings
from thyroflow.tasks.learners.consensus.learner import ConsensusFindings
from thyroflow.tasks.learners.equation import EquationFindings
from thyroflow.tasks.learners.folds import MIN_PATIENTS
from thyroflow.tasks.learners.nomogram import (
    NomogramFindings,
    NomogramModel,
    features_and_covariates,
)
from thyroflow.tasks.learners.nonlinear import NonlinearFindings
from thyroflow.tasks.learners.ridge import MeanFit
from thyroflow.tasks.learners.stepwise import StepwiseFindings
from thyroflow.tasks.learners.table_learner import TableFindings
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.methods.per_stratum import StratumFindings, StratumModels
from thyroflow.tasks.patches.learner import PatchFindings
from thyroflow.tasks.patches.model import PatchModel
from thyroflow.tasks.report.learners.candidates import candidates_section
from thyroflow.tasks.report.learners.consensus import consensus_sections
from thyroflow.tasks.report.learners.explanation import contribution_sections, importance_section
from thyroflow.tasks.report.learners.formula import given_equation_section
from thyroflow.tasks.report.learners.groups import group_sections
from thyroflow.tasks.report.learners.joining import joining_section
from thyroflow.tasks.report.learners.logistic import logistic_sections, stepwise_section
from thyroflow.tasks.report.learners.nomogram import nomogram_section
from thyroflow.tasks.report.learners.reproducibility import reproducibility_sections
from thyroflow.tasks.report.learners.signature import rad_score_sections, signature_section
from thyroflow.tasks.report.patches.comparison import comparison_section
from thyroflow.tasks.report.patches.embeddings import embeddings_section
from thyroflow.tasks.report.patches.explanation import heat_map_section
from thyroflow.tasks.report.patches.loss_curves import loss_curves_section
from thyroflow.tasks.report.patches.risk_bands import risk_bands_section
from thyroflow.tasks.report.percentiles import percentiles_section
from thyroflow.tasks.report.sections import Figure, Section, Table


def training_sections(fit: Fit) -> list[Section]:
    match fit.findings, fit.model:
        case CandidateFindings() as found, _:
            return [candidates_section(found), *training_sections(found.chosen)]
        case StratumFindings(patients, fits), StratumModels() as model:
            overview = Table(
                caption=f"Training patients. A model needs {MIN_PATIENTS} of each outcome.",
                header=("stratum", "positive", "negative", "has a model"),
                rows=tuple((n, *patients[n], "yes" if n in fits else "no") for n in patients),
            )
            own = (s for n in fits for s in _in_stratum(model, n, training_sections(fits[n])))
            return [Section(title="A model per stratum", blocks=(overview,)), *own]
        case EquationFindings(training, groups), TableModel() as model:
            return [
                given_equation_section(model, fit.out_of_fold.risks[0]),
                *group_sections(training, model.inputs if groups else (), groups),
            ]
        case TableFindings() as found, _:
            return [
                *reproducibility_sections(found.training),
                *_table_learner_sections(fit, found),
                *group_sections(found.training, found.described, found.groups),
            ]
        case PatchFindings() as found, _:
            drawn = comparison_section, loss_curves_section, embeddings_section, risk_bands_section
            return [section(found) for section in drawn]
    raise TypeError(f"No section draws {type(fit.findings).__name__}.")


def _table_learner_sections(fit: Fit, findings: TableFindings) -> Sequence[Section]:
    design = findings.design
    match findings.details, fit.model:
        case MeanFit() as found, _:
            return logistic_sections(design.against_commonest(), found)
        case StepwiseFindings() as found, TableModel() as model:
            return [stepwise_section(found, model, design.against_commonest())]
        case NomogramFindings(nomogram, rad_scores), NomogramModel() as model:
            pool, _ = features_and_covariates(design)
            return [
                signature_section(nomogram.signature, pool, rad_scores),
                nomogram_section(nomogram, model, design, fit.out_of_fold),
            ]
        case NonlinearFindings(description, x), TableModel() as model:
            return [importance_section(description, model, x)]
        case ConsensusFindings() as found, _:
            return consensus_sections(found)
        case JoinedFindings(features=ConsensusFindings() as chosen) as found, _:
            return [joining_section(found), *consensus_sections(chosen)]
    raise TypeError(f"No section draws {type(findings.details).__name__}.")


def validation_sections(model: Model, cases: Labelled) -> list[Section]:
    if isinstance(model, StratumModels):
        return [
            section
            for name, own, rows in model.present(cases.data)
            for section in _in_stratum(model, name, validation_sections(own, cases.take(rows)))
        ]
    return rad_score_sections(model, cases) if isinstance(model, NomogramModel) else []


def explanation_sections(
    model: Model, profile: Profile, case: Dataset, risk: float | None
) -> list[Section]:
    """Why the one case in `case` got its risk, and where it lies among the training patients."""
    # A channel of an embedding has no meaning that a reader could check.
    named = [n for n in model.inputs if not (n.startswith(EMBEDDING) and n in case.features)]
    among = percentiles_section(profile, case, named, math.nan if risk is None else risk)
    return [*(() if risk is None else risk_sections(model, profile, case)), among]


def risk_sections(model: Model, profile: Profile, case: Dataset) -> list[Section]:
    match model:
        case StratumModels():
            return [
                section
                for name, own, _ in model.present(case)
                for section in _in_stratum(model, name, risk_sections(own, profile, case))
            ]
        case TableModel():
            return contribution_sections(model, profile, case)
        case PatchModel():
            return [heat_map_section(model, case)]
    raise TypeError(f"No section explains a model of kind {model.kind}.")


def _in_stratum(model: StratumModels, stratum: str, sections: list[Section]) -> list[Section]:
    """Name the stratum in each title, and keep its figures' files apart from the others'."""
    prefix = f"stratum-{list(model.models).index(stratum) + 1}"
    return [
        Section(
            title=f"{section.title}: {stratum}",
            blocks=tuple(
                block.model_copy(update={"name": f"{prefix}-{block.name}"})
                if isinstance(block, Figure)
                else block
                for block in section.blocks
            ),
        )
        for section in sections
    ]
