import h5py
import numpy as np
import openslide
import pytest

from tests.tasks.slides import writers
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.slides import tiling
from thyroflow.tasks.slides.tiling import Tiler, write_tiles


def tile(path, folder, **options):
    tiler, inputs = Tiler(**options), Inputs({"image": path})
    features = tiler.extract(inputs)
    write_tiles(tiler, inputs, features, folder / "tiles.h5")
    with h5py.File(folder / "tiles.h5") as file:
        return file["patches"][:], file["coords"][:], dict(file.attrs), features


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    pixels = np.full((900, 2600, 3), 235, np.uint8)
    rng = np.random.default_rng(0)
    for rows, columns in (np.s_[100:420, 1900:2300], np.s_[700:760, 300:360]):
        pixels[rows, columns] = rng.integers(20, 120, pixels[rows, columns].shape)
    return writers.tiled_tiff(tmp_path_factory.mktemp("slide") / "a.tif", pixels, 0.5), pixels


@pytest.mark.parametrize(("patch", "stride"), [(256, None), (224, 100), (64, 16), (128, 300)])
def test_every_stained_patch_is_written_once_with_its_pixels(slide, tmp_path, patch, stride):
    path, pixels = slide
    patches, coords, attrs, _ = tile(path, tmp_path, patch_px=patch, stride_px=stride)
    stained, step = pixels[..., 0] < 200, stride or patch // 2
    expected = [
        (x, y)
        for x in range(0, 2600 - patch + min(step, patch), step)
        for y in range(0, 900 - patch + min(step, patch), step)
        if stained[y : y + patch, x : x + patch].mean() >= 0.02
    ]
    assert expected
    assert sorted(map(tuple, coords)) == expected
    padded = np.pad(pixels, [(0, patch), (0, patch), (0, 0)], constant_values=235)
    for one, (x, y) in zip(patches, coords, strict=True):
        assert np.array_equal(one, padded[y : y + patch, x : x + patch])
    assert (attrs["um_per_px"], attrs["patch_px"], attrs["stride_px"]) == (0.5, patch, step)


@pytest.mark.parametrize("strip", [10, 100])
def test_cells_in_a_strip_at_the_right_or_the_bottom_are_kept(tmp_path, strip):
    pixels = np.full((512 + strip, 512 + strip, 3), 235, np.uint8)
    pixels[512:, :100] = pixels[:100, 512:] = 80
    path = writers.tiled_tiff(tmp_path / "a.tif", pixels, 0.5)
    patches, coords, *_ = tile(path, tmp_path, stride_px=256)
    assert coords.tolist() == [[512, 0], [0, 512]]
    assert (patches[..., 0] == 80).sum() == 2 * 100 * strip


def test_coords_stay_at_level_0_under_another_working_scale(slide, tmp_path):
    path, pixels = slide
    patches, coords, attrs, _ = tile(path, tmp_path, patch_px=64, working_um_per_px=2)
    assert (attrs["um_per_px"], attrs["level0_um_per_px"]) == (2, 0.5)
    for one, (x, y) in zip(patches, coords, strict=True):
        assert np.array_equal(one, writers.reduced(pixels[y : y + 256, x : x + 256], 4))


def test_the_preview_tints_what_was_kept(slide):
    tiler, inputs = Tiler(), Inputs({"image": slide[0]})
    (preview,) = tiler.draw(inputs, tiler.extract(inputs))
    assert preview.pixels.shape == (346, 1000, 3)
    assert tuple(preview.pixels[150, 450]) == (235, 235, 235)
    red, green, _ = preview.pixels[250, 105].astype(int)
    assert green > red + 30


def test_too_many_patches_are_refused_before_any_is_cut(slide, monkeypatch):
    monkeypatch.setattr(tiling, "MAX_PATCHES", 10)
    with pytest.raises(CaseError, match=r"patches or more, and the limit is 10\."):
        Tiler().plan(Inputs({"image": slide[0]}))


def test_a_real_slide_has_openslides_pixels(data, tmp_path):
    path = data / "slides" / "cmu-1-small-region.svs"
    patches, coords, attrs, features = tile(path, tmp_path, um_per_px=0.25)
    assert attrs["um_per_px"] == 0.499
    assert features.notes == ("its own scale of 0.499 µm per pixel was used",)
    with openslide.OpenSlide(path) as peer:
        for one, corner in zip(patches[::9], coords[::9], strict=True):
            theirs = np.asarray(peer.read_region(corner, 0, (256, 256)))
            on_slide = theirs[..., 3] > 0
            assert np.array_equal(one[on_slide], theirs[on_slide][:, :3])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("CMU-1-Small-Region.jpeg.tiff", r"implausible scale of 0\.00499.*--um-per-px"),
        ("tcga-cr-7395-01a-01-ts1.svs", "no scale.*--um-per-px"),
        ("test3-TRITC 2 (560).ndpi", "fluorescence"),
    ],
)
def test_real_slides_that_are_refused(data, name, cause):
    with pytest.raises(CaseError, match=cause):
        Tiler().plan(Inputs({"image": data / "slides" / name}))
