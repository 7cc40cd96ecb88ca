"""A whole home, after a cohort with marked IDs and file names has been through every command."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.flows.studies import Files, cli, serving
from tests.infra.homes import new_home
from tests.infra.processes import eventually
from tests.infra.receiver import receiver
from thyroflow.flows import api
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
            cli("rollback", study, "--reason", "a test")
            cli("tile", files.folder / "inbox" / new.image[1], "--out", files.folder / "tiles")
            risks = api.score(study, table).table.risk
            cli("backup", root / "backup.tar.gz")
            history = cli("history", study)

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
    assert [path for path in searched if MARK.encode() in contents(path)] == []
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
