"""Studies on the public data sets. Each reads the data where it lies."""

import json

import pandas as pd

from tests.flows.studies import Files


def xi2022(folder, data, **options):
    """Returns the study, and a few cases to score."""
    table = data / "clinical-xi2022/thyroid_clean.csv"
    cohort = """outcome = "mal"
covariates = ["*"]
categorical = ["site", "echo_strength", "composition"]
columns = {patient_id = "id"}"""
    files = Files.new(folder, "public").write(cohort, table=table, **options)
    return files, pd.read_csv(table).drop(columns="mal").head(12)


def lidc(folder, data, **options):
    table = data / "ct-lidc/cases.csv"
    roots = f"data_roots = [{json.dumps(str(table.parent))}]"
    files = Files.new(folder, "public").write(
        'outcome = "malignant"', method="ct-nomogram", table=table, schedule=roots, **options
    )
    return files, absolute(table, "image", "mask").head(12)


def absolute(table, *columns):
    cases = pd.read_csv(table, dtype=str)
    return cases.assign(**{name: f"{table.parent}/" + cases[name] for name in columns})
