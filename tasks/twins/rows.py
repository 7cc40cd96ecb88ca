"""Rows that agree beyond chance: record linkage, with the evidence weighed as e-values.

Two rows that share a value which one row in n has are n times likelier to be copies than chance
would make them. Those ratios multiply over the columns, less what the columns tell of each other.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.core.text import header_key
from thyroflow.tasks.tables.labels import label_key

_FEW_VALUES = 12
_MOST_COLUMNS = 24
"""Of those with many values; that many settle any pair."""
_ORDERS = 8
_NEIGHBOURS = 3
_FALSE_SHARE = 0.002
"""Bounds the share of false pairs in a table with few copies."""
_FALSE_SHARE_OF_COPIED = 0.3
"""Times the share of rows that are copies: where most are, a match is seldom chance."""


@dataclass(frozen=True)
class _Table:
    codes: Ints
    """(rows, columns), in the order of the values; -1 where a row's table lacks the column."""
    weights: Floats
    """The log of the ratio that each cell gives when it is shared."""
    coarse: Bools
    """The columns of few values, which may be any function of each other."""
    coarse_most: Floats
    """All that a row's coarse cells can weigh: by how many rows have them all."""

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, str]]) -> Self:
        cells = pd.DataFrame(list(rows), dtype=object)
        merged: dict[str, pd.Series] = {}
        for name in sorted(cells.columns):
            key = header_key(name)
            merged[key] = merged[key].combine_first(cells[name]) if key in merged else cells[name]
        codes = np.array([_coded(each) for each in merged.values()]).reshape(-1, len(rows)).T
        weights = np.array([_surprise(each) for each in codes.T]).reshape(-1, len(rows)).T
        order = np.argsort(-weights.mean(axis=0), kind="stable")
        coarse = codes.max(axis=0) < _FEW_VALUES
        fine = order[~coarse[order]][:_MOST_COLUMNS]
        weights[:, fine] = (weights[:, fine] - _foretold(codes[:, fine])).clip(0)
        kept = np.concatenate([fine, order[coarse[order]][: 2 * _MOST_COLUMNS]])
        codes, weights, coarse = codes[:, kept], weights[:, kept], coarse[kept]
        patterns = np.unique(codes[:, coarse], axis=0, return_inverse=True)[1].ravel()
        return cls(codes, weights, coarse, _surprise(patterns))

    def neighbours(self) -> Ints:
        """(pairs, 2). Copies lie side by side once sorted, if they differ only in late columns."""
        shared = self.codes[:, (self.codes >= 0).all(axis=0)]
        pairs = [np.empty(0, np.int64)]
        for first in range(min(shared.shape[1], _ORDERS)):
            order = np.lexsort(np.roll(shared, -first, axis=1).T[::-1])
            for step in range(1, _NEIGHBOURS + 1):
                low, high = np.sort([order[:-step], order[step:]], axis=0)
                pairs.append(low * len(order) + high)
        return np.column_stack(np.divmod(np.unique(np.concatenate(pairs)), len(self.codes)))

    def evidence(self, one: Ints, other: Ints) -> Floats:
        """Rows may differ in some cells, at the price of all the ways to choose that many."""
        from scipy.special import comb

        both = (self.codes[one] >= 0) & (self.codes[other] >= 0)
        same = both & (self.codes[one] == self.codes[other])
        weights = np.where(same, self.weights[one], 0)
        most = np.minimum(self.coarse_most[one], self.coarse_most[other])
        found = weights[:, ~self.coarse].sum(1) + np.minimum(weights[:, self.coarse].sum(1), most)
        differing = (both & ~same).sum(axis=1)
        return np.asarray(found - np.log(comb(both.sum(axis=1), differing)) - differing)


def same_rows(rows: Sequence[Mapping[str, str]], patients: Sequence[int]) -> list[tuple[int, int]]:
    """Pairs of positions, of different `patients`. It takes time in proportion to the rows."""
    filled = np.flatnonzero([bool(row) for row in rows])
    if len(filled) < 2:
        return []
    table, owner = _Table.of([row for row in rows if row]), np.asarray(patients)[filled]
    pairs = table.neighbours()
    pairs = pairs[owner[pairs[:, 0]] != owner[pairs[:, 1]]]
    batches = np.array_split(pairs, len(pairs) // 100_000 + 1)
    evidence = np.concatenate([table.evidence(*batch.T) for batch in batches])
    order = np.argsort(-evidence, kind="stable")
    pairs, evidence = pairs[order], evidence[order]
    # Wang and Ramdas' e-BH (JRSS B 2022). A pair counts once it brings in a row not yet matched.
    brings = np.zeros(pairs.size)
    brings[np.unique(pairs.ravel(), return_index=True)[1]] = 0.5
    found, total = np.cumsum(brings)[1::2], len(filled)
    false_share = _FALSE_SHARE + _FALSE_SHARE_OF_COPIED * found / total
    enough = np.flatnonzero(evidence >= np.log(math.comb(total, 2) / (false_share * found)))
    least = evidence[enough[-1]] if len(enough) else math.inf
    return [(one, other) for one, other in filled[pairs[evidence >= least]].tolist()]


def _coded(cells: "pd.Series[str]") -> Ints:
    """Equal for 7 and 7.0, and in order of size, so that ranks can be correlated."""
    codes, distinct = pd.factorize(cells)
    numbers = pd.to_numeric(pd.Series(distinct), errors="coerce").to_numpy(float)
    is_number = np.isfinite(numbers)
    ranks = np.full(len(distinct) + 1, -1)
    # A spreadsheet keeps fewer digits than a program wrote.
    mantissa, exponent = np.frexp(numbers[is_number])
    rounded = np.where(
        numbers[is_number] % 1, np.ldexp(mantissa.round(7), exponent), numbers[is_number]
    )
    ranks[:-1][is_number] = np.unique(rounded, return_inverse=True)[1]
    texts = [label_key(text) for text in distinct[~is_number]]
    ranks[:-1][~is_number] = ranks.max() + 1 + pd.factorize(pd.Series(texts), sort=True)[0]
    return np.asarray(ranks[codes])


def _surprise(codes: Ints) -> Floats:
    known = codes >= 0
    counts = np.bincount(codes + 1)[codes + 1]
    return np.where(known, np.log(max(known.sum(), 1) / counts), 0)


def _foretold(codes: Ints) -> Floats:
    """For each column, the log of the factor by which the earlier ones narrow down its value."""
    if not codes.size:
        return np.zeros(codes.shape[1])
    ranks = pd.DataFrame(codes).where(codes >= 0).rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    centred = centred / np.linalg.norm(centred, axis=0).clip(1e-9)
    own = np.linalg.cholesky(centred.T @ centred + 1e-9 * np.eye(codes.shape[1])).diagonal()
    return np.asarray(-np.log(own))
