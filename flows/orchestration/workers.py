"""The cluster, for work on single cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from thyroflow.flows.terminal import progress
from thyroflow.infra.execution import Cluster, WorkerFailure
from thyroflow.infra.home import Home
from thyroflow.tasks.core.dataset import Dataset
from thyroflow.tasks.core.executor import Item, Result, Shared
from thyroflow.tasks.core.learner import Model, Risks

_CASES_PER_BATCH = 8


@dataclass(frozen=True)
class Workers:
    home: Home
    cluster: Callable[[], Cluster]
    """Called only when there is work, so that a run with everything cached starts no cluster."""
    urgent: bool = False
    """For work that someone waits for, which goes ahead of training."""

    def map(
        self,
        label: str,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        *,
        gpu: bool = False,
    ) -> list[Result | WorkerFailure]:
        if not items:
            return []
        cluster, seconds = self.cluster(), self.home.settings.case_seconds
        with progress(label, len(items)) as done:
            return cluster.map(
                function, shared, items, seconds=seconds, gpu=gpu, urgent=self.urgent, on_done=done
            )

    def predict(self, model: Model, data: Dataset) -> Risks:
        """A case that crashes its worker is `lost`, and the rest of its batch get a risk."""
        if not model.heavy:
            return model.predict(data)
        rows, parts = np.arange(len(data)), []
        for size in (_CASES_PER_BATCH, 1):
            batches = [rows[start : start + size] for start in range(0, len(rows), size)]
            found = self.map("Scoring", _predict, model, [data.take(b) for b in batches], gpu=True)
            for batch, risks in zip(batches, found, strict=True):
                if not isinstance(risks, WorkerFailure):
                    rows = np.setdiff1d(rows, batch)
                    parts.append((batch, risks))
        return replace(Risks.joined(len(data), parts), lost=np.isin(np.arange(len(data)), rows))


def _predict(model: Model, data: Dataset) -> Risks:
    return model.predict(data)
