import numpy as np
import pytest

from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.cytology.extractor import Cytomorphometry
from thyroflow.tasks.synthetic import demo_of
from thyroflow.tasks.synthetic.cells import Ellipse, Smear
from thyroflow.tasks.synthetic.smears import UM_PER_PX


@pytest.mark.parametrize("um_per_px", [0.1, 0.5])
def test_a_nucleus_is_drawn_with_its_area(um_per_px):
    green = Smear(30, 30, [Ellipse(15, 15, 60, 0.8, 30)], cytoplasm_um=0).draw(um_per_px)[..., 1]
    dark = green < (np.median(green) + np.quantile(green, 0.02)) / 2
    assert dark.sum() * um_per_px**2 == pytest.approx(60, rel=0.04)


def test_every_demo_smear_can_be_measured(tmp_path):
    table = demo_of("cytomorphometry").generate(tmp_path, 6, 1)
    assert table["case_id"].is_unique
    for image in table["image"]:
        features = Cytomorphometry(um_per_px=UM_PER_PX).extract(Inputs({"image": tmp_path / image}))
        assert 24 <= features.values["n_nuclei"] < 30
