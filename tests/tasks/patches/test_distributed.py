"""Training on a real cluster of two worker processes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.tasks.patches import cohorts
from tests.tasks.patches.cohorts import JOB
from thyroflow.flows.orchestration.executor import CachedCheckpoints, DaskExecutor
from thyroflow.infra.home import Home
from thyroflow.infra.services import running
from thyroflow.infra.storage import Store
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.patches.fine_tuning import fine_tune
from thyroflow.tasks.patches.learner import PatchNetwork
from thyroflow.tasks.patches.model import PatchModel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "settings.toml").write_text("workers = 2")
    with running(Home.open(folder), {"dask"}, print) as services:
        yield services.cluster()


@pytest.fixture(autouse=True)
def one_thread():
    """As in a worker. More threads add in another order, and training magnifies the rounding."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def metrics():
    return []


@pytest.fixture
def executor(cluster, tmp_path, metrics):
    checkpoints = CachedCheckpoints(Store(tmp_path / "cache"), "test")
    return DaskExecutor(cluster, checkpoints, lambda *metric: metrics.append(metric))


@pytest.mark.parametrize("backbone", ["small", pytest.param("densenet121", marks=pytest.mark.long)])
def test_two_workers_give_the_gradients_of_one(executor, backbone):
    setup, sizes = cohorts.setup(backbone, batch_size=32), (8, 5, 1)
    ((one, alone),) = SerialExecutor().run_distributed(cohorts.gradients, setup, [sizes])
    ((two, together),) = executor.run_distributed(cohorts.gradients, setup, [sizes])
    assert (one, two) == (1, 2)
    for expected, found in zip(alone, together, strict=True):
        assert all(abs(layer).max() > 0 for layer in expected)
        # Rounding flips a few of a DenseNet's million ReLUs, which shows in single weights.
        whole, shared = (np.concatenate(layers, axis=None) for layers in (expected, found))
        assert np.linalg.norm(whole - shared) < 1e-4 * np.linalg.norm(whole)


def test_a_group_listens_on_loopback_alone(executor):
    assert executor.run_distributed(cohorts.listeners, None, [0]) == [{"127.0.0.1"}]


def test_a_model_and_its_risks_do_not_depend_on_the_workers(executor):
    cases = cohorts.darker_cancers(30)
    learner = PatchNetwork(backbone="small", epochs=2, learning_rate=0.003, head="svm")
    here, there = learner.fit(cases, SerialExecutor()), learner.fit(cases, executor)
    np.testing.assert_allclose(there.out_of_fold.risk, here.out_of_fold.risk, atol=1e-4)
    singles = [cases.data.take(np.array([row])) for row in range(len(cases))]
    on_workers = [risks.risk[0] for risks in executor.map(PatchModel.predict, here.model, singles)]
    np.testing.assert_allclose(on_workers, here.model.predict(cases.data).risk, atol=1e-5)


def test_a_run_whose_worker_is_killed_mid_epoch_finishes_from_its_checkpoint(
    executor, metrics, tmp_path
):
    setup = cohorts.setup()
    ((expected, losses),) = fine_tune(setup, [JOB], SerialExecutor())
    parts = list(setup.patches.parts)
    parts[JOB.training_cases[3]] = cohorts.Deadly(
        parts[JOB.training_cases[3]], tmp_path / "cache", tmp_path / "death"
    )
    deadly = replace(setup, patches=replace(setup.patches, parts=tuple(parts)))

    ((network, found),) = fine_tune(deadly, [JOB], executor)
    assert (tmp_path / "death").exists()
    steps = [step for name, _, step in metrics if name == "colour_fold1_inner_loss"]
    assert steps in ([1, 2, 3, 4], [2, 3, 4]), "no epoch is trained twice"
    np.testing.assert_allclose(found, losses, atol=1e-4)
    np.testing.assert_allclose(network.weight, expected.weight, atol=1e-4)
