"""Outcomes, drift, retraining and alerts, through the real flows."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.flows.studies import cli, clinical_study, new_cases, patients
from tests.infra.processes import free_ports
from tests.infra.receiver import receiver
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.steps.cohort import assemble_cohort
from thyroflow.flows.steps.extraction import Extraction


def scanned(count, seed, *, new_scanner):
    """The new scanner reads density higher and less exactly, and is the first to show texture."""
    rng = np.random.default_rng(seed)
    outcome = rng.random(count) < 0.4
    density, texture = (0.9, 1.6) if new_scanner else (1.5, 0)
    ids = [f"synthetic-{seed}-{number}" for number in range(count)]
    return pd.DataFrame(
        {
            "case_id": ids,
            "patient_id": ids,
            "density": rng.normal(size=count) + density * outcome + 1.4 * new_scanner,
            "texture": rng.normal(size=count) + texture * (outcome - 0.4),
            "malignant": outcome.astype(int),
        }
    )


def titles(received):
    return [
        json.loads(body)["title"].rpartition(": ")[2]
        for path, body in received
        if path == "/alerts"
    ]


def listening(monkeypatch, address, study):
    monkeypatch.setenv("THYROFLOW_ALERT_URLS", json.dumps([f"json://{address}/alerts"]))
    monkeypatch.setenv("THYROFLOW_HEARTBEAT_URLS", json.dumps({study: f"http://{address}/beat"}))


@pytest.mark.parametrize(
    ("nights", "change", "retrain_every", "delay"),
    [
        pytest.param(26, 6, 26, 2, marks=pytest.mark.slow, id="a month"),
        pytest.param(365, 182, 30, 21, marks=pytest.mark.long, id="a year"),
    ],
)
def test_a_scanner_change_is_noticed_and_answered(
    home, tmp_path, monkeypatch, nights, change, retrain_every, delay
):
    files = clinical_study(
        tmp_path,
        scanned(300, 0, new_scanner=False),
        covariates=["density", "texture"],
        schedule="auto_promote = true",
    )
    api.train(files.study, promote=True)
    seen, drifted, champions = {}, [], {}
    with receiver() as (address, received):
        listening(monkeypatch, address, files.name)
        for night in range(1, nights + 1):
            seen[night] = scanned(20, night, new_scanner=night > change)
            files.save(f"inbox/{night}.csv", seen[night].drop(columns="malignant"))
            result = api.score_inbox(files.study)
            champions[night] = result.version
            drifted += [(night, alert.message) for alert in result.alerts if alert.kind == "drift"]
            if night % retrain_every == 0:
                diagnosed = pd.concat(seen[each] for each in range(1, night - delay + 1))
                api.outcomes(files.study, diagnosed[["case_id", "malignant"]])
                api.retrain(files.study)
    first, message = drifted[0]
    assert change < first <= change + 14
    assert "density has risen" in message
    assert "drift" in titles(received)
    assert [path for path, _ in received].count("/beat") == nights
    assert files.outbox().case_id.is_unique
    assert len(files.outbox()) == 20 * nights

    history = api.history(files.study)
    assert history.champion > champions[change]
    kinds = [event.kind for event in history.events]
    after = kinds[kinds.index("alert") :]
    assert after.index("retrained") < after.index("gated") < after.index("promoted")
    assert [e.detail for e in history.events if e.kind == "promoted"][-1] == "by auto_promote"

    import mlflow

    later = scanned(2000, 1000, new_scanner=True)
    with api.services():
        old, new = (
            mlflow.pyfunc.load_model(f"models:/{files.name}/{number}").predict(later).risk
            for number in (champions[change], history.champion)
        )
    both = old.notna() & new.notna()
    outcome = later.malignant[both]
    assert roc_auc_score(outcome, new[both]) > roc_auc_score(outcome, old[both]) + 0.03


def test_outcomes_are_joined_corrected_and_measured(champion):
    files, later = champion, patients(150, 1)
    api.train(files.study)
    files.save("inbox/later.csv", pd.concat([later, patients(400, 0).head(40)]))
    scores = api.score_inbox(files.study).table.set_index("case_id")

    sizes = later.groupby("patient_id").size()
    single, several = sizes.idxmin(), sizes.idxmax()
    by_patient = pd.DataFrame({"Patient_ID": [single, several, "nobody"], "malignant": 1})
    result = cli("outcomes", files.study, files.save("by patient.csv", by_patient))
    assert (result["recorded"], len(result["ambiguous"]), len(result["unknown"])) == (1, 1, 1)
    assert "nobody" in result["unknown"][0]

    later.loc[later.patient_id == single, "malignant"] = 0
    result = api.outcomes(files.study, later[["case_id", "malignant"]])
    assert (result.recorded, result.corrected) == (len(later) - 1, 1)
    risk = scores.risk[later.case_id].to_numpy()
    served = ~np.isnan(risk)
    assert result.live[1]["auc"]["value"] == pytest.approx(
        roc_auc_score(later.malignant[served], risk[served])
    )
    assert result.live[2]["cases"] == served.sum()

    # Of the cohort's own patients, only the held-out ones count.
    with_cohort = api.outcomes(files.study, patients(400, 0).head(40)[["case_id", "malignant"]])
    assert 0 < with_cohort.live[1]["cases"] - served.sum() < 25

    inverted = api.outcomes(files.study, later.eval("malignant = 1 - malignant"))
    assert "performance" in {alert.kind for alert in inverted.alerts}
    case = later.case_id[later.patient_id == single].item()
    twice = pd.DataFrame({"case_id": [case, None], "patient_id": single, "malignant": [0, 1]})
    with pytest.raises(api.InputError, match="different outcomes"):
        api.outcomes(files.study, twice)


def test_retraining_promotes_only_what_is_new_honest_and_allowed(champion):
    files = champion
    assert api.retrain(files.study).trained is None
    files.save("cohort.csv", patients(400, 0).iloc[::-1])
    assert api.retrain(files.study).trained is None

    def diagnosed(seed):
        later = patients(20, seed)
        files.save(f"inbox/{seed}.csv", later)
        api.score_inbox(files.study)
        api.outcomes(files.study, later)
        return api.retrain(files.study), len(later)

    result, count = diagnosed(1)
    assert (result.trained.verdict, result.champion) == ("pass", 1)
    assert result.trained.counts["added from scoring"] == count

    files.edit("settle_seconds = 0", "settle_seconds = 0\nauto_promote = true")
    assert diagnosed(2)[0].champion == 3
    api.rollback(files.study, "a test")
    result, _ = diagnosed(3)
    assert (result.trained.verdict, result.champion) == ("pass", 1)
    assert "paused" in result.trained.refusal
    api.promote(files.study)

    shuffled = patients(400, 0)
    shuffled["malignant"] = np.random.default_rng(0).permutation(shuffled["malignant"])
    files.save("cohort.csv", shuffled)
    assert cli("retrain", files.study, code=3)["champion"] == 4


def test_an_alert_is_sent_once_and_an_unreachable_receiver_fails_nothing(champion, monkeypatch):
    files = champion
    files.save("inbox/bad.csv", new_cases(5, 1).assign(age="unknown"))
    listening(monkeypatch, f"127.0.0.1:{free_ports(1)[0]}", files.name)
    assert cli("score", files.study)["rejected"] == 5
    with receiver() as (address, received):
        listening(monkeypatch, address, files.name)
        cli("score", files.study)
        cli("score", files.study)
        assert titles(received) == ["rejections", "drift"]
        files.edit("settle_seconds = 0", 'settle_seconds = 0\ndata_roots = ["unmounted"]')
        cli("score", files.study, code=1)
        cli("score", files.study, code=1)
    assert titles(received) == ["rejections", "drift", "failed run"]
    assert [path for path, _ in received].count("/beat") == 2
    (files.folder / "unmounted").mkdir()
    files.save("inbox/bad.csv", new_cases(5, 1))
    # The heartbeat's receiver is gone by now.
    kinds = [alert["kind"] for alert in cli("score", files.study)["alerts"]]
    assert kinds == ["drift", "heartbeat_failed"]


def test_a_late_diagnosis_means_what_the_study_now_says(home, tmp_path):
    cohort = patients(400, 0)
    words = np.where(cohort.malignant, "cancer", "benign")
    words[:10] = "NIFTP"
    files = clinical_study(tmp_path, cohort.assign(malignant=words, surgery=cohort.malignant))
    labels = 'positive = ["cancer", "NIFTP"]\nnegative = ["benign"]\n'
    files.edit("outcome =", labels + "outcome =")
    api.train(files.study, promote=True)
    # The ID is that of a case in the cohort, but the patient is another.
    later = new_cases(1, 1).assign(case_id=cohort.case_id[0])
    api.score(files.study, later)
    api.outcomes(files.study, later.assign(malignant="niftp"))

    def added():
        context = StudyContext.open(files.study)
        cases = assemble_cohort(context, Extraction(context.extractor, Workers(home, None))).cases
        return [case.outcome for case in cases if "synthetic-1" in case.patient_id]

    assert added() == [True]
    files.edit(r', "NIFTP"\]\nnegative = \[', ']\nnegative = ["NIFTP", ')
    assert added() == [False]
    files.edit(r'(?s)positive =.*outcome = "malignant"', 'outcome = "surgery"')
    assert added() == []
