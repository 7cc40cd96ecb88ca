"""The same smear, saved in every way, and the files that must be refused."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFilter

from tests.tasks.slides import writers
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.cytology.extractor import Cytomorphometry
from thyroflow.tasks.synthetic.cells import Smear, sheet

UM = 0.25
SMEAR = Smear(160, 128, sheet(np.random.default_rng(0), (60, 64), 25))
PIXELS = SMEAR.draw(UM)
BLURRED = np.asarray(Image.fromarray(PIXELS).filter(ImageFilter.GaussianBlur(12)))
AREA = np.mean([nucleus.area_um2 for nucleus in SMEAR.nuclei])


def extract(path, column=None, **options):
    numbers = {"um_per_px": column} if column is not None else {}
    return Cytomorphometry(**options).extract(Inputs({"image": path}, numbers))


def assert_true_to_the_smear(features, copies=1):
    assert features.values["n_nuclei"] == 25 * copies
    assert features.values["nuclear_area_um2_mean"] == pytest.approx(AREA, rel=0.02)


def photograph(path, pixels=PIXELS, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


SLIDES = {
    "a.svs": writers.svs,
    "a.tiff": writers.tiled_tiff,
    "flat.tif": lambda *given: writers.tiled_tiff(*given, levels=(1,)),
    "j2k.tif": lambda *given: writers.tiled_tiff(*given, compression="jpeg2000"),
    "deep.tif": lambda p, x, um: writers.tiled_tiff(p, x.astype("u2") * 257, um, (1,)),
    "twelve.tif": lambda p, x, um: writers.tiled_tiff(p, x.astype("u2") * 16, um, (1,)),
    "planar.tif": lambda p, x, um: writers.tiled_tiff(
        p, np.moveaxis(x, 2, 0), um, (1,), planarconfig="separate"
    ),
    "turned.tif": lambda *given: writers.tiled_tiff(*given, extratags=[(274, "H", 1, 6)]),
    "a.ome.tif": writers.ome_tiff,
    "channels.ome.tif": lambda p, x, um: writers.ome_tiff(p, np.moveaxis(x, 2, 0), um, "CYX"),
    "a.mrxs": writers.mrxs,
    "dicom-level": lambda p, x, um: writers.dicom(p, [x], um),
    "dicom-folder": lambda p, x, um: writers.dicom(p, [x], um).parent,
}


@pytest.mark.parametrize("name", SLIDES)
def test_every_slide_format_gives_its_pixels_and_its_own_scale(tmp_path, name):
    path = SLIDES[name](tmp_path / name, PIXELS, UM)
    assert_true_to_the_smear(extract(path, um_per_px=0.5))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif"])
def test_a_photograph_needs_a_scale_and_its_dpi_is_none(tmp_path, name):
    path = photograph(tmp_path / name, dpi=(50_800, 50_800))
    assert_true_to_the_smear(extract(path, um_per_px=UM))
    with pytest.raises(CaseError, match=f"{name} records no scale.*um_per_px"):
        extract(path)


def test_a_folder_pools_its_photographs_and_passes_over_the_rest(tmp_path):
    for name in ("one.png", "two.BMP"):
        photograph(tmp_path / name)
    photograph(tmp_path / "empty.png", Smear(100, 100).draw(UM))
    (tmp_path / "Thumbs.db").write_bytes(b"\0" * 200)
    (tmp_path / "._one.png").write_bytes(b"\0")
    assert_true_to_the_smear(extract(tmp_path, um_per_px=UM), copies=2)


def test_a_folder_without_pictures_is_rejected(tmp_path):
    with pytest.raises(CaseError, match="holds no slide"):
        extract(tmp_path, um_per_px=UM)


def test_a_folder_of_too_many_pictures_is_refused_before_any_is_opened(tmp_path):
    for number in range(2001):
        (tmp_path / f"{number}.png").touch()
    with pytest.raises(CaseError, match="holds 2,001 pictures, and the limit is 2,000"):
        extract(tmp_path, um_per_px=UM)


@pytest.mark.parametrize("form", ["16 bits", "alpha", "orientation"])
def test_a_photograph_saved_another_way_has_the_same_features(tmp_path, form):
    twin = tmp_path / "twin.tif"
    if form == "16 bits":
        tifffile.imwrite(twin, PIXELS.astype("u2") * 257)
    elif form == "alpha":
        photograph(twin, np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)]))
    else:
        tifffile.imwrite(twin, np.rot90(PIXELS), extratags=[(274, "H", 1, 6)])
    clean = extract(photograph(tmp_path / "a.png"), um_per_px=UM).values
    assert extract(twin, um_per_px=UM).values == pytest.approx(clean, nan_ok=True)


def test_20x_and_40x_agree(tmp_path):
    coarse, fine = (
        extract(writers.svs(tmp_path / f"{um}.svs", SMEAR.draw(um), um)).values
        for um in (0.5, 0.25)
    )
    for name in ("n_nuclei", "nuclear_area_um2_mean", "elongation_mean", "nc_area_ratio"):
        assert coarse[name] == pytest.approx(fine[name], rel=0.05), name


def test_the_column_outranks_the_slide(tmp_path):
    assert_true_to_the_smear(extract(writers.svs(tmp_path / "a.svs", PIXELS, 0.5), column=UM))


@pytest.mark.parametrize("recorded", [None, UM / 100, UM * 100, 25_400 / 72])
def test_a_missing_or_implausible_scale_needs_the_users(tmp_path, recorded):
    path = writers.tiled_tiff(tmp_path / "a.tif", PIXELS, recorded)
    assert_true_to_the_smear(extract(path, um_per_px=UM))
    with pytest.raises(CaseError, match="implausible scale" if recorded else "no scale"):
        extract(path)


@pytest.mark.parametrize("column", [0, -0.25, 250])
def test_an_impossible_scale_in_the_column_is_rejected(tmp_path, column):
    with pytest.raises(CaseError, match="outside the plausible scale"):
        extract(photograph(tmp_path / "a.png"), column)


def test_oblong_pixels_are_rejected(tmp_path):
    path = writers.tiled_tiff(
        tmp_path / "a.tif", PIXELS, None, (1,), resolution=(4e4, 2e4), resolutionunit="CENTIMETER"
    )
    with pytest.raises(CaseError, match=r"0\.25 by 0\.5 µm"):
        extract(path)


@pytest.mark.parametrize("kind", ["transparent.png", "transparent.tif", "black.svs", "absent.tif"])
def test_unscanned_areas_are_glass(tmp_path, kind):
    dim = (PIXELS * 0.7).astype(np.uint8)
    scanned = np.full((*dim.shape[:2], 1), 255, np.uint8)
    dim[:, 512:] = scanned[:, 512:] = 0
    path = tmp_path / kind
    if kind == "transparent.png":
        photograph(path, np.dstack([dim, scanned]))
    elif kind == "transparent.tif":
        writers.tiled_tiff(path, np.dstack([dim, scanned]), UM, (1,))
    elif kind == "black.svs":
        writers.svs(path, dim, UM)
    else:
        tiles = (
            dim[y : y + 128, x : x + 128] if x < 512 else None
            for y in range(0, 512, 128)
            for x in range(0, 640, 128)
        )
        tifffile.imwrite(path, tiles, shape=dim.shape, dtype="u1", tile=(128, 128))
    features = extract(path, um_per_px=UM)
    assert_true_to_the_smear(features)
    assert features.notes == ()


@pytest.mark.parametrize("kind", ["ome", "pages", "plain", "dicom"])
def test_the_middle_focal_plane_is_read_and_named(tmp_path, kind):
    path, stack = tmp_path / "stack.tif", np.stack([BLURRED, PIXELS, BLURRED])
    if kind == "ome":
        writers.ome_tiff(path, stack, UM, "ZYXS")
    elif kind == "dicom":
        path = writers.dicom(tmp_path, stack, UM)
    elif kind == "plain":
        tifffile.imwrite(path, stack, photometric="rgb")
    else:
        for plane in stack:
            writers_options = {"tile": (128, 128), "append": True, "metadata": None}
            tifffile.imwrite(path, plane, **writers_options)
            tifffile.imwrite(path, writers.reduced(plane, 4), **writers_options)
    features = extract(path, um_per_px=UM)
    assert_true_to_the_smear(features)
    assert features.notes == ("plane 2 of 3 focal planes was read",)


def spoilt(path, tiles):
    """A slide of 80 tiles with a film of colloid all over, some of them corrupt."""
    film = replace(SMEAR.nuclei[0], x_um=160, y_um=128, area_um2=110_000, elongation=0)
    pixels = replace(SMEAR, width_um=320, height_um=256, colloid=[film]).draw(UM)
    if path.suffix == ".svs":
        return writers.corrupt(
            writers.svs(path, pixels, UM), tiles, keep_header="half" in path.name
        )
    return writers.dicom(
        path,
        [pixels],
        UM,
        lambda frames: [b"junk" if i in tiles else f for i, f in enumerate(frames)],
    )


@pytest.mark.parametrize("name", ["a.svs", "half.svs", "dicom"])
def test_corrupt_tiles_are_counted_and_past_a_twentieth_rejected(tmp_path, name):
    features = extract(spoilt(tmp_path / name, range(55, 58)))
    assert_true_to_the_smear(features)
    assert features.notes == ("3 of 80 tiles were corrupt and skipped",)
    with pytest.raises(CaseError, match=r"5 of the image's 80 tiles.*corrupt.*5%"):
        extract(spoilt(tmp_path / f"worse-{name}", range(55, 60)))


@pytest.mark.parametrize("level", [0, 200, 255])
def test_a_blank_slide_is_rejected(tmp_path, level):
    with pytest.raises(CaseError, match="blank"):
        extract(writers.svs(tmp_path / "a.svs", np.full((512, 512, 3), level, np.uint8), UM))


@pytest.mark.parametrize(("name", "mode"), [("a.png", "L"), ("a.jpg", "RGB")])
def test_a_grey_picture_is_rejected(tmp_path, name, mode):
    Image.fromarray(PIXELS).convert("L").convert(mode).save(tmp_path / name)
    with pytest.raises(CaseError, match="is grey"):
        extract(tmp_path / name, UM)


@pytest.mark.parametrize("colour", [(0, 0.2, 1), (1, 1, 1)])
def test_fluorescence_is_rejected(tmp_path, colour):
    glowing = ((255 - PIXELS[..., 1:2]) * np.array(colour)).astype(np.uint8)
    with pytest.raises(CaseError, match="fluorescence"):
        extract(writers.svs(tmp_path / "a.svs", glowing, UM))


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.97])
@pytest.mark.parametrize("name", ["a.svs", "a.tiff", "a.ome.tif", "dicom-level"])
def test_a_truncated_slide_is_rejected(tmp_path, name, share):
    path = SLIDES[name](tmp_path / name, PIXELS, UM)
    if name == "dicom-level":
        path = max(path.parent.iterdir(), key=lambda file: file.stat().st_size)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(CaseError, match="truncated"):
        extract(path)


def test_companions_are_the_rest_of_the_slide(tmp_path):
    mrxs = writers.mrxs(tmp_path / "a.mrxs", PIXELS, UM)
    ours = writers.dicom(tmp_path, [PIXELS], UM)
    writers.dicom(tmp_path, [BLURRED], UM)
    extractor = Cytomorphometry()
    assert extractor.companions(mrxs) == [tmp_path / "a"]
    assert extractor.companions(ours) == [ours.with_name(ours.name.replace("-4", "-1"))]
    assert extractor.companions(photograph(tmp_path / "a.png")) == []
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(CaseError, match="lacks a file"):
        extract(mrxs)


def test_an_overview_is_too_coarse_to_measure(data):
    with pytest.raises(CaseError, match=r"28\.969 µm per pixel.*up to 1\.1"):
        extract(data / "slides" / "multiframe_camelyon_challenge_image.dcm", um_per_px=UM)
