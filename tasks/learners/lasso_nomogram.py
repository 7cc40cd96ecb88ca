"""The learner `lasso-nomogram`."""

from collections.abc import Sequence

from pydantic import Field

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.learners.calibration import Calibration
from thyroflow.tasks.learners.cross_validation import cross_validate
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.folds import gather
from thyroflow.tasks.learners.nomogram import NomogramModel, divide, fit_nomogram
from thyroflow.tasks.learners.table_learner import TableFit, TableLearner
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.report.sections import Section

RAD_SCORE_ALONE = "Rad-score alone"


class LassoNomogram(TableLearner):
    """A LASSO signature of the features, joined with the covariates in a logistic model."""

    repeats: int = Field(2, ge=1, le=1000)
    """How often the patients are dealt into folds."""

    def fit_design(self, design: Design, folds: Ints, executor: Executor) -> TableFit:
        held_out = cross_validate(self._fold, design, folds, executor)
        scores, rad_scores = (gather(folds, each) for each in zip(*held_out, strict=True))
        nomogram = fit_nomogram(design, self.seed)
        flat = nomogram.flattened()
        calibration = Calibration.fit_if_needed(scores, design.outcome)
        signature = TableModel(
            nomogram.signature.selected.preparation,
            nomogram.signature.formula,
            Calibration.fit(rad_scores, design.outcome),
        )
        mixed = design.is_feature.any() and not design.is_feature.all()
        compared = {RAD_SCORE_ALONE: signature} if mixed else {}
        model = NomogramModel(
            flat.preparation, flat.estimator, calibration, compared, signature=signature
        )

        def sections(out_of_fold: OutOfFold) -> Sequence[Section]:
            from thyroflow.tasks.learners.sections.nomogram import nomogram_section
            from thyroflow.tasks.learners.sections.signature import signature_section

            pool, _ = divide(design)
            return [
                signature_section(nomogram.signature, pool, rad_scores.mean(axis=0)),
                nomogram_section(nomogram, model, design, out_of_fold),
            ]

        risks = {n: m.calibration.apply(rad_scores).mean(axis=0) for n, m in compared.items()}
        return TableFit(model, calibration.apply(scores), sections, risks)

    def _fold(self, training: Design, held_out: Design) -> tuple[Floats, Floats]:
        return fit_nomogram(training, self.seed).score(*divide(held_out))
