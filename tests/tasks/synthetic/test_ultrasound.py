import numpy as np
import pandas as pd
import pytest

from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.evaluation.auc import auc_interval
from thyroflow.tasks.learners.consensus import ConsensusSvm
from thyroflow.tasks.synthetic import demo_of
from thyroflow.tasks.ultrasound.extractor import BOX, UltrasoundRadiomics

DEMO = demo_of("ultrasound-radiomics")
FILES = ["image", "thyroid_mask", "muscle_mask"]


def test_a_seed_fixes_the_cohort_and_two_seeds_share_nothing(tmp_path):
    first, again, other = (
        DEMO.generate(tmp_path / name, 5, seed) for name, seed in (("a", 1), ("b", 1), ("a", 2))
    )
    assert first.equals(again)
    for path in first[FILES].to_numpy().flat:
        assert (tmp_path / "a" / path).read_bytes() == (tmp_path / "b" / path).read_bytes()
    for column in ("case_id", "patient_id", "image"):
        assert not set(first[column]) & set(other[column])


@pytest.mark.slow
def test_the_demo_cohort_can_be_learnt(tmp_path):
    table = DEMO.generate(tmp_path, DEMO.patients, 0)
    features = pd.DataFrame(
        UltrasoundRadiomics()
        .extract(
            Inputs(
                {name: tmp_path / row[name] for name in FILES},
                {n: row[n] for n in (*BOX, "pixel_mm")},
            )
        )
        .values
        for row in table.to_dict("records")
    )
    data = Dataset(features.join(table[list(DEMO.covariates)]), DEMO.covariates, tuple(features))
    cases = Labelled(data, table.malignant.to_numpy() == 1, np.arange(len(table)))
    training, held_out = (cases.take(rows) for rows in np.split(cases.patients, [240]))
    risk = ConsensusSvm().fit(training, SerialExecutor()).model.predict(held_out.data).risk
    assert auc_interval(held_out.outcome, risk, held_out.patients).low > 0.7
