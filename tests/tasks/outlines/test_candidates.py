"""The rules, on maps of probability that are drawn here."""

import numpy as np
import pytest

from thyroflow.tasks.core.errors import CaseError, ReasonCode
from thyroflow.tasks.core.outline import read_points
from thyroflow.tasks.images.ultrasound import Scan
from thyroflow.tasks.outlines.learning import inner_rows
from thyroflow.tasks.synthetic.ultrasound import Phantom, render, with_callipers
from thyroflow.tasks.ultrasound.candidates import Detection
from thyroflow.tasks.ultrasound.outline import from_box, from_polygon
from thyroflow.tasks.ultrasound.view import View, shrunk

SHAPE, WINDOW = (400, 600), (100, 40, 548, 360)
LEFT, RIGHT = (160, 100, 260, 180), (380, 120, 460, 220)


def view_of(grey):
    return View(Scan("scan.png", np.repeat(grey[..., None], 3, axis=2)))


def seeing(*nodules):
    """Each is a box with a probability."""
    probability = np.zeros((160, 224))
    for box, sure in nodules:
        probability += sure / 255 * shrunk(from_box(box, SHAPE).mask, WINDOW, probability.shape)
    return Detection(view_of(np.zeros(SHAPE, np.uint8)), WINDOW, probability)


def test_a_blob_comes_back_in_the_pictures_pixels():
    outline = seeing((LEFT, 1)).choose()
    assert (outline.automatic, outline.doubt) == (True, None)
    assert outline.box == pytest.approx(LEFT, abs=1)
    traced, ellipse = from_polygon(outline.polygon, SHAPE), from_box(LEFT, SHAPE)
    assert traced.centre == pytest.approx(ellipse.centre, abs=0.25)
    assert (traced.mask ^ ellipse.mask).sum() < 0.02 * ellipse.mask.sum()


def test_none_several_or_an_uncertain_one_are_doubted():
    with pytest.raises(CaseError) as none:
        seeing((LEFT, 0.3)).choose()
    assert none.value.code is ReasonCode.NO_NODULE
    assert seeing((LEFT, 1), (RIGHT, 0.98)).choose().doubt is ReasonCode.SEVERAL_NODULES
    assert seeing((LEFT, 0.6)).choose().doubt is ReasonCode.UNCERTAIN_OUTLINE
    beside_a_faint_one = seeing((LEFT, 0.6), (RIGHT, 1)).choose()
    assert beside_a_faint_one.doubt is None
    assert beside_a_faint_one.box == pytest.approx(RIGHT, abs=1)


def test_callipers_choose_among_nodules_and_make_none():
    both = seeing((LEFT, 1), (RIGHT, 0.98))
    measured = both.choose([(378, 172), (463, 168)])
    assert measured.doubt is None and measured.box == pytest.approx(RIGHT, abs=1)
    lobe, one_each = [(110, 140), (330, 140), (210, 50), (210, 260)], [(160, 140), (460, 170)]
    assert {both.choose(each).doubt for each in (lobe, one_each)} == {ReasonCode.NOT_AT_CALLIPERS}


def test_a_drawn_box_needs_a_nodule_under_most_of_it_or_a_persons_word():
    seen = seeing((LEFT, 1))
    right = [LEFT, (150, 92, 272, 190), (185, 120, 235, 160)]
    wrong = [RIGHT, (240, 100, 340, 180), (0, 0, 600, 400), (0, 0, 60, 30)]
    for boxes, doubt in ((right, None), (wrong, ReasonCode.MISPLACED_OUTLINE)):
        assert {seen.judge(from_box(b, SHAPE), confirmed=False).doubt for b in boxes} == {doubt}
    assert seen.judge(from_box(RIGHT, SHAPE), confirmed=True).doubt is None


def test_networks_see_no_callipers():
    scan = render(Phantom())
    marked, clean = view_of(with_callipers(scan)), view_of(scan.grey)
    assert marked.is_marked((110, 100, 210, 180)) and not clean.is_marked((110, 100, 210, 180))
    ink = with_callipers(scan) == 255
    assert np.abs(marked.grey.astype(int) - scan.grey)[ink].mean() < 15


@pytest.mark.parametrize("cell", ["1 2", "1 2; 3", "1,5 2; 3 4", "nan 1; 2 3", "1e99 1; 2 3"])
def test_points_that_cannot_be_read_are_refused(cell):
    with pytest.raises(CaseError, match="as in x y; x y"):
        read_points(cell, 2)


def test_a_patient_is_wholly_among_those_that_choose_the_epoch_or_not_at_all():
    patients = np.arange(120) % 40
    inner = inner_rows(patients.tolist())
    assert (len(inner), len(set(patients[inner]))) == (12, 4)
