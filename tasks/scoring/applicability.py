"""Whether a case resembles the training patients, in its image and in its covariates together."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats, Ints, Labelled, Texts
from thyroflow.tasks.learners.folds import patient_folds, splits
from thyroflow.tasks.scoring.distance import Distance

_FOLDS = 5
_MOST_CASES = 2000
"""More would cost minutes, and hardly move the limit."""
_MOST_CODES = 10
_EXTRA_SDS = 4.0


@dataclass(frozen=True)
class Domain:
    """The training patients' spread over some columns, and how far from it a case may lie."""

    columns: Texts
    distance: Distance
    usual: float
    """Seven in ten training cases lie within this, out of fold."""
    limit: float
    by_size: Floats
    """The log of the usual distance, as a polynomial in the log of a region's size."""
    sizes: Floats
    """The smallest and the largest in training."""

    def distances(self, table: pd.DataFrame, sizes: Floats | None = None) -> Floats:
        found = self.distance.of(table.reindex(columns=self.columns).to_numpy(float))
        if sizes is None:
            return found
        usual: Floats = np.exp(np.polyval(self.by_size, np.log(sizes.clip(*self.sizes))))
        return found / usual

    def strangest(self, case: Mapping[str, object]) -> tuple[str, float]:
        """The column that fits the case's others least, and by how many SDs."""
        values = np.array([case.get(name) for name in self.columns], dtype=float)
        surprises = self.distance.surprises(values)
        at = int(np.abs(surprises).argmax())
        return str(self.columns[at]), float(surprises[at])

    def save(self, path: Path) -> None:
        own = asdict(self)
        np.savez_compressed(path, allow_pickle=False, **own.pop("distance"), **own)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as stored:
            arrays = {name: stored[name][()] for name in stored.files}
        distance = Distance(**{field.name: arrays.pop(field.name) for field in fields(Distance)})
        return cls(distance=distance, **arrays)


@dataclass(frozen=True)
class Applicability:
    image: Domain | None = None
    """Over all that the extractor measures, or over a network's embedding."""
    covariates: Domain | None = None
    """Over the measurements among those that the model reads."""
    codes: tuple[str, ...] = ()
    """The covariates that take a few whole numbers, such as 0 and 1."""

    @classmethod
    def learn(
        cls, training: Labelled, covariates: Sequence[str], image: pd.DataFrame, sizes: Floats
    ) -> Self:
        """`image` and `sizes` describe the training cases' images, row for row."""
        numbers = training.data.table[list(covariates)].select_dtypes("number")
        codes = [str(name) for name, column in numbers.items() if _is_code(column.dropna())]
        return cls(
            _image_domain(image, sizes, training),
            _covariate_domain(numbers.drop(columns=codes), training),
            tuple(codes),
        )

    def save(self, folder: Path) -> None:
        folder.mkdir()
        (folder / "codes.json").write_text(json.dumps(self.codes), encoding="utf-8")
        for name, domain in {"image": self.image, "covariates": self.covariates}.items():
            if domain:
                domain.save(folder / f"{name}.npz")

    @classmethod
    def load(cls, folder: Path) -> Self:
        domains = {path.stem: Domain.load(path) for path in folder.glob("*.npz")}
        return cls(codes=tuple(json.loads((folder / "codes.json").read_bytes())), **domains)


def _is_code(values: "pd.Series[float]") -> bool:
    """In a handful of cases, ages too would be few."""
    return values.nunique() <= min(_MOST_CODES, len(values) / 3) and not (values % 1).any()


def _image_domain(table: pd.DataFrame, sizes: Floats, training: Labelled) -> Domain | None:
    """The limit turns away 2% of cases like the training ones, or fewer if none stands out."""
    if not (found := _out_of_fold(table, training)):
        return None
    columns, distance, rows, distances = found
    # Small regions have noisy features and large ones are mixed. Without this allowance both
    # would use up the limit, and other kinds of picture would pass at the usual sizes.
    sizes = sizes[rows]
    terms = min(3, len(np.unique(sizes)), 1 + len(rows) // 20)
    powers = np.vander(np.log(sizes), terms)
    by_size = np.linalg.lstsq(powers, np.log(distances.clip(1e-6)))[0]
    distances = distances / np.exp(powers @ by_size)
    limit = max(_beyond(distances, 0.98), 1.2 * float(np.quantile(distances, 0.9)))
    span = np.array([sizes.min(), sizes.max()])
    return Domain(columns, distance, float(np.quantile(distances, 0.7)), limit, by_size, span)


def _covariate_domain(table: pd.DataFrame, training: Labelled) -> Domain | None:
    """The limit is for slips of the pen, and leaves room for patients who are merely unusual."""
    if not (found := _out_of_fold(table, training)):
        return None
    columns, distance, _, distances = found
    usual, far = np.quantile(distances, [0.7, 0.9]).tolist()
    limit = max(float(np.quantile(distances, 0.99)), math.hypot(far, _EXTRA_SDS))
    return Domain(columns, distance, usual, limit, np.zeros(1), np.ones(2))


def _beyond(distances: Floats, share: float) -> float:
    """What a new case stays within with a probability of `share`, as far as these can tell."""
    rank = min(len(distances), math.ceil(share * (len(distances) + 1)))
    return float(np.sort(distances)[rank - 1])


def _out_of_fold(
    table: pd.DataFrame, training: Labelled
) -> tuple[Texts, Distance, Ints, Floats] | None:
    """The columns, their distance, some rows, and each row's distance from the other patients."""
    rows = np.flatnonzero(table.notna().any(axis=1))
    rows = rows[:: max(1, math.ceil(len(rows) / _MOST_CASES))]
    table, patients = table.iloc[rows], training.patients[rows]
    table = table.loc[:, (table.notna().mean() > 0.5) & (table.max() > table.min())]
    if table.empty or len(np.unique(patients)) < _FOLDS:
        return None
    x, distances = table.to_numpy(float), np.empty(len(rows))
    for own, held_out in splits(
        patient_folds(training.outcome[rows], patients, folds=_FOLDS, seed=0)
    ):
        distances[held_out] = Distance.fit(x[own]).of(x[held_out])
    return table.columns.to_numpy(str), Distance.fit(x), rows, distances
