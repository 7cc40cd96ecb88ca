"""`thyroflow tile` on a real cluster."""

import h5py
import numpy as np
import pytest

from tests.flows.studies import cli
from thyroflow.flows import api
from thyroflow.tasks.core.errors import InputError


def test_slides_are_tiled_and_a_bad_one_is_rejected_alone(data, home, tmp_path):
    import openslide

    slide, dark = data / "slides/cmu-1-small-region.svs", data / "slides/test3-TRITC 2 (560).ndpi"
    good, bad = cli("tile", slide, dark, "--out", tmp_path)["slides"]
    assert "fluorescence" in bad["reason"]
    with h5py.File(good["out"]) as tiles:
        assert tiles["patches"].shape == (good["patches"], 256, 256, 3)
        patch, corner = tiles["patches"][0], tuple(tiles["coords"][0].tolist())
    expected = openslide.OpenSlide(slide).read_region(corner, 0, (256, 256)).convert("RGB")
    assert np.abs(patch - np.asarray(expected, float)).mean() < 1
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".h5", ".png"]


def test_writing_nothing_is_an_error_that_gives_each_reason(home, tmp_path):
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE")
    with pytest.raises(InputError, match=r"No patches were written.\na.czi: .*not supported"):
        api.tile(tmp_path / "a.czi", out=tmp_path / "tiles")
