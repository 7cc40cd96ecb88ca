from datetime import date
from pathlib import Path

import pytest

from tests.tasks.study.studies import refusal, save
from thyroflow.tasks.study.file import load_study
from thyroflow.tasks.tables.options import Range, Strata

SMALLEST = """name = "small-nodules"
method = "clinical"
[cohort]
table = "tables/new.csv"  # it's the "real" one
outcome = "Größe"
covariates = ["age"]
"""


def load(folder, text):
    return load_study(save(folder, text, "study.toml"))


def test_defaults(tmp_path):
    study = load(tmp_path, SMALLEST)
    assert study.cohort.table == tmp_path / "tables" / "new.csv"
    assert (study.schedule.inbox, study.schedule.outbox) == (
        tmp_path / "inbox",
        tmp_path / "scores",
    )
    assert (study.learner_name, study.thresholds.rules) == ("logistic", ("youden",))
    assert (study.cohort.outcome, study.path) == ("Größe", tmp_path / "study.toml")


TWINS = {
    "a mark": SMALLEST.encode("utf-8-sig"),
    "utf-16": SMALLEST.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": SMALLEST.encode("cp1252"),
    "a backslash before n": SMALLEST.replace("/", "\\"),
    "a backslash before t": SMALLEST.replace("tables/", ".\\tables\\"),
    "doubled backslashes": SMALLEST.replace("/", "\\\\"),
    "a literal string": SMALLEST.replace('"tables/new.csv"', "'tables\\new.csv'"),
    "curly quotes": SMALLEST.replace('"age"', "“age”").replace('"clinical"', "‘clinical’"),
    "hard spaces": SMALLEST.replace(" = ", "\u00a0=\u00a0"),
    "escapes": SMALLEST.replace("ö", "\\u00f6"),
    "one value for a list": SMALLEST.replace('["age"]', '"age"'),
    "capitals": SMALLEST.replace("clinical", "Clinical"),
}


@pytest.mark.parametrize("twin", TWINS)
def test_twins_load_the_same(tmp_path, twin):
    assert load(tmp_path, TWINS[twin]) == load(tmp_path, SMALLEST)


def test_every_section(tmp_path):
    study = load(
        tmp_path,
        SMALLEST
        + """positive = [5, true, "Suspicious "]
strata = { column = "age", cuts = 55 }
eligible = { size = { max = 10 }, bethesda = 3 }
[holdout]
date = "exam"
from = "1 Jan 2025"
[model]
seed = 3
[thresholds]
rules = ["Youden", "sensitivity: 0.95", "youden"]
fixed = { ">= 55" = 0.4 }
serve_strata = "<55"
[schedule]
timezone = "asia/seoul"
retrain = "0 4 * * thu"
data_roots = ["..\\\\pacs", "s3://bucket/scans", "~/scans"]
""",
    )
    assert study.cohort.positive == ("5", "TRUE", "Suspicious")
    assert study.cohort.strata == Strata(column="age", cuts=(55,))
    assert study.cohort.eligible == {"size": Range(max=10), "bethesda": ("3",)}
    assert (study.holdout.start, study.learner.seed) == (date(2025, 1, 1), 3)
    assert study.thresholds.rules == ("youden", "sensitivity:0.95")
    assert (study.thresholds.fixed, study.thresholds.serve_strata) == ({"≥55": 0.4}, ("<55",))
    assert study.schedule.timezone == "Asia/Seoul"
    assert study.schedule.data_roots == (
        str(tmp_path.parent / "pacs"),
        "s3://bucket/scans",
        str(Path.home().resolve() / "scans"),
    )


@pytest.mark.parametrize(
    ("added", "cause"),
    [
        ("positve = 1", '[cohort] positve: There is no such key. Did you mean "positive"?'),
        (
            "eligible = { x = { maximum = 1, mx = 1 } }",
            'eligible.x.mx: There is no such key. Did you mean "max"?',
        ),
        ("eligible = { x = { min = 2, max = 1 } }", "min (2) is above max (1)"),
        ("eligible = { x = [] }", "[cohort] eligible.x = []"),
        ('ratios = { r = ["a"] }', "r needs two columns"),
        ('ratios = { r = ["a", "größe"] }', "größe is the outcome"),
        ('strata = "patient_id"', "patient_id is an ID"),
        ('columns = { patient_id = "Age" }', "covariates: age is an ID"),
        ('positive = "a"\nnegative = ["A"]', '"A" is positive too'),
        ("seed = 1", "belongs under [model]"),
        ('decimal = ";"', "[cohort] decimal = ';'"),
        ("[holdot]", 'Did you mean "holdout"?'),
        ("[holdout]\nshare = 30", "[holdout] share = 30: It should be less than 1."),
        ('[holdout]\ndate = "exam"', "date and from go together"),
        ('[holdout]\ndate = "exam"\nfrom = "01/02/2025"', "not one clear day"),
        ('[holdout]\nvalues = "B"', "column and values go together"),
        ('[holdout]\ncolumn = "site"\nvalues = "B"\nshare = 0.2', "Remove share"),
        ('[holdout]\ncolumn = "größe"\nvalues = 1', "is the outcome"),
        ("[features]\nbins = 2", "[features] bins: There is no such key. This section takes none."),
        ("[model]\nsead = 2", 'sead: There is no such key. Did you mean "seed"?'),
        ('[model]\nlerner = "svm"', 'Did you mean "learner"?'),
        ('[model]\nlearner = "forrest"', "forest"),
        ("[model]\nper_stratum = true", "strata under [cohort]"),
        ('[thresholds]\nrules = "yoden"', 'Did you mean "youden"?'),
        ("[thresholds]\nrules = []", "at least one rule"),
        ("[thresholds]\nfixed = { AUS = 0.5 }", "Set strata"),
        (
            'strata = { column = "age", cuts = 55 }\n[thresholds]\nserve_strata = "old"',
            '"<55", "≥55"',
        ),
        ("[gate]\nmin_auc = nan", "[gate] min_auc"),
        ('[schedule]\nscore = "nightly"', '"0 2 * * *"'),
        ('[schedule]\nscore = "@daily"', '"0 2 * * *"'),
        ('[schedule]\nscore = "0 2 30 2 *"', "ever comes due"),
        ('[schedule]\nretrain = "0 0 2 * * *"', "[schedule] retrain"),
        ('[schedule]\ntimezone = "Seoul"', 'Did you mean "Asia/Seoul"?'),
        ('[schedule]\noutbox = "inbox/done"', "inside the inbox"),
        ('[schedule]\ninbox = "tables"', "holds the cohort"),
        ('[schedule]\ninbox = "D:\\new"', "Windows machine"),
        ('[schedule]\ninbox = "s3://bucket"', "disk of this machine"),
        ("one_case_per_patient = True", "study.toml line 7: Invalid value"),
        ('outcome = "x"\n', "study.toml line 7"),
    ],
)
def test_a_problem_is_named(tmp_path, added, cause):
    assert cause in refusal(load, tmp_path, SMALLEST + added)


@pytest.mark.parametrize("name", ["", "two words", "a/b", "..", "a@b", "-a", "x" * 61])
def test_a_name_must_be_safe_everywhere(tmp_path, name):
    assert "study.toml: name" in refusal(load, tmp_path, SMALLEST.replace("small-nodules", name))


def test_every_problem_at_once(tmp_path):
    text = 'method = "clinicl"\n[cohort]\ntable = 3\n[gate]\nmin_auk = 1\n[schedule]\nscore = "x"'
    first, *lines = refusal(load, tmp_path, text).splitlines()
    assert first == "study.toml has 6 problems:"
    assert [line.split()[0] for line in lines] == [
        *("name", "method", "[cohort]", "[cohort]", "[gate]", "[schedule]")
    ]


def test_features_are_read_like_the_other_sections(tmp_path):
    text = SMALLEST.replace("clinical", "ct-nomogram") + "[features]\n"
    assert load(tmp_path, text + 'phases = "arterial"').extractor.phases == ("arterial",)
    assert refusal(load, tmp_path, text + 'normalise = "x"\nbin_widht = 3').splitlines()[1:] == [
        '  [features] bin_widht: There is no such key. Did you mean "bin_width"?',
        "  [features] normalise = 'x': It should be true or false, or 'region'.",
    ]


def test_a_clinical_study_needs_covariates(tmp_path):
    assert "covariates is missing" in refusal(load, tmp_path, SMALLEST.partition("covariates")[0])


def test_a_missing_file(tmp_path):
    assert "There is no study file" in refusal(load_study, tmp_path / "study.toml")
