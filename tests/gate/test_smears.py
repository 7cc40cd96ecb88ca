"""A laboratory's round: look at the smears, correct some, and teach the network."""

import json
import os
import re
from pathlib import Path

import numpy as np
from PIL import Image

from tests.flows.studies import Files
from thyroflow.flows import api
from thyroflow.tasks.synthetic import smears
from thyroflow.tasks.synthetic.cells import Smear, sheet


def test_check_shows_rejected_cases_first_and_corrections_teach(tmp_path):
    files = Files.new(tmp_path).write(
        'outcome = "malignant"',
        method="cytomorphometry",
        more=f"[features]\num_per_px = {smears.UM_PER_PX}\n[outline]\nlearn = true\nsteps = 3",
    )
    table = smears.generate(tmp_path, 50, 0)
    scant = Smear(80, 80, sheet(np.random.default_rng(0), (40, 40), 6))
    Image.fromarray(scant.draw(smears.UM_PER_PX)).save(tmp_path / table.image[5])
    some = files.save("some.csv", table.head(6))
    files.save("cohort.csv", table)
    (page,) = api.check(files.study, some).overlays
    captions = re.findall(r"(synthetic-0-\d+)-smear: (rejected)?", page.read_text())
    assert list(dict.fromkeys(captions))[:2] == [
        ("synthetic-0-0005", "rejected"),
        ("synthetic-0-0000", ""),
    ]

    # Corrected in place, and checked again.
    paths = [page.with_name(f"{case}.geojson") for case in table.case_id[:5]]
    for path in paths:
        path.write_text(json.dumps(json.loads(path.read_text())["features"][1:]))
    corrected = [path.read_text() for path in paths]
    table.loc[:4, "nuclei_outlines"] = list(map(str, paths))
    files.save("cohort.csv", table)
    assert len(api.check(files.study, files.save("some.csv", table.head(6))).problems) == 1
    assert [path.read_text() for path in paths] == corrected

    api.train(files.study)
    assert list(Path(os.environ["THYROFLOW_HOME"], "versions", files.name).rglob("outliner*"))
