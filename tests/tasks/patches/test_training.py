from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.tasks.patches import cohorts
from tests.tasks.patches.cohorts import JOB
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Rank, SerialExecutor
from thyroflow.tasks.networks.backbones import exact_inference
from thyroflow.tasks.networks.trainer import train
from thyroflow.tasks.patches.objective import PatchObjective, augmented
from thyroflow.tasks.patches.sampling import sample_epoch


def trained(setup, checkpoints=None, log=lambda *metric: None):
    return train(
        PatchObjective(setup, JOB),
        SerialExecutor().checkpoints if checkpoints is None else checkpoints,
        Rank(0, 1, "", log),
    )


def test_an_interrupted_training_ends_exactly_as_a_whole_one():
    setup, checkpoints, steps = cohorts.setup(), SerialExecutor().checkpoints, []

    def interrupt(name, value, step):
        if step == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        trained(setup, checkpoints, interrupt)
    resumed = trained(setup, checkpoints, lambda name, value, step: steps.append(step))
    whole = trained(setup)
    assert steps == [3, 3, 4, 4]
    np.testing.assert_array_equal(resumed.losses, whole.losses)
    for name, value in whole.best.items():
        np.testing.assert_array_equal(resumed.best[name], value)

    again = trained(setup, checkpoints, lambda *metric: pytest.fail("it trained again"))
    np.testing.assert_array_equal(again.losses, whole.losses)


def test_it_stops_once_the_inner_patients_get_worse_and_keeps_the_best_epoch():
    outcome = cohorts.setup().outcome.copy()
    outcome[JOB.inner] ^= True
    stopped = trained(cohorts.setup(outcome=outcome, epochs=50, patience=2))
    first = trained(cohorts.setup(outcome=outcome, epochs=1))
    assert len(stopped.losses) == 3
    assert stopped.losses[-1, 0] < stopped.losses[0, 0]
    np.testing.assert_array_equal(stopped.best["output.weight"], first.best["output.weight"])


def test_a_network_that_diverges_is_an_error_and_no_model():
    with pytest.raises(InputError, match="learning_rate"):
        trained(cohorts.setup(learning_rate=1e20))


def test_every_case_and_both_outcomes_weigh_the_same_in_an_epoch():
    setup = cohorts.setup(outcome=np.arange(20) < 5)
    samples = sample_epoch(setup, np.arange(20), (0,))
    assert len(set(setup.patches.counts)) > 1
    assert len(set(np.bincount(setup.patches.case_of(samples.numbers)))) == 1
    assert samples.weights[samples.labels].sum() == pytest.approx(
        samples.weights[~samples.labels].sum()
    )


def test_a_refractive_index_is_turned_eight_ways_and_its_values_are_kept():
    samples = sample_epoch(cohorts.setup(), np.arange(20), (0,))
    patch = np.arange(16, dtype=np.uint8).reshape(4, 4)
    batch = augmented(np.array([patch] * len(samples)), samples, torch.device("cpu")).numpy()
    levels = np.rint(batch[:, 0] * 255).reshape(len(samples), -1)
    assert len(np.unique(levels, axis=0)) == 8
    assert (np.sort(levels) == np.arange(16)).all()


def test_scoring_switches_tf32_off_for_convolutions():
    with exact_inference():
        assert torch.backends.cudnn.conv.fp32_precision != "tf32"
        assert not torch.backends.cudnn.allow_tf32


def test_another_cohort_or_setting_never_takes_up_a_checkpoint():
    checkpoints, setup = SerialExecutor().checkpoints, cohorts.setup(epochs=1)
    others = (replace(setup, outcome=~setup.outcome), replace(setup, learning_rate=0.01))
    found = [trained(each, checkpoints).best["output.weight"] for each in (setup, *others)]
    assert len(np.unique(found, axis=0)) == 3
