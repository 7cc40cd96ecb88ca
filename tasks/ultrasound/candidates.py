"""The nodules that an outliner sees on a scan: which one to measure, and whether to trust it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.core.errors import CaseError, ReasonCode
from thyroflow.tasks.core.extractor import Overlay
from thyroflow.tasks.core.outline import DOUBTS, Box, Outline, Point
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.images.overlay import outlined
from thyroflow.tasks.outlines.outliner import blobs, built, probabilities
from thyroflow.tasks.outlines.spec import VIEW_SHAPES
from thyroflow.tasks.ultrasound.outline import MIN_SIDE_PX, Nodule, bounds, evenly_spaced, filled
from thyroflow.tasks.ultrasound.view import View, Window, shrunk

LEVEL = 0.5
SURE = 0.9
"""The confidence from which a candidate is a nodule."""
SUPPORT = 0.05
"""The median probability under a drawn outline from which it is believed."""
_CALLIPER_REACH = 0.25
"""Of the nodule's size."""
_EVERY = 4


@dataclass(frozen=True)
class Candidate:
    polygon: tuple[Point, ...]
    box: Box
    confidence: float

    def touches(self, callipers: Sequence[Point]) -> int:
        """How many lie on its edge. Those of a whole lobe lie round it, and farther off."""
        xmin, ymin, xmax, ymax = self.box
        away = np.linalg.norm(np.array(callipers)[:, None] - self.polygon, axis=2).min(axis=1)
        return int((away <= _CALLIPER_REACH * np.sqrt((xmax - xmin) * (ymax - ymin))).sum())


@dataclass(frozen=True)
class Detection:
    view: View
    window: Window
    probability: Floats
    """(y, x) over the window."""

    @classmethod
    def of(cls, outliner: StoredNetwork, view: View) -> Self:
        shape = VIEW_SHAPES[built(outliner).backbone]
        window = view.field_window(shape)
        return cls(view, window, probabilities(outliner, view.both_ways(window, shape)))

    @cached_property
    def candidates(self) -> list[Candidate]:
        """The surest first."""
        corner, end = np.reshape(self.window, (2, 2))
        found = []
        for blob in blobs(self.probability, LEVEL):
            line = (corner + blob.line * (end - corner)).clip(0, self.view.scan.shape[::-1])
            low, high = line.min(axis=0).round(), line.max(axis=0).round()
            if (high - low).min() >= 2 * MIN_SIDE_PX:
                box = (*low.tolist(), *high.tolist())
                found.append(Candidate(_polygon(line[:, ::-1]), box, blob.confidence))
        return found

    def choose(self, callipers: Sequence[Point] = ()) -> Outline:
        """The likeliest nodule. With `callipers`, only one that they measure counts."""
        if not self.candidates:
            raise CaseError(DOUBTS[ReasonCode.NO_NODULE], ReasonCode.NO_NODULE)
        counted = [c for c in self.candidates if not callipers or c.touches(callipers) >= 2]
        sure = sum(each.confidence >= SURE for each in counted)
        doubt: ReasonCode | None
        if not counted:
            doubt = ReasonCode.NOT_AT_CALLIPERS
        elif not sure:
            doubt = ReasonCode.UNCERTAIN_OUTLINE
        else:
            doubt = ReasonCode.SEVERAL_NODULES if sure > 1 else None
        best = (counted or self.candidates)[0]
        return Outline(True, best.box, best.polygon, confidence=best.confidence, doubt=doubt)

    def judge(self, drawn: Nodule, *, confirmed: bool) -> Outline:
        """A person who has looked again overrules the outliner."""
        (rows, columns), support = bounds(drawn.mask), self.support(drawn.mask)
        box = float(columns.start), float(rows.start), float(columns.stop), float(rows.stop)
        doubt = None if confirmed or support >= SUPPORT else ReasonCode.MISPLACED_OUTLINE
        return Outline(False, box, _polygon(drawn.outline + 0.5), confidence=support, doubt=doubt)

    def support(self, drawn: Bools) -> float:
        """The median, so that an outline round half the picture gains nothing from a nodule."""
        share = shrunk(drawn, self.window, (self.probability.shape[0], self.probability.shape[1]))
        return float(np.median(self.probability[share > share.max() / 2])) if share.any() else 0.0

    def overlay(self, drawn: Bools | None = None) -> Overlay:
        """Without the screen's border, which may name the patient."""
        scan, (left, top, right, bottom) = self.view.scan, self.window
        shown = slice(top, bottom), slice(max(left, 0), right)
        labels = np.zeros(scan.shape, np.int64)
        for number, each in enumerate(self.candidates, 1):
            labels[filled(each.polygon, scan.shape)] = number
        listed = ", ".join(
            f"{c.confidence:.2f} at ({', '.join(f'{edge:g}' for edge in c.box)})"
            for c in self.candidates
        )
        caption = f"The outliner's candidates (cyan), with confidence and box: {listed or 'none'}"
        masks = [np.zeros_like(labels) if drawn is None else drawn, labels]
        return outlined(
            caption if drawn is None else f"The drawn outline (yellow). {caption}",
            scan.pixels[shown],
            [mask[shown] for mask in masks],
            longest_px=512,
            aspect=scan.aspect,
        )


def _polygon(line: Floats) -> tuple[Point, ...]:
    """From (points, yx). It is what gets measured, so the ledger can give it back exactly."""
    return tuple((x, y) for y, x in evenly_spaced(line)[::_EVERY].round(1).tolist())
