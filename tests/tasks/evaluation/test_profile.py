import numpy as np
import pandas as pd
from pytest import approx
from scipy.stats import percentileofscore

from thyroflow.tasks.core.dataset import Dataset
from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.report.percentiles import percentiles_section

TABLE = pd.DataFrame(
    {
        "size": np.arange(1.0, 101),
        "flag": np.arange(100) // 80 * 1.0,
        "sex": ["F"] * 70 + ["M"] * 20 + [None] * 10,
        "empty": np.nan,
    }
)
PROFILE = Profile.of(TABLE, np.linspace(0, 1, 100), 0.02)


def test_a_stored_profile_keeps_its_summaries():
    stored = Profile.model_validate_json(PROFILE.model_dump_json())
    size = stored.columns["size"]
    assert (size.minimum, size.maximum, size.mean, size.count) == (1, 100, 50.5, 100)
    assert size.sd == approx(TABLE["size"].std())
    assert stored.columns["sex"].counts == {"F": 70, "M": 20}
    assert stored.columns["empty"].count == 0


def test_percentiles_are_close_to_the_true_ones():
    values = np.random.default_rng(0).lognormal(size=500).round(1)
    column = Profile.of(pd.DataFrame({"x": values}), values, 0).columns["x"]
    for value in (-1, 0.3, 0.55, 1, 2.05, 4, 99):
        assert column.percentile(value) == approx(percentileofscore(values, value, "mean"), abs=3)


def test_standing_places_each_input():
    def places(**row):
        text, table = percentiles_section(
            PROFILE, Dataset(pd.DataFrame([row])), list(row), 0.9
        ).blocks
        assert "about 90%" in text.text
        return [cells[2] for cells in table.rows]

    assert places(size=25.5, flag=1.0, sex="M") == [
        "percentile 25",
        "shared by 20% of training cases",
        "shared by 20% of training cases",
    ]
    assert places(size=300.0, sex=None, empty=1.0) == [
        "above every training case",
        "blank in 10% of training cases",
        "always blank in training",
    ]


def test_of_many_inputs_the_least_usual_come_first():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 200))).add_prefix("f")
    case = (table.head(1) * 0).assign(f150=9.0)
    section = percentiles_section(
        Profile.of(table, np.zeros(50), 0), Dataset(case), list(table), 0.5
    )
    assert len(section.blocks[1].rows) == 30 and section.blocks[1].rows[0][0] == "f150"
