"""A training's run in MLflow: its settings, metrics and files."""

import math
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from thyroflow.tasks.report.sections import Section

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SECTIONS = TypeAdapter(list[Section])
_SECTIONS_FILE = "sections.json"
_LONGEST_PARAMETER = 6000
_ABOUT_METRICS = (
    "Metrics that start with `training.`, `out_of_fold.` or `threshold.` are of the training "
    "patients, and flatter the model. Those that start with the name of a later validation are of "
    "its cohort. The rest, such as `auc`, are of the hold-out."
)
_SIGNS = {"<": "under ", "≥": "from ", ">": "over ", "≤": "up to ", ":": "_"}


@dataclass(frozen=True)
class MlflowRun:
    client: "MlflowClient"
    id: str

    def log_settings(self, settings: Mapping[str, str]) -> None:
        """As parameters, which MLflow cuts short, and whole as a file."""
        from mlflow.entities import Param

        params = [Param(key, value[:_LONGEST_PARAMETER]) for key, value in settings.items()]
        self.client.log_batch(self.id, params=params)
        self.client.log_dict(self.id, dict(settings), "settings.json")

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        from mlflow.entities import Metric

        at = int(1000 * time.time())
        names = metric_names(list(metrics))
        self.client.log_batch(
            self.id,
            metrics=[
                Metric(name, value, at, step)
                for name, value in zip(names, metrics.values(), strict=True)
                if math.isfinite(value)
            ],
        )

    def log_metric(self, name: str, value: float, step: int) -> None:
        self.log_metrics({name: value}, step)

    def log_folder(self, folder: Path, name: str) -> None:
        self.client.log_artifacts(self.id, str(folder), name)

    def log_sections(self, sections: Sequence[Section]) -> None:
        """Keep the learner's sections for the reports of later validations."""
        self.client.log_text(self.id, _SECTIONS.dump_json(list(sections)).decode(), _SECTIONS_FILE)

    def sections(self) -> list[Section]:
        with tempfile.TemporaryDirectory() as folder:
            file = self.client.download_artifacts(self.id, _SECTIONS_FILE, folder)
            return _SECTIONS.validate_json(Path(file).read_bytes())

    def settings(self) -> dict[str, str]:
        return dict(self.client.get_run(self.id).data.params)


@contextmanager
def tracked(client: "MlflowClient", study: str) -> Iterator[MlflowRun]:
    with unless_it_exists():
        client.create_experiment(study)
    experiment = client.get_experiment_by_name(study)
    assert experiment is not None
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    tags = {"mlflow.note.content": _ABOUT_METRICS}
    run = MlflowRun(client, client.create_run(experiment.experiment_id, tags=tags).info.run_id)
    try:
        yield run
    except BaseException:
        with suppress(Exception):
            client.set_terminated(run.id, "FAILED")
        raise
    client.set_terminated(run.id)


@contextmanager
def unless_it_exists() -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def metric_names(labels: Sequence[str]) -> list[str]:
    """Users' labels in the few characters that MLflow allows, and still told apart."""
    names: dict[str, None] = {}
    for label in labels:
        name = re.sub(r"[^\w\-. ]|^\.", "_", label.translate(str.maketrans(_SIGNS)))[:240]
        names[f"{name}_{len(names)}" if name in names else name] = None
    return list(names)
