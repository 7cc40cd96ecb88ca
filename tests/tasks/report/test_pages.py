import base64
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.browser import visit
from tests.tasks.report.examples import HOSTILE, study_page
from thyroflow.tasks.core.extractor import Overlay
from thyroflow.tasks.report.figures import finish, new_figure, table
from thyroflow.tasks.report.page import render_page
from thyroflow.tasks.report.sections import Section, Text
from thyroflow.tasks.report.study_page import StudyPage, render_study_page

pytestmark = pytest.mark.filterwarnings("error")


def test_numbers_are_shown_to_three_figures():
    frame = pd.DataFrame({"n": 1234, "x": [0.12345, -2.5, 12345.6, 3.0, 1.234e-7, np.nan]})
    html = render_page("", "", [Section(title="", blocks=(table("", frame),))])
    cells = re.findall(r'<td class="number">(.*?)</td>', html)
    assert cells[0] == "1,234" and cells[1::2] == ["0.123", "−2.50", "12,346", "3", "1.23e−07", ""]


def test_figures_draw_text_as_it_is_written():
    fig, ax = new_figure()
    ax.barh(["$\\nonsense$ \x07"], [500], log=True, left=1)
    svg = finish(fig, "bars", "", pd.DataFrame()).svg
    assert ">$\\nonsense$ \ufffd<" in svg and ">100<" in svg


@pytest.mark.parametrize(("count", "side"), [(2, 800), (20, 384)])
def test_many_pictures_become_a_contact_sheet(count, side):
    picture = Overlay(HOSTILE, np.full((400, 800, 3), (200, 40, 90), np.uint8))
    html = render_page("Check", "", [], [picture] * count)
    found = re.findall(r'src="data:image/jpeg;base64,(.*?)"', html)
    image = Image.open(io.BytesIO(base64.b64decode(found[0])))
    assert len(found) == count and image.width == side and "<img src=x" not in html
    assert image.getpixel((5, 5)) == pytest.approx((200, 40, 90), abs=3)


def test_the_study_page_tells_the_story():
    html = render_study_page(study_page())
    for words in ("Alert: drift", "on 2025-07-19", "10 of 12", "The challenger is better"):
        assert words in html
    assert html.index("2 (challenger)") < html.index("1 (champion)")
    assert html.index("trained</td>") < html.index("promoted</td>")


def test_a_young_study_has_a_page():
    page = study_page(nights=1)
    assert "No drift" in render_study_page(replace(page, contest=None))
    html = render_study_page(StudyPage("new", page.written, champion=None))
    assert "Nothing has been scored yet" in html and "No open alerts" in html


@pytest.mark.slow
def test_the_study_page_opens_cleanly(tmp_path):
    (path := tmp_path / "study.html").write_text(render_study_page(study_page()), encoding="utf-8")
    found = visit(path)
    assert (found.errors, found.requests) == ([], []) and HOSTILE in found.text


@pytest.mark.slow
def test_the_browser_check_sees_faults(tmp_path):
    fig, ax = new_figure()
    ax.text(0.9, 0.5, "a label that runs far over the figure's edge", in_layout=False)
    blocks = (Text(text="here"), finish(fig, "cut", "Cut", pd.DataFrame()))
    html = render_page("", "", [Section(title="", blocks=blocks)])
    html = re.sub("<meta http-equiv.*", "", html)
    html = html.replace("<p>here", '<script>boom()</script><img src="beside.png"><p>')
    (path := tmp_path / "faulty.html").write_text(html, encoding="utf-8")
    found = visit(path)
    assert found.requests == [(tmp_path / "beside.png").as_uri()]
    for words in ("boom", "broken image", "clipped"):
        assert words in " ".join(found.errors)
