"""What a long training on CPUs says as it starts."""

from dataclasses import replace
from types import SimpleNamespace

from tests.tasks.patches import cohorts
from thyroflow.flows.orchestration.executor import DaskExecutor
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.networks import trainer
from thyroflow.tasks.patches.fine_tuning import fine_tune


def test_the_estimate_is_near_the_time_taken_and_is_no_metric(monkeypatch, capsys):
    # A clock on which an example costs 3 s to learn from, and 1 s to score.
    clock, loss, logged = [0.0], trainer.Trainer._loss, []

    def slowly(self, network, batch, augment):
        clock[0] += len(batch) * (3 if augment else 1)
        return loss(self, network, batch, augment)

    def run_distributed(function, shared, jobs, log):
        return [function(shared, job, 0, 1, "", log) for job in jobs]

    monkeypatch.setattr(trainer.Trainer, "_loss", slowly)
    monkeypatch.setattr(trainer, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    cluster = SimpleNamespace(run_distributed=run_distributed, processes=1)
    executor = DaskExecutor(cluster, SerialExecutor().checkpoints, lambda *m: logged.append(m[0]))
    jobs = [cohorts.JOB, replace(cohorts.JOB, seed=cohorts.JOB.seed + 1)]
    fine_tune(cohorts.setup(), jobs, executor)
    (said,) = capsys.readouterr().err.splitlines()
    assert f"2 networks will take about {clock[0] / 60:.0f} minutes" in said
    assert logged and all(name.endswith("loss") for name in logged)
