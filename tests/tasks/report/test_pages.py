import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.browser import visit
from tests.tasks.report.examples import HOSTILE
from thyroflow.tasks.core.extractor import Overlay
from thyroflow.tasks.report.figures import finish, new_figure, table
from thyroflow.tasks.report.page import render_page
from thyroflow.tasks.report.sections import Section, Text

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
