"""What applicability costs on held-out cases, and what it turns away, on the public data sets.

    python -m benchmarks.applicability SCRATCH [DATA_SET...]

Features are kept in SCRATCH for the next run. "Alone" scores each case as a table of its own, and
"together" all as one table, so that the rule for faults of a whole table can act. The method was
chosen on out-of-fold distances and on the other pictures of seed 0; those here have seed 1.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import DATA
from benchmarks.unfamiliar import (
    CT_FAULTS,
    MISPLACED,
    Bench,
    as_smears,
    as_ultrasound,
    misplaced,
    rescaled,
    spoilt_ct,
)
from thyroflow.tasks.core.case import Case, Origin
from thyroflow.tasks.scoring.score import Status
from thyroflow.tasks.scoring.scorer import Scorer


def row(what: str, scorer: Scorer, cases: Sequence[Case], *, by_kind: bool = False) -> None:
    """Each share is that of the cases which get no risk."""
    found = scorer.score(cases)
    usable = np.array([score.status is not Status.REJECTED for score in found.scores])
    apart = [replace(case, origin=Origin(str(number))) for number, case in enumerate(cases)]
    known = partial(_risks_of, found.risks, usable)
    alone = np.array([score.risk is None for score in scorer.score(apart, known).scores])
    together = np.mean([score.risk is None for score in found.scores])
    remarks = []
    if by_kind:
        kinds = pd.Series(~alone).groupby([case.case_id.split("/")[0] for case in cases])
        remarks = [f"{kind}: {n} scored" for kind, n in kinds.sum().items() if n]
    elif len(outcomes := {case.outcome for case in cases}) == 2 and None not in outcomes:
        positive = np.array([case.outcome for case in cases])
        remarks = [f"{alone[positive].mean():.1%} of positives, {alone[~positive].mean():.1%} else"]
    print(
        f"| {what} | {len(cases)} | {1 - usable.mean():.1%} | {alone.mean():.1%} | {together:.1%} "
        f"| {', '.join(remarks)} |",
        flush=True,
    )


def _risks_of(risks, usable, *_):
    """Spares a network its second pass."""
    embedding = None if risks.embedding is None else risks.embedding[usable]
    return type(risks)(risks.risk[usable], embedding=embedding)


def held_out(bench: Bench) -> tuple[Scorer, list[Case]]:
    training, rest = bench.split()
    scorer = bench.fit(training)
    row(f"{bench.name}, held out from {len(training)}", scorer, rest)
    return scorer, rest


def changed(cases: Sequence[Case], change) -> list[Case]:
    return [replace(case, values={**case.values, **change(case.values)}) for case in cases]


def xi2022(bench: Bench) -> None:
    scorer, rest = held_out(bench)
    for what, change in {
        "size in mm": lambda v: {"size": 10 * v["size"]},
        "FT3 and FT4 swapped": lambda v: {"FT3": v["FT4"], "FT4": v["FT3"]},
        "FT4 in ng/dL": lambda v: {"FT4": v["FT4"] / 12.87},
        "TPO and TGAb swapped": lambda v: {"TPO": v["TGAb"], "TGAb": v["TPO"]},
        "1.5 for calcification": lambda _: {"calcification": 1.5},
        "15 years older": lambda v: {"age": v["age"] + 15},
    }.items():
        row(what, scorer, changed(rest, change))


def duke(bench: Bench) -> None:
    scorer, rest = held_out(bench)
    sizes = "Length", "Width", "Thickness"
    row("sizes in cm", scorer, changed(rest, lambda v: {n: v[n] and v[n] / 10 for n in sizes}))


def tn5000(bench: Bench) -> None:
    table = DATA / "ultrasound-tn5000/external.csv"
    trained = {case.images for case in bench.cases}
    external = [
        case for case in bench.read("external", lambda _: table) if case.images not in trained
    ]
    ddti = bench.read("ddti", lambda _: DATA / "ultrasound-ddti/cases.csv")
    others = bench.read("others-1", partial(as_ultrasound, 1))
    small = [np.random.default_rng(seed).permutation(len(bench.cases))[:250] for seed in range(3)]
    for training in (bench.split()[0], *([bench.cases[i] for i in rows] for rows in small)):
        scorer, name = bench.fit(training), f"tn5000 from {len(training)}"
        row(f"{name}: external.csv without copies", scorer, external)
        row(f"{name}: DDTI", scorer, ddti)
        row(f"{name}: not ultrasound", scorer, others, by_kind=True)
        if len(training) > 250:
            rest = bench.split()[1]
            row(f"{name}: held out", scorer, rest)
            for what, box in MISPLACED.items():
                row(what, scorer, bench.read(what, partial(misplaced, rest[::3], box)))


def lidc(bench: Bench) -> None:
    scorer, rest = held_out(bench)
    for fault in CT_FAULTS:
        row(fault, scorer, bench.read(fault, partial(spoilt_ct, rest[::2], fault)))


def herlev(bench: Bench) -> None:
    scorer, rest = held_out(bench)
    for factor in (2, 0.5):
        cases = bench.read(f"scale-{factor}", partial(rescaled, rest[::2], factor))
        row(f"scale given as {factor} times the true one", scorer, cases)
    row("not smears", scorer, bench.read("others-1", partial(as_smears, 1)), by_kind=True)


RUNS = {
    "xi2022": xi2022,
    "duke": duke,
    "tn5000": tn5000,
    "ddti": held_out,
    "lidc": lidc,
    "herlev": herlev,
    "herlev-cnn": herlev,
}

if __name__ == "__main__":
    print("| cases | n | rejected | no risk, alone | together | |\n" + "| --- " * 6 + "|")
    for name in sys.argv[2:] or RUNS:
        RUNS[name](Bench(name, Path(sys.argv[1])))
