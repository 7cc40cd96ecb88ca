"""The whole of a team's stack, each machine in a network namespace of its own."""

import json
import time

import pandas as pd
import pytest

from tests.infra import team
from tests.infra.processes import descendants, eventually
from thyroflow.tasks.synthetic.study import write_study

LOOK_AROUND = """
import json, os, boto3, psycopg, requests
setting = lambda name: os.environ[f"THYROFLOW_{name}"]
prefect, mlflow = setting("PREFECT_URL") + "/api", setting("MLFLOW_URL") + "/api/2.0/mlflow"
sign_in = setting("MLFLOW_USERNAME"), setting("MLFLOW_PASSWORD")
champion = f"{mlflow}/registered-models/alias?name=synthetic-ct-nomogram&alias=champion"
token = requests.get(f"{prefect}/csrf-token?client=test", auth=sign_in).json()["token"]
headers = {"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": "test"}
runs = requests.post(f"{prefect}/flow_runs/filter", json={}, auth=sign_in, headers=headers).json()
objects = boto3.client("s3").get_paginator("list_objects_v2").paginate(Bucket="thyroflow")
with psycopg.connect(setting("LEDGER_URL")) as ledger:
    (scores,) = ledger.execute("SELECT count(*) FROM scores").fetchone()
print(json.dumps({
    "strangers": [requests.get(url).status_code for url in (champion, f"{prefect}/admin/version")],
    "champion": requests.get(champion, auth=sign_in).json()["model_version"]["version"],
    "scheduled": [run["state_type"] for run in runs if run["auto_scheduled"]],
    "stores": sorted({key.split("/")[0] for key in objects.search("Contents[].Key")}),
    "scores": scores,
}))
"""


@pytest.mark.slow
def test_from_training_to_scheduled_scores(tmp_path):
    data = tmp_path / "share"
    study = write_study(data, "ct-nomogram")
    study.write_text(study.read_text().replace("[schedule]", '[schedule]\nscore = "* * * * *"'))
    new = pd.read_csv(data / "inbox/new-cases.csv", dtype=str)

    with team.stack(tmp_path / "team", data) as site:
        trained = site.thyroflow("train", study, "--promote")
        assert (trained["verdict"], trained["promoted"]) == ("pass", True)
        assert all(descendants("execution.child", of=worker.pid) for worker in site.workers)

        site.workers[0].kill()
        with site.background("serve", study) as serve:

            def outbox():
                assert serve.poll() is None, (site.folder / "serve.log").read_text()
                return list((data / "scores").glob("*.csv"))

            def after_a_scheduled_run():
                found = json.loads(site.python(LOOK_AROUND))
                return found if "COMPLETED" in found["scheduled"] else time.sleep(5)

            eventually(outbox, 600)
            found = eventually(after_a_scheduled_run, 300)
            (written,) = outbox()

    scores = pd.read_csv(written, dtype=str)
    assert list(scores.case_id) == list(new.case_id)
    assert set(zip(scores.status, scores.model_version, strict=True)) == {("scored", "1")}
    assert (found["champion"], found["scores"]) == ("1", len(new))
    assert found["strangers"] == [401, 401]
    assert found["stores"] == ["artifacts", "cache"]
    assert not list((site.folder / "desk").rglob("*.db"))
