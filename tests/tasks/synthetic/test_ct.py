import pytest

from tests.tasks.radiomics.cohorts import judged, labelled
from thyroflow.tasks.evaluation.verdict import Verdict
from thyroflow.tasks.radiomics.extractor import CtRadiomics
from thyroflow.tasks.synthetic import demo_of

DEMO = demo_of("ct-nomogram")


def test_a_seed_fixes_the_cohort_and_other_readers_outline_only_some(tmp_path):
    table = DEMO.generate(tmp_path / "first", 7, 1)
    assert table.equals(DEMO.generate(tmp_path / "second", 7, 1))
    for written in (tmp_path / "first/ct").iterdir():
        assert written.read_bytes() == (tmp_path / "second/ct" / written.name).read_bytes()
    assert list(table.arterial_second_mask != "") == [True, *[False] * 5, True]
    assert set(DEMO.generate(tmp_path, 2, 2).patient_id).isdisjoint(table.patient_id)


@pytest.mark.slow
def test_the_demo_cohort_passes_the_gate(tmp_path):
    table = DEMO.generate(tmp_path, DEMO.patients, 0).astype({"age": float, "tirads": str})
    extractor = CtRadiomics(phases=["unenhanced", "arterial"])
    assert judged(labelled(table, tmp_path, extractor, DEMO.covariates)).verdict == Verdict.PASS
