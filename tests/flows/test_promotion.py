"""Training, the gate, promotion and rollback, through the command line."""

import json
import os
import pwd

import numpy as np
import pandas as pd
import pytest

from tests.flows.studies import checks, cli, clinical_study, new_cases, patients, read, spoken
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.registry.splits import recorded_splits
from thyroflow.registry.versions import trained_on

WEAKER = (r"covariates = .*", 'covariates = ["age", "sex"]')


def mlflow_model(name):
    import mlflow

    with api.services():
        return mlflow.MlflowClient().get_registered_model(name)


def aliases(name):
    return {alias: int(number) for alias, number in mlflow_model(name).aliases.items()}


def test_shuffled_outcomes_are_refused(home, tmp_path):
    cohort = patients(400, 0)
    cohort["malignant"] = np.random.default_rng(0).permutation(cohort["malignant"])
    files = clinical_study(tmp_path, cohort)
    result = cli("train", files.study, "--promote", code=3)
    assert not result["promoted"]
    assert checks(result)["discrimination"] == "fail"
    assert not cli("promote", files.study, code=3)["promoted"]
    assert "no champion" in cli("score", files.study, code=2)["error"]
    assert aliases(files.name) == {}


def test_a_worse_version_needs_an_override_and_a_rollback_undoes_it(champion):
    files = champion
    first = files.save("inbox/first.csv", new_cases(6, 1))
    before = api.score(files.study, first).table
    files.edit(*WEAKER)
    result = cli("train", files.study, "--promote", code=3)
    assert (result["version"], checks(result)["champion"]) == (2, "fail")
    assert cli("status", files.study)["champion"] == 1

    promoted = cli("promote", files.study, "--override", "trying <it>")
    user = pwd.getpwuid(os.getuid()).pw_name
    assert promoted["override"] == f"{user} overrode the gate for version 2: trying <it>"
    assert aliases(files.name) == {"champion": 2}
    for shown in ("status", "history", "score"):
        assert "trying <it>" in spoken(shown, files.study)
    assert set(files.outbox().model_version) == {2}

    first.unlink()
    assert cli("rollback", files.study, "--reason", "worse")["champion"] == 1
    assert aliases(files.name) == {"champion": 1}
    assert cli("score", files.study)["rescored"] == 6
    again = files.outbox().tail(6)
    assert list(again.case_id) == list(before.case_id)
    assert list(again.risk) == list(before.risk)
    assert set(again.model_version) == {1}
    assert cli("score", files.study)["out"] is None
    assert "withdrawn for good" in cli("promote", files.study, "--override", "x", code=2)["error"]
    kinds = [event["kind"] for event in cli("history", files.study)["events"]]
    assert kinds == ["trained", "gated", "promoted"] * 2 + ["withdrawn"]


def test_nobody_changes_sides_when_the_cohort_grows_and_is_sorted(champion):
    files, context = champion, StudyContext.open(champion.study)
    with context.read() as tx:
        before = recorded_splits(tx)
    grown = pd.concat([patients(400, 0), patients(200, 5)]).sort_values("size_mm")
    files.save("cohort.csv", grown)
    files.edit("repeats = 3", "repeats = 3\nseed = 9\n[holdout]\nshare = 0.35")
    api.train(files.study)
    with context.read() as tx:
        after, trained = recorded_splits(tx), trained_on(tx, 2)
    assert len(after) == 600
    assert before.items() <= after.items()
    assert trained == {patient for patient, held_out in after.items() if not held_out}


def test_validation_leaves_out_trained_patients_and_a_failure_stands(champion):
    files = champion
    other = patients(300, 3)
    other["patient_id"] = other.patient_id.str.replace("synthetic-3", "synthetic-0")
    table = files.save("other.csv", other)
    shared = api.validate(files.study, table)
    assert shared.cases.left_out > len(other) / 2
    assert any("--separate-ids" in note for note in shared.notes)
    result = cli("validate", files.study, "--cases", table, "--separate-ids")
    assert (result["cases"]["validation"], result["cases"]["left_out"]) == (len(other), 0)

    api.train(files.study)
    assert aliases(files.name) == {"champion": 1, "challenger": 2}
    inverted = files.save("inverted.csv", patients(200, 4).eval("malignant = 1 - malignant"))
    cli("validate", files.study, "--cases", inverted, code=3)
    assert "did not pass" in cli("promote", files.study, code=3)["refusal"]
    assert aliases(files.name) == {"champion": 1}
    cli("validate", files.study, "--cases", inverted, "--version", 1, code=3)
    assert [alert["kind"] for alert in cli("status", files.study)["alerts"]] == [
        "failed_validation"
    ]


def test_promotion_gates_again_when_the_champion_has_changed(home, tmp_path):
    cohort = patients(600, 0)
    cohort["blurred"] = cohort.tirads + np.random.default_rng(0).normal(size=len(cohort))
    files = clinical_study(tmp_path, cohort)
    api.train(files.study)
    files.edit(r"covariates = .*", 'covariates = ["age", "blurred"]')
    assert api.train(files.study).verdict == "pass"
    cli("promote", files.study, "--version", 1)
    result = cli("promote", files.study, "--version", 2, code=3)
    assert (result["champion"], checks(result)["champion"]) == (1, "fail")


def test_mlflow_holds_the_run_and_gives_the_same_risks(champion, home):
    import mlflow

    files, cases = champion, new_cases(8, 2)
    cases["age"] = cases.age.astype(object)
    cases.loc[0, "age"], cases.loc[1, "size_mm"], cases.loc[2, "age"] = "unknown", 900, None
    files.edit(*WEAKER)  # The study file has no say in what a champion computes.
    cli("score", files.study, files.save("new.csv", cases), "--out", files.folder / "out.csv")
    scores = read(files.folder / "out.csv")
    assert list(scores.columns) == [
        *("case_id", "patient_id", "status", "reason", "risk", "call", "threshold"),
        *("model_version", "scored_at", "reason_code", "risk_of", "trained_on"),
    ]
    assert list(scores.status) == ["rejected", "abstained"] + ["scored"] * 6
    assert [
        "unknown" in scores.reason[0],
        "900" in scores.reason[1],
        "age" in scores.reason[2],
    ] == [True] * 3
    assert list(scores.call[2:] == "positive") == list(scores.risk[2:] >= scores.threshold[2:])

    with api.services():
        loaded = mlflow.pyfunc.load_model(f"models:/{files.name}@champion").predict(cases)
        client = mlflow.MlflowClient()
        run = client.get_run(client.get_model_version(files.name, "1").run_id)
        client.delete_registered_model_alias(files.name, "champion")
    np.testing.assert_array_equal(loaded.risk, scores.risk)
    assert run.info.status == "FINISHED"
    assert run.data.metrics["threshold.youden"] == scores.threshold[2]
    assert {"model.seed", "cohort.digest", "package.thyroflow"} <= run.data.params.keys()
    report = api.history(files.study).versions[0].report
    assert json.loads(report.with_name("metrics.json").read_text())["metrics"] == pytest.approx(
        run.data.metrics
    )

    api.score_inbox(files.study)
    assert aliases(files.name) == {"champion": 1}


def test_an_altered_or_deleted_version_is_refused(champion, home):
    import mlflow

    files = champion
    files.save("inbox/new.csv", new_cases(3, 1))
    run = mlflow_model(files.name).latest_versions[0].run_id
    (recipe,) = home.path.glob(f"mlflow/**/{run}/**/recipe.json")
    original = recipe.read_bytes()
    recipe.write_bytes(original.replace(b'"threshold":0.', b'"threshold":0.0'))
    assert "Version 1" in (error := cli("score", files.study, code=1)["error"])
    assert "altered" in error
    recipe.write_bytes(original)
    with api.services():
        mlflow.MlflowClient().delete_registered_model(files.name)
    assert "deleted" in cli("score", files.study, code=1)["error"]
    assert files.outbox() is None
    assert [alert["kind"] for alert in cli("status", files.study)["alerts"]] == ["failed_run"]

    result = cli("train", files.study, code=3)
    assert (result["version"], checks(result)["champion"]) == (2, "insufficient")


def test_it_serves_the_young_and_abstains_for_the_old(home, tmp_path):
    rng = np.random.default_rng(0)
    outcome, age = np.tile([0, 1], 268), np.repeat([40, 70], 268) + rng.integers(-10, 10, 536)
    marker = rng.normal(size=536) + 2 * outcome * (age < 55)
    cohort = pd.DataFrame(
        {"patient_id": range(536), "age": age, "marker": marker, "malignant": outcome}
    )
    more = 'per_stratum = true\n[thresholds]\nrules = ["max-f1", "sensitivity:0.95"]'
    files = clinical_study(tmp_path, cohort, covariates=["marker"], more=more)
    files.edit("outcome =", 'strata = {column = "age", cuts = [55]}\noutcome =')
    assert api.train(files.study, promote=True).promoted
    new = pd.DataFrame({"patient_id": ["young", "old"], "age": [54, 55], "marker": 3.0})
    scores = api.score(files.study, new).table
    assert list(scores.status) == ["scored", "abstained"]
    assert scores["call_sensitivity:0.95"][0] == "positive"
    assert np.isnan(scores.risk[1])


def test_a_published_equation_is_validated_on_everyone(home, tmp_path):
    more = """learner = "equation"
intercept = -4.6
coefficients = {tirads = 1.64, age = -0.035}
[thresholds]
rules = ["fixed:0.5"]"""
    files = clinical_study(tmp_path, covariates=["age", "tirads"], more=more)
    files.edit("repeats = 3\n", "")
    api.train(files.study)
    result = api.validate(files.study, files.folder / "cohort.csv")
    assert (result.cases.validation, result.cases.left_out) == (len(patients(400, 0)), 0)


def test_a_mistaken_holdout_rule_fixes_no_sides(home, tmp_path):
    cohort = patients(400, 0).assign(
        seen=lambda t: np.where(t.index < 340, "2024-03-20", "2025-03-20")
    )
    files = clinical_study(tmp_path, cohort, more='[holdout]\ndate = "seen"\nfrom = 2030-01-01')
    assert "held out" in cli("train", files.study, code=2)["error"]
    files.edit("2030", "2025")
    later = cohort.groupby("patient_id").seen.transform("min") >= "2025"
    assert api.train(files.study).cases.validation == later.sum()
