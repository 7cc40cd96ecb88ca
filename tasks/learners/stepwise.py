"""The learner `stepwise`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.learners.calibration import Calibration
from thyroflow.tasks.learners.cross_validation import cross_validate
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.estimators import Linear
from thyroflow.tasks.learners.folds import gather
from thyroflow.tasks.learners.preparation import Prepared, prepare
from thyroflow.tasks.learners.regression import fit_logistic
from thyroflow.tasks.learners.screening import anova, column_numbers, screened
from thyroflow.tasks.learners.selection import Step, select_stepwise
from thyroflow.tasks.learners.table_learner import TableFit, TableLearner
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.report.sections import Section


@dataclass(frozen=True)
class Selection:
    screened: tuple[str, ...]
    """The columns that passed the screen, which the steps name by number."""
    steps: Sequence[Step]
    selected: Prepared
    linear: Linear


class Stepwise(TableLearner):
    """Logistic regression on the columns that pass an ANOVA screen and stepwise selection."""

    def fit_design(self, design: Design, folds: Ints, executor: Executor) -> TableFit:
        fits = cross_validate(_fold, design, folds, executor)
        scores = gather(folds, [scores for scores, _ in fits])
        selection = _select(design)
        calibration = Calibration.fit_if_needed(scores, design.outcome)
        model = TableModel(selection.selected.preparation, selection.linear, calibration)

        def sections(_: OutOfFold) -> Sequence[Section]:
            from thyroflow.tasks.learners.sections.stepwise import stepwise_section

            counts = Counter(column for _, columns in fits for column in columns)
            shares = {column: count / len(fits) for column, count in counts.items()}
            return [stepwise_section(selection, model, design, shares)]

        return TableFit(model, calibration.apply(scores), sections)

    def described_columns(self, design: Design, model: TableModel) -> Sequence[str]:
        whole = prepare(design)
        by_p = whole.preparation.keep(np.argsort(anova(whole, design.outcome), kind="stable"))
        return tuple(dict.fromkeys((*model.inputs, *by_p.columns)))


def _select(design: Design) -> Selection:
    passed = screened(prepare(design), design.outcome)
    column = column_numbers(passed.preparation.terms)
    inside, steps = select_stepwise(passed.x, column, design.outcome)
    selected = passed.keep(np.flatnonzero(inside))
    # Penalised like `logistic`, since selection goes looking for separation.
    linear = Linear.of(fit_logistic(selected.x, design.outcome))
    return Selection(passed.preparation.columns, steps, selected, linear)


def _fold(training: Design, held_out: Design) -> tuple[Floats, tuple[str, ...]]:
    fit = _select(training)
    return fit.linear.score(fit.selected.apply(held_out)), fit.selected.preparation.columns
