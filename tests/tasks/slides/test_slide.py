import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from tests.tasks.slides import writers
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.glass import WHITE
from thyroflow.tasks.slides.patches import PatchGrid, read_patches
from thyroflow.tasks.slides.regions import Region, plan_regions
from thyroflow.tasks.slides.scale import Scale
from thyroflow.tasks.slides.slide import open_slide
from thyroflow.tasks.slides.tiff import TiffPyramid
from thyroflow.tasks.synthetic.cells import GLASS, Ellipse, Smear

NOISE = np.random.default_rng(0).integers(60, 256, (600, 720, 3), dtype=np.uint8)


@pytest.mark.parametrize("working", [0.102, 0.25, 0.3, 0.7, 1.3])
def test_a_pixel_does_not_depend_on_the_box(tmp_path, working):
    path = writers.tiled_tiff(tmp_path / "a.tif", NOISE, 0.25)
    with open_slide(path, Scale(), working) as slide:
        assert slide.bounds == Box(0, 0, int(180 / working), int(150 / working))
        whole = slide.read(slide.bounds)
        for box in slide.bounds.cells(whole.shape[1] // 3 + 7, whole.shape[0] // 2 + 3):
            box = box.clipped(slide.bounds)
            assert np.array_equal(slide.read(box), whole[box.inside(slide.bounds)])


def test_resampling_agrees_with_resizing_the_whole(tmp_path):
    with open_slide(writers.tiled_tiff(tmp_path / "a.tif", NOISE, 0.25), Scale(), 0.3) as slide:
        ours = slide.read(slide.bounds).astype(int)
    assert abs(ours - Image.fromarray(NOISE).resize((600, 500), Image.BILINEAR)).max() <= 2


def test_sparse_cells_are_found_and_glass_is_not_decoded(tmp_path, monkeypatch):
    pixels = np.full((4096, 4096, 3), GLASS, np.uint8)
    cell = Smear(20, 20, [Ellipse(10, 10, 30)], cytoplasm_um=1, stain=0.7).draw(0.5)
    corners = [(0, 0), (2030, 700), (3000, 3111), (4056, 4056)]
    for x, y in corners:
        pixels[y : y + 40, x : x + 40] = cell
    path = writers.tiled_tiff(tmp_path / "a.tif", pixels, 0.5, (1, 4, 16))
    decoded, decode = [], TiffPyramid._samples
    monkeypatch.setattr(
        TiffPyramid, "_samples", lambda self, *tile: decoded.append(tile[0]) or decode(self, *tile)
    )
    with open_slide(path, Scale()) as slide:
        regions = [Region.from_part(region.part) for region in plan_regions(slide)]
        assert 0 not in decoded
        seen = np.zeros(pixels.shape[:2], int)
        for box in (box for region in regions for box in region.boxes):
            slide.read(box)
            seen[box.inside(slide.bounds)] += 1
    assert all((seen[y : y + 40, x : x + 40] == 1).all() for x, y in corners)
    assert decoded.count(0) < 0.05 * 32**2


@pytest.mark.parametrize(
    ("side", "density", "kept"), [(38, 0.2, True), (34, 0.2, False), (200, 0.13, False)]
)
def test_a_patch_is_kept_from_two_percent_of_stain(tmp_path, side, density, kept):
    pixels = np.full((256, 256, 3), 200, np.uint8)
    pixels[20 : 20 + side, 20 : 20 + side] = 200 * 10**-density
    Image.fromarray(pixels).save(tmp_path / "a.png")
    with open_slide(tmp_path / "a.png", Scale(0.5)) as slide:
        assert bool(read_patches(slide, slide.bounds, PatchGrid(256, 128)).boxes) == kept


def test_a_small_picture_is_padded_with_glass_that_does_not_count(tmp_path):
    pixels = np.full((50, 60, 3), 200, np.uint8)
    pixels[:10, :10] = 90
    Image.fromarray(pixels).save(tmp_path / "a.png")
    with open_slide(tmp_path / "a.png", Scale(0.5)) as slide:
        patches = read_patches(slide, slide.bounds, PatchGrid(256, 128))
        assert not read_patches(slide, slide.bounds, PatchGrid(256, 128), max_brightness=170).boxes
    (box,) = patches.boxes
    assert np.array_equal(
        patches.cut(box), np.pad(pixels, [(0, 206), (0, 196), (0, 0)], constant_values=200)
    )


def test_too_large_a_slide_is_refused_from_its_header(tmp_path):
    tiles = iter([b"\0"] + [b""] * (62**2 - 1))
    options = {"shape": (500_000, 500_000, 3), "dtype": "u1", "tile": (8192, 8192)}
    tifffile.imwrite(tmp_path / "a.tif", tiles, compression="zlib", **options)
    with (
        pytest.raises(CaseError, match=r"250,000,000,000 pixels.*200,000,000,000"),
        open_slide(tmp_path / "a.tif", Scale(0.25)),
    ):
        pass


def test_too_large_a_tile_is_refused_from_its_header(tmp_path):
    options = {"shape": (20_480, 20_480, 3), "dtype": "u1", "tile": (10_240, 10_240)}
    tifffile.imwrite(tmp_path / "a.tif", iter([b"\0"] * 4), compression="zlib", **options)
    with (
        pytest.raises(CaseError, match=r"104,857,600 pixels in one piece.*100,000,000"),
        open_slide(tmp_path / "a.tif", Scale(0.25)),
    ):
        pass


@pytest.mark.parametrize(
    ("name", "um_per_px"),
    [
        ("cmu-1-small-region.svs", 0.499),
        ("CMU-1-Small-Region.jpeg.tiff", 1.0),
        ("tcga-cr-7395-01a-01-ts1.svs", 1.0),
        ("multiframe_camelyon_challenge_image.dcm", 28.969),
        ("test3-TRITC 2 (560).ndpi", 0.228175),
    ],
)
def test_real_slides_give_their_scale_and_openslides_pixels(data, name, um_per_px):
    path = data / "slides" / name
    with open_slide(path, Scale(default=1.0), glass=WHITE) as slide:
        assert slide.um_per_px == pytest.approx(um_per_px, rel=1e-5)
        ours = slide.pyramid.read(0, Box(700, 200, 1100, 600), WHITE)
    with openslide.OpenSlide(path) as peer:
        assert np.array_equal(ours, peer.read_region((700, 200), 0, (400, 400)).convert("RGB"))
