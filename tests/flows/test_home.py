"""A whole home, after a cohort with marked IDs and file names has been through every command."""

import json
import os
import re
import sqlite3
from contextlib import closing

import pytest

from tests.flows.marks import holders
from tests.flows.studies import Files, cli, serving
from tests.infra.homes import new_home
from tests.infra.processes import eventually
from tests.infra.receiver import receiver
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.steps import extraction
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.feature_cache import PREFIX, case_key_of
from thyroflow.infra.home import Home
from thyroflow.infra.maintenance.backup import restore
from thyroflow.infra.maintenance.upgrades import save_copy
from thyroflow.registry.files import locate_files
from thyroflow.registry.scores import ScoreRecord
from thyroflow.tasks.synthetic import demo_of

MARK = "zq7marked"
pytestmark = pytest.mark.slow


def marked(folder, count, seed):
    folder.mkdir(parents=True, exist_ok=True)
    cases = demo_of("ct-nomogram").generate(folder, count, seed)
    cases = cases[["case_id", "patient_id", "age", "arterial_image", "arterial_mask", "malignant"]]
    cases = cases.rename(columns={"arterial_image": "image", "arterial_mask": "mask"})
    for column in ("image", "mask"):
        names = [f"{MARK}-{seed}-{row}-{column}.nii" for row in range(len(cases))]
        for old, new in zip(cases[column], names, strict=True):
            (folder / old).rename(folder / (new + ".gz" * old.endswith(".gz")))
        cases[column] = [
            new + ".gz" * old.endswith(".gz") for old, new in zip(cases[column], names, strict=True)
        ]
    (folder / cases.image[1]).write_text("not an image")
    (folder / cases["mask"][2]).unlink()
    return cases.assign(case_id=MARK + cases.case_id, patient_id=MARK + cases.patient_id)


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    root = tmp_path_factory.mktemp("used")
    files = Files.new(root / f"{MARK}-folder")
    files.save(f"{MARK}.csv", marked(files.folder, 200, 0))
    more = '[features]\nfilters = ["original"]\n[gate]\nmin_auc = 0.5'
    files.write(
        'outcome = "malignant"\ncovariates = ["age"]',
        method="ct-nomogram",
        table=f"{MARK}.csv",
        more=more,
    )
    new = marked(files.folder / "inbox", 12, 1)
    table = files.save(f"inbox/{MARK}-new.csv", new)
    files.save(f"inbox/{MARK}-broken.csv", new.assign(case_id=f"{MARK}-twice"))
    study = files.study
    with receiver() as (address, received), pytest.MonkeyPatch.context() as patch:
        home = new_home(root / "home", f'alert_urls = ["json://{address}"]')
        patch.setenv("THYROFLOW_HOME", str(home.path))
        with serving(home.path, study) as (process, _):
            cli("check", study)
            cli("extract", study, "--out", files.folder / "features.csv")
            cli("train", study, "--promote")
            cli("validate", study, "--cases", table, code=3)
            cli("validate", study, "--cases", files.folder / f"inbox/{MARK}-broken.csv", code=2)
            cli("score", study)
            cli("explain", study, new.case_id[0])
            cli("outcomes", study, table)
            (files.folder / "inbox" / new.image[0]).unlink()
            api.prune(0)
            retrained = api.retrain(study).trained
            api.promote(study, override="a test")
            cli("score", study, "--rescore")
            cli(
                "tile",
                files.folder / "inbox" / new.image[1],
                "--out",
                files.folder / "tiles",
                code=2,
            )

            late = marked(files.folder / "inbox/late", 3, 2).head(1)
            files.save("inbox/late/cases.csv", late)
            with patch.context() as crashing:
                crashing.setattr(extraction.on_worker, "extract_or_plan", lambda *_: os._exit(1))
                table_of = api.score_inbox(study).table
                lost = list(table_of.status[table_of.case_id.isin(late.case_id)])
                lost_again = list(api.score_inbox(study).table.status)
            table_of = api.score_inbox(study).table
            found = list(table_of.status[table_of.case_id.isin(late.case_id)] != "rejected")

            files.save(
                "inbox/faulty/cases.csv", marked(files.folder / "inbox/faulty", 3, 3).head(1)
            )
            files.save("inbox/beside.csv", new[3:4].assign(case_id=f"{MARK}-beside"))

            def buggy(extractor, case):
                return 1 / 0 if "faulty" in case.files["image"] else locate_files(extractor, case)

            with patch.context() as broken:
                broken.setattr(extraction, "locate_files", buggy)
                failure = cli("score", study, code=1)["error"]
            beside, log = files.outbox().iloc[-1], (home.path / "logs/errors.log").read_text()
            stuck = [alert.kind for alert in api.status(study).alerts]
            mended = api.score_inbox(study)

            risks = api.score(study, table).table.risk
            cli("backup", root / "backup.tar.gz")
            history = cli("history", study)
            cli("rollback", study, "--reason", "a test")

            # A scheduled run that fails with a message full of marks.
            text = study.read_text()
            study.write_text(f"{text}\n{MARK} = 1")
            run_now(home, files.name)
            eventually(lambda: any(b"failed run" in body for _, body in received), 120)
            study.write_text(text)
            process.terminate()
            process.wait(60)
    return locals()


def run_now(home, name):
    from thyroflow.flows.runs import with_prefect

    with with_prefect(home):
        from prefect.client.orchestration import get_client

        with get_client(sync_client=True) as client:
            client.create_flow_run_from_deployment(
                client.read_deployment_by_name(f"score/{name}").id
            )


def contents(path):
    if path.suffix != ".db":
        return path.read_bytes()
    with closing(sqlite3.connect(path)) as database:
        return "\n".join(database.iterdump()).encode()


def test_no_mark_reaches_mlflow_prefect_logs_reports_or_alerts(used):
    home = used["home"].path
    assert MARK.encode() in contents(home / "ledger.db")
    searched = [
        path
        for folder in ("mlflow", "prefect", "logs", "reports")
        for path in (home / folder).rglob("*")
        # Reading a database folds its log into it.
        if path.is_file() and path.suffix not in (".db-wal", ".db-shm")
    ]
    assert {"mlflow.db", "prefect.db", "dask.log", "report.html"} <= {
        path.name for path in searched
    }
    # The home's own copy of a validation's report gives the name of its table, and no more.
    named = list(home.glob("reports/*/*/cohort-*/report.html"))
    assert {path for path in searched if MARK.encode() in contents(path)} == set(named)
    assert {tuple(re.findall(rf"{MARK}[\w.-]*csv|{MARK}", path.read_text())) for path in named} == {
        (used["table"].name,)
    }
    assert len(used["received"]) >= 2
    assert MARK not in str(used["received"])


def test_cached_features_stand_in_for_a_scored_image_that_is_gone(used):
    assert used["retrained"].counts["added from scoring"] == len(used["new"]) - 2


def test_a_backup_restored_elsewhere_has_the_same_history_and_risks(used, tmp_path, monkeypatch):
    old, new = used["home"].path, tmp_path / "another place"
    monkeypatch.setenv("THYROFLOW_HOME", str(new))
    cli("restore", used["root"] / "backup.tar.gz")
    moved = old.rename(old.with_name("gone"))
    try:
        history = json.dumps(cli("history", used["study"]))
        assert history == json.dumps(used["history"]).replace(str(old), str(new))
        assert api.history(used["study"]).versions[0].report.is_file()
        assert api.score(used["study"], used["table"]).table.risk.equals(used["risks"])
    finally:
        moved.rename(old)


def test_a_forgotten_patient_is_nowhere_in_the_home_or_a_new_backup(used, tmp_path, monkeypatch):
    monkeypatch.setenv("THYROFLOW_HOME", str(tmp_path / "home"))
    cli("restore", used["root"] / "backup.tar.gz")
    study, home = used["study"], Home.open()
    context = StudyContext.open(study)
    cohort = Extraction(context.extractor, Workers(home, None)).identify(context.cohort.cases)
    with context.read() as tx:
        scores = tx.rows(ScoreRecord)
    # One whose image is gone since it was scored, and one of the cohort.
    gone = {used["new"].patient_id[0], cohort[10].patient_id}
    keys = {each.cache_key: each.patient_id for each in (*cohort, *scores) if each.cache_key}

    def cached():
        return {keys.get(case_key_of(entry.key)) for entry in home.cache.keys(PREFIX)}

    save_copy(home, "as-an-upgrade-would")
    before = cached()
    assert gone < before
    assert all(len(holders(home.path, patient)) == 2 for patient in gone)
    listed = [file for each in gone for file in cli("forget", study, "--patient", each)["files"]]
    assert cohort[10].files["image"] in listed
    assert cached() == before - gone - {None}

    cli("backup", tmp_path / "new.tar.gz")
    restore(tmp_path / "new.tar.gz", tmp_path / "unpacked")
    for patient in gone:
        assert holders(home.path, patient) == holders(tmp_path / "unpacked", patient) == []


def test_a_case_lost_to_a_worker_is_tried_again_and_a_fault_is_no_reason(used):
    assert used["lost"] == ["rejected"]
    assert (used["lost_again"], used["found"]) == ([], [True])
    assert used["failure"].startswith("1 of the inbox's cases must wait because of a fault")
    assert (used["beside"].case_id, "in buggy" in used["log"]) == (f"{MARK}-beside", True)
    assert "waiting" in used["stuck"]
    assert len(used["mended"].table) == 1
    assert "waiting" not in [alert.kind for alert in used["mended"].alerts]
