"""What Dask's scheduling gives the flows: workers on demand, and scoring ahead of training."""

import time

import pytest

from tests.flows.studies import Files, clinical_study, started
from tests.infra.homes import new_home
from tests.infra.processes import eventually
from thyroflow.flows import api
from thyroflow.tasks.synthetic import demo_of
from thyroflow.tasks.synthetic.study import write_study

pytestmark = pytest.mark.slow


def test_a_cluster_that_starts_with_no_worker_completes_a_training(home, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, threads_per_worker=1, dashboard_address="127.0.0.1:0") as dask:
        dask.adapt(minimum=0, maximum=2)
        assert not dask.workers
        own = new_home(tmp_path / "home", f'scheduler = "{dask.scheduler_address}"')
        assert api.train(clinical_study(tmp_path).study, home=own.path).verdict == "pass"


def test_images_are_scored_while_a_network_trains_on_every_worker(home, tmp_path, record_property):
    def demo(method):
        files = Files.new(tmp_path / method)
        write_study(files.folder, method)
        files.edit(f"synthetic-{method}", files.name)
        return files

    scans, network = demo("ct-nomogram"), demo("cytology-cnn")
    scans.edit(r"\[features\]", '[features]\nfilters = ["original"]')
    assert api.train(scans.study, promote=True).promoted
    table = scans.save("new.csv", demo_of("ct-nomogram").generate(scans.folder, 2, 9).head(2))
    network.edit("epochs = 6", "epochs = 100000\npatience = 100000")

    def checkpoints():
        return list(home.path.glob(f"cache/checkpoints/{network.name}-*/*"))

    with started(home.path, "train", network.study) as training:
        eventually(lambda: len(checkpoints()) >= 2 or training.poll() is not None, 300)
        begun = time.monotonic()
        assert api.score(scans.study, table).rejected == 0
        record_property("seconds", round(time.monotonic() - begun, 1))
        assert training.poll() is None, training.stderr.read()
