"""Callipers, text, the border and colour are not tissue."""

import math

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.tasks.ultrasound.cases import measured
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.synthetic.ultrasound import Phantom, render, with_callipers

SCAN = render(Phantom())
PLACES = ((125, 140), (195, 140), (160, 112), (160, 168))


def drawn(grey, *, colour=(255, 255, 255), width=1, arm=6, gap=0, slanted=False, line=False):
    picture = Image.fromarray(grey).convert("RGB")
    pen = ImageDraw.Draw(picture)
    ways = ((1, 1), (1, -1), (-1, 1), (-1, -1)) if slanted else ((1, 0), (-1, 0), (0, 1), (0, -1))
    for x, y in PLACES:
        for dx, dy in ways:
            pen.line((x + gap * dx, y + gap * dy, x + arm * dx, y + arm * dy), colour, width)
    pen.text((134, 124), "2", colour)
    if line:
        pen.line((*PLACES[0], *PLACES[1]), colour)
    else:
        for x in range(137, 188, 7):
            pen.rectangle((x, 140, x + 1, 141), colour)
    return picture


STYLES = {
    "thin": {},
    "bold": {"width": 3, "arm": 8},
    "small": {"arm": 3},
    "slanted": {"slanted": True},
    "bold and slanted": {"slanted": True, "width": 2},
    "hollow": {"gap": 2, "arm": 4},
    "joined": {"line": True},
    "grey": {"colour": (210, 210, 210)},
    "yellow": {"colour": (255, 255, 0), "width": 2},
    "green": {"colour": (0, 255, 0)},
    "cyan": {"colour": (0, 255, 255), "width": 3},
}


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("style", STYLES)
def test_callipers_add_no_calcification_and_no_brightness(tmp_path, style, suffix):
    drawn(SCAN.grey, **STYLES[style]).save(tmp_path / f"scan{suffix}", quality=90)
    values = measured(tmp_path, tmp_path / f"scan{suffix}", SCAN.nodule)
    assert values["calcification_count"] == 0
    inside = SCAN.grey[SCAN.nodule]
    assert values["echo_original_firstorder_Mean"] == pytest.approx(inside.mean(), abs=1)
    assert values["echo_original_firstorder_Variance"] == pytest.approx(inside.var(), rel=0.1)


@pytest.mark.parametrize("pixel_mm", [0.06, 0.1, 0.2])
def test_foci_beside_callipers_are_kept(tmp_path, pixel_mm):
    scan = render(Phantom(foci=((-1.8, -2, 0.7), (1.8, 2, 0.7))), pixel_mm)
    values = measured(tmp_path, with_callipers(scan), scan.nodule, pixel_mm=pixel_mm)
    assert values["calcification_count"] == 2


@pytest.mark.parametrize("radius", [2, 3, 4, 6])
def test_a_hard_white_dot_is_a_focus_and_no_calliper(tmp_path, radius):
    y, x = np.indices(SCAN.grey.shape)
    grey = np.where(np.hypot(y - 140, x - 150) <= radius, np.uint8(255), SCAN.grey)
    assert measured(tmp_path, grey, SCAN.nodule)["calcification_count"] == 1


@pytest.mark.parametrize("colour", [(220, 20, 20), (20, 40, 230), (250, 150, 20)])
def test_doppler_is_rejected_only_over_the_nodule(tmp_path, colour):
    pixels = np.dstack([SCAN.grey] * 3)
    pixels[130:150, 220:228] = colour
    assert measured(tmp_path, pixels, SCAN.nodule)["size_width_mm"] == pytest.approx(10, rel=0.03)
    pixels[130:150, 150:158] = colour
    with pytest.raises(CaseError, match="colour Doppler"):
        measured(tmp_path, pixels, SCAN.nodule)


@pytest.mark.parametrize("tint", [(1, 0.8, 0.5), (0.75, 0.85, 1)], ids=["sepia", "blue"])
def test_a_tinted_picture_is_all_tissue(tmp_path, tint):
    tinted = np.uint8(SCAN.grey[..., None] * np.array(tint))
    luma = np.asarray(Image.fromarray(tinted).convert("L"))
    mean = measured(tmp_path, tinted, SCAN.nodule)["echo_original_firstorder_Mean"]
    assert mean == pytest.approx(luma[SCAN.nodule].mean(), abs=0.5)


@pytest.mark.parametrize("border", [0, 12])
def test_the_border_and_its_text_are_not_tissue(tmp_path, border):
    grey = np.full((400, 420), border, np.uint8)
    grey[50:260, 50:270] = SCAN.grey[:210, :220].clip(border)
    picture = Image.fromarray(grey)
    for row in range(10, 390, 14):
        ImageDraw.Draw(picture).text((276, row), "GAIN 60 DR 65 MI 1.1", 255)
    ImageDraw.Draw(picture).text((100, 20), "THYROID RIGHT LOBE", 255)
    values = measured(tmp_path, np.asarray(picture), box=(160, 150, 260, 230))
    assert values["posterior_mean"] == pytest.approx(130, abs=3)
    assert values["posterior_relative_mean"] == pytest.approx(0, abs=3)
    assert values["position_top_depth_mm"] == pytest.approx(10, abs=0.4)


def test_a_black_cyst_and_a_black_shadow_are_tissue(tmp_path):
    scan = render(Phantom(echo=-250, posterior=-250))
    values = measured(tmp_path, scan.grey, scan.nodule)
    assert values["echo_original_firstorder_Median"] == values["posterior_mean"] == 0
    assert values["posterior_relative_mean"] == pytest.approx(-130, abs=3)
    assert not any(math.isinf(value) for value in values.values())
