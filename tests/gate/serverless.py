"""The real commands, flows, ledger and gate in one process, for tests that train many times.

Only the servers and the drawing of reports are left out: tests/flows has those.
"""

from contextlib import contextmanager, nullcontext
from importlib import import_module
from unittest.mock import MagicMock

import pytest

from thyroflow.flows.orchestration.workers import Workers
from thyroflow.registry import models
from thyroflow.registry.tracking import MlflowRun
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.scoring.scorer import Scorer

FLOWS = ("train", "retrain", "validate", "promote", "rollback", "score", "score_inbox")


@contextmanager
def serverless(home):
    """Yields a list that gains what each report would have been written from."""
    reports, settings = [], {}

    def register(run, study, scorer, after, scratch):
        return after + 1, scorer.save(home / "versions" / study / str(after + 1))

    def load(client, study, number, run_id, digest):
        return Scorer.load(home / "versions" / study / str(number), digest)

    def write_report(folder, validation):
        reports.append(validation)
        (folder / "report.html").touch()
        return {}

    def in_process(self, label, function, shared, items, gpu=False):
        return [function(shared, item) for item in items]

    def tracked(client, study):
        return nullcontext(MlflowRun(client, f"run-{len(settings)}"))

    replaced = {
        "runs.with_prefect": lambda *_, **__: nullcontext(MagicMock(stored_model=lambda *_: None)),
        "orchestration.stages._depth": MagicMock(get=lambda: 0),
        "train.tracked": tracked,
        "steps.training.DaskExecutor": lambda *_: SerialExecutor(),
        "steps.cross_validation.DaskExecutor": lambda *_: SerialExecutor(),
        "steps.training.training_sections": lambda *_: (),
        "steps.gating.validation_sections": lambda *_: (),
        "steps.gating.write_report": write_report,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THYROFLOW_HOME", str(home))
        patch.setenv("PREFECT_HOME", str(home.parent))
        for name, value in replaced.items():
            module, _, attribute = name.rpartition(".")
            patch.setattr(import_module(f"thyroflow.flows.{module}"), attribute, value)
        for name in FLOWS:
            module = import_module(f"thyroflow.flows.{name}")
            patch.setattr(module, name, getattr(module, name).fn)
        patch.setattr("prefect.artifacts.create_link_artifact", lambda *_, **__: None)
        patch.setattr(Workers, "map", in_process)
        patch.setattr(MlflowRun, "sections", lambda _: [])
        patch.setattr(MlflowRun, "settings", lambda run: settings[run.id])
        patch.setattr(MlflowRun, "log_settings", lambda run, own: settings.update({run.id: own}))
        patch.setattr(models, "register", register)
        patch.setattr(models, "load", load)
        patch.setattr(models, "claim", lambda *_: None)
        patch.setattr(models, "mirror", lambda *_: None)
        yield reports
