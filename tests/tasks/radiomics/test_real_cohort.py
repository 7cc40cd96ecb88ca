import pandas as pd
import pytest

from tests.tasks.radiomics.cohorts import judged, labelled
from thyroflow.tasks.evaluation.verdict import Verdict
from thyroflow.tasks.radiomics.extractor import CtRadiomics


@pytest.mark.slow
def test_every_lung_nodule_is_measured_and_the_model_passes_the_gate(data):
    folder = data / "ct-lidc"
    cases = labelled(pd.read_csv(folder / "cases.csv"), folder, CtRadiomics(), ())
    assert cases.data.table.dropna().shape == (668, 1409)
    judgement = judged(cases)
    assert judgement.verdict == Verdict.PASS
    assert judgement.auc.value >= 0.89
