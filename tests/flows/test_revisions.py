"""A release whose extractor measures differently from the one that trained the champion."""

import pytest

from tests.flows.studies import cli, new_cases
from thyroflow.flows import api
from thyroflow.flows.steps.feature_cache import cache_key
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.methods.clinical import Clinical
from thyroflow.tasks.radiomics.extractor import CtRadiomics


def load_from_mlflow(files):
    import mlflow

    with api.services():
        return mlflow.pyfunc.load_model(f"models:/{files.name}@champion")


def test_a_new_option_or_class_name_changes_no_key_until_the_option_is_used():
    class Renamed(CtRadiomics):
        smoothing_mm: float = 0

    case = Case("", "", "", {}, {}, {}, {}, {}, digests={"image": "1", "mask": "2"})
    key = cache_key(CtRadiomics(), case)
    assert cache_key(Renamed(), case) == key != cache_key(Renamed(smoothing_mm=1), case)
    assert cache_key(CtRadiomics(bin_width=5), case) != key


def test_the_champion_is_gated_again_once_before_it_scores(champion, monkeypatch):
    files = champion
    monkeypatch.setattr(Clinical, "revision", Clinical.revision + 1)
    with pytest.raises(api.DamagedError, match="measures"):
        load_from_mlflow(files)
    for seed in (1, 2):
        files.save(f"inbox/{seed}.csv", new_cases(3, seed))
        assert api.score_inbox(files.study).scored == 3
    kinds = [event.kind for event in api.history(files.study).events]
    assert kinds == ["trained", "gated", "promoted", "gated"]
    assert load_from_mlflow(files).predict(new_cases(3, 1)).risk.notna().all()


def test_if_it_cannot_pass_cases_wait_until_a_retraining(champion, monkeypatch):
    files = champion
    monkeypatch.setattr(Clinical, "revision", Clinical.revision + 1)
    files.edit("repeats = 3", "repeats = 3\n[gate]\nmin_auc = 0.99")
    files.save("inbox/new.csv", new_cases(3, 1))
    assert "cases wait" in cli("score", files.study, code=1)["error"]
    (alert,) = api.status(files.study).alerts
    assert "Retrain" in alert.message
    assert files.outbox() is None

    files.edit("min_auc = 0.99", "")
    assert api.retrain(files.study).trained.version == 2
    assert api.promote(files.study).promoted
    assert api.score_inbox(files.study).scored == 3
