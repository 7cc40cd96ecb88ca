import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tests.tasks.study.studies import cohort_of
from thyroflow.tasks.study.cohort import suspects
from thyroflow.tasks.synthetic.clinical import DEMO


def test_a_seed_gives_its_own_patients(tmp_path):
    first, again, other = (DEMO.generate(tmp_path, 50, seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert first["patient_id"].nunique() == 50 < len(first) == first["case_id"].nunique()
    assert set(first["patient_id"]).isdisjoint(other["patient_id"])


def test_the_cohort_reads_cleanly_and_can_be_learnt(tmp_path):
    frame = DEMO.generate(tmp_path, DEMO.patients, 0).rename(columns={"malignant": "pathology"})
    settings = f"covariates = {list(DEMO.covariates)}\n{DEMO.settings}"
    cohort = cohort_of(tmp_path, frame.to_csv(index=False), settings)
    assert not any(case.problem for case in cohort.cases)
    assert not (cohort.notes or suspects(cohort))
    values = pd.get_dummies(pd.DataFrame([case.values for case in cohort.cases]))
    model = LogisticRegression(max_iter=1000).fit(values[:600], frame["pathology"][:600])
    assert (
        0.8
        < roc_auc_score(frame["pathology"][600:], model.predict_proba(values[600:])[:, 1])
        < 0.93
    )
