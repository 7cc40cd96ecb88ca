"""A version at work on new cases: scoring them, and seeing whether they have drifted."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from thyroflow.flows.session import Session
from thyroflow.flows.stages import stage
from thyroflow.flows.steps.extraction import Extraction, Found
from thyroflow.flows.steps.reading import with_hints
from thyroflow.registry import schema
from thyroflow.registry.identity import link
from thyroflow.registry.records import Record
from thyroflow.registry.scores import Entry, recent
from thyroflow.registry.statements import Statement
from thyroflow.tasks.evaluation.drift import find_drift
from thyroflow.tasks.scoring.feature_table import (
    Measured,
    columns_read,
    covariate_table,
    feature_table,
)
from thyroflow.tasks.scoring.score import Status
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.tables.schema import TableSchema

DRIFT_RUNS = 14
_FEWEST_FOR_DRIFT = 100
_MOST_FOR_DRIFT = 2000


@dataclass(frozen=True)
class Pending:
    """A case that is to be scored."""

    found: Found
    source: str
    saved: float = 0.0
    """When its row last changed, if its table is in the inbox."""
    again: bool = False


@dataclass(frozen=True)
class Scoring:
    session: Session
    version: int
    scorer: Scorer

    @classmethod
    def of(cls, session: Session, version: int) -> "Scoring":
        return cls(session, version, stage(f"load version {version}", session.load, version))

    @cached_property
    def layout(self) -> TableSchema:
        return with_hints(self.scorer.layout, self.session.desk.study)

    @cached_property
    def extraction(self) -> Extraction:
        return Extraction(self.scorer.extractor, self.session.workers)

    @cached_property
    def _columns(self) -> tuple[str, ...]:
        return columns_read(self.layout, self.scorer.extractor)

    @cached_property
    def _dropped(self) -> set[str]:
        return set(self.scorer.manifest.layout.needed).difference(self._columns)

    def statement(self, measured: Measured, source: str = "", saved: float = 0) -> Statement:
        return Statement(source, saved, self.version, self._inputs(measured), Record.of(measured))

    def _inputs(self, measured: Measured) -> dict[str, str]:
        """With any covariates that the model dropped, since a retraining will read them."""
        return measured.inputs([*self._columns, *(self._dropped & measured.case.cells.keys())])

    def recall(self, record: Record) -> Found:
        return self.extraction.recall(record, self.layout)

    def score(self, pending: Sequence[Pending]) -> list[Entry]:
        if not pending:
            return []
        measured = stage("extract", self.extraction.measure, [case.found for case in pending])
        scored = stage("score", self.scorer.score, measured, self.session.workers.predict)
        return [
            Entry(
                case,
                score,
                risk,
                self._inputs(case),
                asked.source,
                asked.saved,
                asked.again,
            )
            for asked, case, score, risk in zip(
                pending, measured, scored.scores, scored.risks.risk.tolist(), strict=True
            )
        ]

    def record_drift(self, run: int) -> None:
        desk = self.session.desk
        with desk.read() as book:
            rows = recent(
                book, self.version, runs=DRIFT_RUNS, fewest=_FEWEST_FOR_DRIFT, most=_MOST_FOR_DRIFT
            )
        # Ineligible cases were not trained on either, so they say nothing about drift.
        rows = [row for row in rows if row.eligible]
        used = [row for row in rows if row.status != Status.REJECTED]
        values = [row.features for row in used]
        table = pd.concat(
            [
                covariate_table(values, self.layout),
                feature_table(values, self.scorer.manifest.features),
            ],
            axis=1,
        )
        drifts = find_drift(
            self.scorer.manifest.profile,
            table,
            risk=np.array([row.raw_risk for row in used], dtype=float),
            patients=np.array(link([Record.from_json(r.record).identity for r in used]), dtype=int),
            rejected=len(rows) - len(used),
        )
        with desk.write() as book:
            kept = [asdict(drift) for drift in drifts]
            book.update(schema.runs, schema.runs.c.id == run, drift=kept)
