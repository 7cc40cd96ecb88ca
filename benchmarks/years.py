"""Three synthetic years in which a hospital exports its whole table each night, and keeps them all.

    python -m benchmarks.years [clinical] [ultrasound]

Each night brings 20 cases and a correction, and a third of the cases get an outcome. The nights in
the middle of each year are run and timed, through the real services. Of the others, one in 30 is
run with the month's cases, and its export and its entry in the ledger are copied for the rest.
"""

import os
import shutil
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import sqlalchemy as sa

from benchmarks.measure import Spent, spent
from benchmarks.scale import services
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.registry.inbox_rows import InboxTableRecord
from thyroflow.tasks.synthetic import clinical, ultrasound
from thyroflow.tasks.synthetic.study import write_study

NIGHTLY, MONTH, TIMED = 20, 30, 7
MIDDLES = (182, 547, 912)


def clinical_cases(inbox: Path, count: int) -> pd.DataFrame:
    return clinical.generate(inbox, count, 2).head(count)


def ultrasound_cases(inbox: Path, count: int) -> pd.DataFrame:
    """Each has a file of its own, which is one of few pictures, so that extraction is quick."""
    few = ultrasound.generate(inbox, 2 * NIGHTLY, 2).drop(columns=["thyroid_mask", "muscle_mask"])
    cases = few.iloc[np.arange(count) % len(few)].reset_index(drop=True)
    names = [f"synthetic-night-{number}" for number in range(count)]
    for picture, name in zip(cases.image, names, strict=True):
        os.link(inbox / picture, inbox / f"scans/{name}.png")
    images = [f"scans/{name}.png" for name in names]
    return cases.assign(case_id=names, patient_id=names, image=images)


@dataclass
class Hospital:
    context: StudyContext
    cases: pd.DataFrame
    day: int = 0

    def night(self, day: int) -> Spent:
        corrected = np.arange(self.day, day) * NIGHTLY - 1  # Of the night before.
        corrected = corrected[corrected >= 0]
        self.cases.loc[corrected, "age"] += 1
        export = self.cases.head(day * NIGHTLY).drop(columns="malignant").assign(exported=day)
        export.to_csv(self._export(day), index=False)
        cost = spent(lambda: api.score_inbox(self.context.study, home=self.context.home.path))
        self._copy(day, range(self.day + 1, day))
        self.day = day
        return cost

    def year(self, middle: int) -> Iterator[Spent]:
        for day in [*range(self.day + MONTH, middle, MONTH), middle]:
            self.night(day)
        diagnosed = self.cases[["case_id", "malignant"]][: middle * NIGHTLY : 3]
        api.outcomes(self.context.study, diagnosed, home=self.context.home.path)
        # These would count the month's cases among the recent ones that drift is judged on.
        for day in range(middle + 1, middle + 15 + TIMED):
            cost = self.night(day)
            if day >= middle + 15:
                yield cost

    def _export(self, day: int) -> Path:
        return self.context.study.schedule.inbox / f"export-{day}.csv"

    def _copy(self, day: int, others: range) -> None:
        tables = InboxTableRecord.__table__
        with self.context.write() as tx:
            own = sa.select(tables).where(tables.c.source == self._export(day).name)
            record = dict(tx.session.execute(own).mappings().one())
            for other in map(self._export, others):
                other.symlink_to(self._export(day))
                tx.session.execute(tables.insert(), record | {"source": other.name})


def simulate(home: Path, method: str) -> None:
    study = write_study(home / "study", method)
    shutil.rmtree(home / "study/inbox")
    api.train(study, promote=True, home=home)
    context = StudyContext.open(study, home)
    context.study.schedule.inbox.mkdir()
    make = clinical_cases if method == "clinical" else ultrasound_cases
    hospital = Hospital(context, make(context.study.schedule.inbox, 1000 * NIGHTLY))
    empty = (home / "ledger.db").stat().st_size
    print(f"| {method} | cases | a night | CPU, with servers | ledger, for each case |")
    print("| --- " * 5 + "|")
    for year, middle in enumerate(MIDDLES, start=1):
        nights, cases = list(hospital.year(middle)), hospital.day * NIGHTLY
        wall = statistics.median(night.wall for night in nights)
        cpu = statistics.median(night.own + night.others for night in nights)
        size = ((home / "ledger.db").stat().st_size - empty) / cases
        print(f"| year {year} | {cases:,} | {wall:.2f} s | {cpu:.2f} s | {size:,.0f} bytes |")


if __name__ == "__main__":
    for name, method in {"clinical": "clinical", "ultrasound": "ultrasound-radiomics"}.items():
        if name in sys.argv or len(sys.argv) == 1:
            with services(2) as folder:
                simulate(folder, method)
