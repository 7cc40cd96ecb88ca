"""What `check` foresees, and where each command sends the user next."""

import shlex

import pytest

from tests.flows.studies import checks, cli, clinical_study, patients, spoken
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps.provenance import recipe_of, settings_of


def next_command(said):
    last = said.strip().splitlines()[-1]
    return shlex.split(last)[2:] if last.startswith("Next: thyroflow") else None


@pytest.mark.parametrize(
    ("cohort", "words", "check"),
    [
        (
            patients(400, 0).assign(age=lambda t: t.age.where(t.index % 4 > 0, "old")),
            "coverage check would fail",
            "coverage",
        ),
        (patients(90, 0), "Set share = 0", "sample"),
    ],
)
def test_check_foresees_what_stops_the_gate(tmp_path, cohort, words, check):
    files = clinical_study(tmp_path, cohort)
    said = spoken("check", files.study)
    assert words in said and "large enough" not in said and next_command(said) is None
    assert checks(cli("train", files.study, code=3))[check] != "pass"


def test_each_next_line_leads_on_as_written(tmp_path):
    files = clinical_study(tmp_path, patients(110, 0), more="[holdout]\nshare = 0")
    new = files.save("new.csv", patients(5, 1))
    command, taken = ["check", files.study, new], []
    while command[0] != "serve":
        taken.append(command[0])
        command = next_command(spoken(*command))
    assert taken == ["check", "check", "train"]
    assert next_command(spoken("check", files.study))[0] == "status"
    assert next_command(spoken("check", files.study, new))[0] == "score"


def test_a_site_where_the_model_abstains_learns_how_it_would_have_done(files):
    site = patients(200, 3)
    result = api.validate(files.study, site.assign(size_mm=site.size_mm / 100))
    assert (result.verdict, result.cases.abstained) == ("fail", len(site))
    found = result.abstentions
    assert (found.positive, found.negative) == (site.malignant.sum(), (1 - site.malignant).sum())
    assert found.auc.low > 0.7 and found.detail in result.notes


def test_the_digests_follow_the_cohort_and_the_weights(files, reports):
    files.edit("repeats = 3", "repeats = 3\nseed = 4")
    api.train(files.study)
    first, second = (report.provenance for report in reports[-2:])
    assert first["cohort.digest"] == second["cohort.digest"]
    assert first["training.digest"] != second["training.digest"]

    weights = files.folder / "weights" / "model.safetensors"
    weights.parent.mkdir()
    files.save("cohort.csv", patients(40, 0).assign(image="cell.png"))
    files.write('outcome = "malignant"', method="cytology-cnn", more='[model]\nweights = "weights"')
    recipes = []
    for content in (b"one", b"other", b"one"):
        weights.write_bytes(content)
        recipes.append(recipe_of(settings_of(StudyContext.open(files.study))))
    assert recipes[0] == recipes[2] != recipes[1]
