"""How the flows grow with cases, workers and history.

    python -m benchmarks.scale [orchestration] [workers] [rows] [history]

All in wall time, through the real services once they are up. It needs two idle cores.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import sqlalchemy as sa
from threadpoolctl import threadpool_limits

from benchmarks.measure import DATA, Spent, spent, wall_seconds
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.infra.home import Home
from thyroflow.infra.services import running
from thyroflow.registry.scores import ScoreRecord
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.synthetic import clinical
from thyroflow.tasks.synthetic.study import write_study

_WARM_UP = 100


@contextmanager
def services(workers: int) -> Iterator[Path]:
    """Yields a new home, with an empty cache."""
    with TemporaryDirectory() as folder:
        Path(folder, "settings.toml").write_text(f"workers = {workers}")
        with running(Home.open(Path(folder)), {"prefect", "mlflow", "dask"}, print):
            yield Path(folder)


@dataclass(frozen=True)
class Workload:
    what: str
    table: Path
    settings: str

    def cases(self) -> pd.DataFrame:
        cases = pd.read_csv(self.table, dtype=str).head(668)
        files = cases.columns.intersection(["image", "mask"])
        return cases.assign(**{name: f"{self.table.parent}/" + cases[name] for name in files})

    def study(self, folder: Path) -> Path:
        (study := folder / "study.toml").write_text(
            f'name = "benchmark"\n{self.settings}\n'
            f'cohort.table = "{self.table}"\ncohort.outcome = "malignant"'
        )
        return study

    def per_case(self, workers: int) -> Spent:
        """Milliseconds through `extract`, with an empty cache and processes that are warm."""
        cases = self.cases()
        with services(workers) as home:
            extract = partial(api.extract, self.study(home), home=home)
            for _ in range(2):
                extract(cases.head(_WARM_UP))
                shutil.rmtree(home / "cache/features")
            cost = spent(partial(extract, cases))
        return Spent(*(1000 * seconds / len(cases) for seconds in astuple(cost)))


CT = Workload("A cropped CT nodule", DATA / "ct-lidc/cases.csv", 'method = "ct-nomogram"')
ULTRASOUND = Workload(
    "An ultrasound picture",
    DATA / "ultrasound-tn5000/development.csv",
    'method = "ultrasound-radiomics"\nfeatures.scale = "pixels"\n'
    "cohort.one_case_per_patient = true",
)


def orchestration() -> None:
    with TemporaryDirectory() as folder, threadpool_limits(1):
        extractor = api.load_study(CT.study(Path(folder))).extractor
        rows = CT.cases().itertuples()
        files = [Inputs({"image": Path(row.image), "mask": Path(row.mask)}) for row in rows]
        extractor.extract(files[0])
        plain = 1000 * wall_seconds(lambda: [extractor.extract(f) for f in files]) / len(files)
    flow = CT.per_case(1).wall
    print(
        f"{CT.what} takes {plain:.1f} ms in a plain loop and {flow:.1f} ms through extract with "
        f"one worker: {flow - plain:.1f} ms more (target: under 10)"
    )


def workers() -> None:
    for workload in (ULTRASOUND, CT):
        one, two = (workload.per_case(count).wall for count in (1, 2))
        print(
            f"{workload.what} takes {one:.1f} ms with one worker and {two:.1f} ms with two: "
            f"{one / two:.2f} times as fast (target: 1.8)"
        )


@contextmanager
def champion() -> Iterator[StudyContext]:
    with services(2) as home:
        study = write_study(home / "study", "clinical")
        api.train(study, promote=True, home=home)
        api.score_inbox(study, home=home)
        yield StudyContext.open(study, home)


def night(context: StudyContext, cases: int, seed: int) -> float:
    inbox = context.study.schedule.inbox
    clinical.generate(inbox, cases, seed).head(cases).to_csv(inbox / f"{seed}.csv", index=False)
    return wall_seconds(lambda: api.score_inbox(context.study, home=context.home.path))


def rows() -> None:
    with champion() as context:
        few, many = night(context, 10_000, 2), night(context, 100_000, 3)
    print(
        f"10,000 clinical cases score in {few:.1f} s and 100,000 in {many:.1f} s: "
        f"{many / few:.1f} times as long (target: at most 12)"
    )


def history() -> None:
    def typical(first: int) -> float:
        """Of nights that compare as many recent cases for drift."""
        return sorted([night(context, 100, seed) for seed in range(first, first + 23)][14:])[4]

    with champion() as context:
        young = typical(2)
        with context.write() as tx:
            scores = ScoreRecord.__table__
            kept = [column for column in scores.c if column.name != "id"]
            while (count := tx.session.connection().scalar(sa.func.count(scores.c.id))) < 1_000_000:
                copies = [c + f"-{count}" if c.name.endswith("_id") else c for c in kept]
                more = sa.select(*copies).limit(1_000_000 - count)
                tx.session.connection().execute(scores.insert().from_select(kept, more))
        old = typical(100)
    print(
        f"A night of 100 cases takes {young:.2f} s in a new ledger and {old:.2f} s after a million "
        f"scores: {old / young:.2f} times as long (target: no slower)"
    )


if __name__ == "__main__":
    for part in (orchestration, workers, rows, history):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
