"""Judging all that training does, on patients who were left out of it one fold at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.learner import Risks
from thyroflow.tasks.learners.folds import join_folds, patient_folds, splits
from thyroflow.tasks.scoring.scorer import Predict, Scored, Scorer

FOLDS = 5


def cross_validate(
    fit: Callable[[int, Ints], Scorer],
    cases: Sequence[Case],
    patients: Sequence[int],
    seed: int,
    predict: Predict | None = None,
) -> Scored:
    """Each case's row from `fit(fold, rows)`, whose rows hold no case of its patient.

    There is one round of folds. A mean over several would judge an ensemble, which does better
    than the single model that is served.
    """
    outcome = np.array([case.outcome for case in cases], dtype=bool)
    folds = patient_folds(outcome, np.array(patients), folds=FOLDS, seed=seed)
    parts, order = list[Scored](), list[int]()
    for fold, (training, left_out) in enumerate(splits(folds)):
        try:
            scorer = fit(fold, training)
        except InputError as error:
            raise InputError(
                f"Cross-validation leaves out one patient in {FOLDS}. Without them: {error}"
            ) from None
        parts.append(scorer.score([cases[row] for row in left_out], predict))
        order += left_out.tolist()

    def compared(name: str) -> Floats:
        blanks = (np.full(len(part.scores), np.nan) for part in parts)
        found = [p.risks.compared.get(name, blank) for p, blank in zip(parts, blanks, strict=True)]
        return np.asarray(join_folds(folds, found)[0])

    scores = [score for part in parts for score in part.scores]
    names = dict.fromkeys(name for part in parts for name in part.risks.compared)
    risk = join_folds(folds, [part.risks.risk for part in parts])[0]
    return Scored(
        [scores[at] for at in np.argsort(order)],
        Risks(risk, {name: compared(name) for name in names}),
    )
