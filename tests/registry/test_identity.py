"""Twins are found, and distinct patients stay apart."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.twins import identities, joined_share, picture_rates, row_rates, tables
from thyroflow.registry.identity import Identity, link
from thyroflow.tasks.synthetic import clinical
from thyroflow.tasks.twins.pictures import same_pictures, sketch


def test_ids_are_one_but_for_case_spacing_and_zeros():
    names = ["0000007", "7", "7.0", " 07", "70", "P-007", "p - 7", "P-700", "0", "00"]
    assert link([Identity(name) for name in names]) == [0, 0, 0, 0, 1, 2, 2, 3, 4, 4]


@pytest.mark.parametrize("columns", [3, 5, 8])
def test_synthetic_patients_are_nobodys_twins(columns):
    for seed in range(10):
        table = clinical.generate(Path(), 400, seed).drop(columns="case_id").iloc[:, :columns]
        assert joined_share(identities(table, "patient_id")) == 0


def test_columns_that_repeat_each_other_are_no_further_evidence():
    table = clinical.generate(Path(), 800, 0)[["patient_id", "age", "sex", "size_mm"]]
    table = table.eval("born = 2025 - age\nsize_cm = size_mm / 10\nvolume = size_mm ** 3")
    assert joined_share(identities(table, "patient_id")) == 0


def test_blank_and_unreadable_pictures_are_like_no_other():
    noise = sketch(np.random.default_rng(0).random((50, 70)))
    blank = sketch(np.full((50, 70, 3), 200, np.uint8))
    assert list(same_pictures([blank, noise, b"", blank, b"", noise])) == [(1, 5)]


def test_copied_rows_of_a_real_cohort_are_found_and_its_patients_stay_apart(data):
    rates = row_rates(*tables(data)["clinical-duke"])
    assert rates.pop("distinct joined") < 0.01
    assert min(rates.values()) > 0.99


@pytest.mark.slow
def test_copies_of_real_scans_are_found_and_distinct_nodules_stay_apart(data):
    files = sorted((data / "ultrasound-tn5000" / "images").iterdir())
    rates = picture_rates(files, "ultrasound-radiomics", every=10)
    assert rates["distinct joined"] < 0.005 and rates["copies found"] >= 0.99
