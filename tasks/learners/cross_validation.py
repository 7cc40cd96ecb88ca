"""Running a fit on every fold, on the workers."""

from collections.abc import Callable
from itertools import chain, islice
from typing import TypeVar

from thyroflow.tasks.core.dataset import Ints
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.folds import splits

Result = TypeVar("Result")

_BATCHES = 40
"""Enough to keep a cluster busy, and few enough that handing them out costs nothing."""


def cross_validate(
    fit: Callable[[Design, Design], Result], design: Design, folds: Ints, executor: Executor
) -> list[Result]:
    """`fit(training, held_out)` for each fold, in the order of `splits`."""
    count = int(folds.max() + 1) * len(folds)
    size = -(-count // _BATCHES)
    batches = [(start, start + size) for start in range(0, count, size)]
    return list(chain.from_iterable(executor.map(_run, (fit, design, folds), batches)))


def _run(
    shared: tuple[Callable[[Design, Design], Result], Design, Ints], batch: tuple[int, int]
) -> list[Result]:
    fit, design, folds = shared
    skipped, start = divmod(batch[0], int(folds.max() + 1))
    chosen = islice(splits(folds[skipped:]), start, start + batch[1] - batch[0])
    return [fit(design.take(training), design.take(held_out)) for training, held_out in chosen]
