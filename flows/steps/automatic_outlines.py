"""Scoring a cohort again from its pictures alone, and with its outlines loosened."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.evidence import Challenger, Collected, ValidationSet
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.outliner import from_files
from thyroflow.infra.errors import ServiceError
from thyroflow.registry.files import fetch_files
from thyroflow.tasks.core.case import Case, CaseFiles
from thyroflow.tasks.core.case_errors import case_errors
from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.errors import CaseError, ReasonCode
from thyroflow.tasks.core.outline import BOX, Outline, spelt_points
from thyroflow.tasks.evaluation.automatic_outlines import (
    HIT,
    UNJUDGED,
    OutlineEvidence,
    judge_automatic,
)
from thyroflow.tasks.evaluation.verdict import AutomaticResult
from thyroflow.tasks.networks.spec import Pixels
from thyroflow.tasks.report.outlines import MISSES, Miss, outlines_topic, verdict_section
from thyroflow.tasks.report.sections import Topic
from thyroflow.tasks.scoring.score import Status
from thyroflow.tasks.scoring.scorer import Scorer

T = TypeVar("T")

_OUTLINE_COLUMNS = ("mask", "polygon", "outline_confirmed", *BOX)
_LOOSENINGS = (0.1, 0.25)
_MOST_LOOSENED = 200


def outlines_by_itself(scorer: Scorer) -> bool:
    """Whether a case may come with a drawn outline or without, so that there are two ways."""
    return scorer.extractor.outliner is not None and not scorer.extractor.measures_with_outliner


@stage("gate automatic outlines")
def gate_automatic(
    run: RunContext, challenger: Challenger, cohort: ValidationSet, collected: Collected
) -> tuple[AutomaticResult, Topic]:
    if cohort.cross_validated and not cohort.rescore:
        return UNJUDGED, Topic(verdict_section(UNJUDGED))
    scorer, rows = challenger.scorer, list(collected.rows)
    score = cohort.rescore or (lambda cases: scorer.score(cases, run.workers.predict))

    def changed(extraction: Extraction, some: Mapping[int, Case]) -> list[Case]:
        """The whole cohort, since its folds must stay, in which only `some` can be scored."""
        found = dict(zip(some, from_files(extraction, list(some.values())), strict=True))
        return [
            found.get(row) or case.rejected("Its files are gone.", ReasonCode.FILES_GONE)
            for row, case in enumerate(cohort.cases)
        ]

    extraction = Extraction(scorer.extractor, run.workers)
    pictures = changed(extraction, {row: _undrawn(cohort.cases[row]) for row in rows})
    scored = score(pictures)
    scores = [scored.scores[row] for row in rows]
    theirs = [_drawn(cohort.cases[row]) for row in rows]
    tried = [(row, o) for row, o in zip(rows, theirs, strict=True) if o][:_MOST_LOOSENED]
    plain = Extraction(scorer.extractor.with_networks(outliner=None), run.workers)

    def loosened(share: float) -> Floats:
        some = {row: _loosened(cohort.cases[row], outline, share) for row, outline in tried}
        return score(changed(plain, some)).risks.risk[rows]

    served = np.array([each.status is Status.SCORED for each in scores], bool)
    evidence = OutlineEvidence(
        drawn=collected.evidence,
        automatic=replace(collected.evidence, risk=scored.risks.risk[rows], served=served),
        theirs=theirs,
        ours=[each.outline for each in scores],
        codes=[each.reason_code for each in scores],
        present=np.array([each.reason_code is not ReasonCode.FILES_GONE for each in scores], bool),
        loosened={share: loosened(share) for share in _LOOSENINGS if tried},
    )
    result = judge_automatic(evidence, run.study.gate)
    misses = _worst_misses(extraction, evidence, [pictures[row] for row in rows])
    return result, outlines_topic(evidence, result, misses)


def _drawn(case: Case) -> Outline | None:
    outline = case.features.outline
    return outline if outline and not outline.automatic else None


def _undrawn(case: Case) -> Case:
    def others(cells: Mapping[str, T]) -> dict[str, T]:
        return {name: cell for name, cell in cells.items() if name not in _OUTLINE_COLUMNS}

    return replace(
        case,
        files=others(case.files),
        digests=others(case.digests),
        numbers=others(case.numbers),
        texts=others(case.texts),
    )


def _loosened(case: Case, outline: Outline, share: float) -> Case:
    case, corners = _undrawn(case), np.reshape(outline.box, (2, 2))
    centre = corners.mean(axis=0)
    points = (centre + (np.array(outline.polygon or corners) - centre) * (1 + share)).round(1)
    if outline.polygon:
        return replace(case, texts={**case.texts, "polygon": spelt_points(points.tolist())})
    box = dict(zip(BOX, points.ravel().tolist(), strict=True))
    return replace(case, numbers={**case.numbers, **box})


def _worst_misses(
    extraction: Extraction, evidence: OutlineEvidence, cases: Sequence[Case]
) -> list[Miss]:
    overlaps, served = evidence.overlaps, evidence.automatic.served
    order = [int(at) for at in np.lexsort((overlaps, ~served)) if overlaps[at] < HIT][:MISSES]
    located = {at: files for at in order if (files := extraction.locate(cases[at]).located)}
    work = [(files, evidence.theirs[at], evidence.ours[at]) for at, files in located.items()]
    drawn = extraction.workers.map("Drawing", _draw, None, work) if work else []
    return [
        Miss(float(overlaps[at]), bool(served[at]), pixels)
        for at, pixels in zip(located, drawn, strict=True)
        if isinstance(pixels, np.ndarray)
    ]


def _draw(_: None, work: tuple[CaseFiles, Outline | None, Outline | None]) -> Pixels | None:
    from thyroflow.tasks.images.ultrasound_files import read_scan
    from thyroflow.tasks.ultrasound.view import View

    files, *outlines = work
    try:
        with case_errors(ServiceError):
            scan = read_scan(fetch_files(files).files["image"], files.numbers.get("frame"))
    except CaseError:
        return None
    return View(scan).close_up([each for each in outlines if each])
