"""Slides and photographs as scanners, converters and cameras save them."""

import base64
from contextlib import closing

import h5py
import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from tests.tasks.slides import writers
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.cytology.extractor import Cytomorphometry
from thyroflow.tasks.patches.tomogram import read_projection
from thyroflow.tasks.slides.formats import companions_of, open_pyramid, pictures_in
from thyroflow.tasks.slides.glass import WHITE
from thyroflow.tasks.slides.surround import find_field
from thyroflow.tasks.synthetic.cells import Smear, sheet

SMEAR = Smear(90, 84, sheet(np.random.default_rng(0), (45, 42), 9))
PIXELS = SMEAR.draw(0.3)
PLANES = [PIXELS[::-1], PIXELS, 255 - PIXELS]
MIDDLE = ["plane 2 of 3 focal planes was read"]


def assert_reads(path, expected=PIXELS, notes=(), um_per_px=0.3, within=0.0):
    (picture,) = pictures_in(path)
    with closing(open_pyramid(picture)) as pyramid:
        pixels = pyramid.read(0, pyramid.levels[0].bounds, WHITE)
    assert np.abs(pixels.astype(int) - expected).mean() <= within
    assert (pyramid.notes, pyramid.corrupt) == (list(notes), set())
    assert pyramid.recorded_um_per_px == (um_per_px and pytest.approx((um_per_px,) * 2))


def extract(path, um_per_px):
    return Cytomorphometry(um_per_px=um_per_px, min_nuclei=5).extract(Inputs({"image": path}))


@pytest.mark.filterwarnings("ignore:.*VR CS")
@pytest.mark.parametrize("frames", writers.FRAMES)
def test_a_dicom_slides_colours_follow_the_stream(tmp_path, frames):
    writers.dicom_level(tmp_path, [PIXELS], 0.3, frames=frames, ImageType="ORIGINAL/PRIMARY/VOLUME")
    assert_reads(tmp_path, within=1.5)


@pytest.mark.parametrize("layout", writers.LAYOUTS)
def test_a_dicom_stack_gives_its_middle_plane(tmp_path, layout):
    files = writers.dicom_level(tmp_path, PLANES, 0.3, layout)
    coarse = writers.dicom_level(tmp_path, [writers.reduced(p, 4) for p in PLANES], 1.2, layout)
    for path in (tmp_path, files[0], coarse[-1]):
        assert_reads(path, notes=MIDDLE)
    assert {files[0], *companions_of(files[0])} == {*files, *coarse}


@pytest.mark.parametrize("lost", range(3))
def test_a_concatenation_needs_all_its_files(tmp_path, lost):
    writers.dicom_level(tmp_path, PLANES, 0.3, "concatenation")[lost].unlink()
    with pytest.raises(CaseError, match="lacks a file of its concatenation"):
        assert_reads(tmp_path)


@pytest.mark.parametrize("series", ["1.2.3", "1.2.5"])
def test_annotations_and_labels_beside_a_slide_are_no_slides(tmp_path, series):
    (slide,) = writers.dicom_level(tmp_path, [PIXELS], 0.3)
    label = ["ORIGINAL", "PRIMARY", "LABEL", "NONE"]
    writers.dicom_level(tmp_path, [PIXELS.repeat(2, axis=1)], 9, ImageType=label)
    note = writers.item(SeriesInstanceUID=series, SOPInstanceUID="1.2.6", Modality="ANN")
    note.SOPClassUID = uid.MicroscopyBulkSimpleAnnotationsStorage
    note.save_as(tmp_path / "z.dcm", implicit_vr=True, enforce_file_format=True)
    assert_reads(tmp_path)
    assert companions_of(slide) == []
    with pytest.raises(CaseError, match="Annotations Storage, which is not supported as a slide"):
        assert_reads(tmp_path / "z.dcm")


@pytest.mark.parametrize("depth", [False, True])
@pytest.mark.parametrize("compression", [33003, 33005])
def test_an_svs_stack_in_jpeg_2000_gives_its_middle_plane(tmp_path, depth, compression):
    path = writers.focal_svs(tmp_path / "a.svs", PLANES, 0.3, depth=depth, compression=compression)
    assert_reads(path, notes=MIDDLE, within=1.5)


def test_aperios_subsampled_ycbcr_is_converted_once(tmp_path):
    # One colour, from opj_compress -F 128,128,3,8,u@1x1:2x1:2x1 -mct 0.
    tile = base64.b64decode(
        "/0//UQAvAAAAAACAAAAAgAAAAAAAAAAAAAAAgAAAAIAAAAAAAAAAAAADBwEBBwIBBwIB/1IADAAAAAEABQQEAAH/"
        "XAATQEBISFBISFBISFBISFBISFD/ZAAFAAF4/5AACgAAAAAANgAB/5PD5w4UAFJmdyEfwPhDE/9jx9QMFAAcdR27"
        "gICAgICAgICAgICAgICA/9k="
    )
    options = {"shape": (128, 128, 3), "dtype": "u1", "tile": (128, 128), "photometric": "rgb"}
    tifffile.imwrite(tmp_path / "a.svs", iter([tile]), compression=33003, **options)
    assert_reads(tmp_path / "a.svs", (200, 120, 160), um_per_px=None, within=2)


def test_an_image_depth_without_tiles_for_it_is_one_plane(tmp_path):
    path = writers.focal_svs(tmp_path / "a.svs", [PIXELS], 0.3, depth=True, compression=33005)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["ImageDepth"].overwrite(5)
    assert_reads(path)


def test_tiles_that_span_several_planes(tmp_path):
    options = {"volumetric": True, "tile": (2, 128, 128), "photometric": "rgb", "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", np.stack(PLANES), compression="zlib", **options)
    assert_reads(tmp_path / "a.tif", notes=MIDDLE, um_per_px=None)


def test_bio_formats_keeps_rgb_under_aperios_number_for_ycbcr(tmp_path):
    tiles = map(writers.jpeg2000, writers.tiles_of(PIXELS))
    options = {"shape": PIXELS.shape, "dtype": "u1", "tile": (128, 128), "photometric": "rgb"}
    tifffile.imwrite(tmp_path / "a.ome.tif", tiles, compression=33003, **options)
    assert_reads(tmp_path / "a.ome.tif", um_per_px=None)


def test_ycbcr_tiles_of_a_tiff_that_is_tagged_rgb(tmp_path):
    tiles = (writers.pillow_jpeg(tile, True, subsampling=1) for tile in writers.tiles_of(PIXELS))
    options = {"shape": PIXELS.shape, "dtype": "u1", "tile": (128, 128), "compression": "jpeg"}
    tifffile.imwrite(tmp_path / "a.tif", tiles, **options)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(2)
    assert_reads(tmp_path / "a.tif", um_per_px=None, within=1.5)


@pytest.mark.parametrize("described_in", [None, "set.companion.ome"])
def test_an_ome_set_is_read_from_the_right_files(tmp_path, described_in):
    other = PIXELS[:200, ::-1]
    writers.ome_set(tmp_path, [PLANES, [other]], 0.3, described_in)
    for name in ("0-0", "0-2"):
        assert_reads(tmp_path / f"{name}.ome.tif", notes=MIDDLE)
    assert_reads(tmp_path / "1-0.ome.tif", other)
    assert [path.name for path in pictures_in(tmp_path)] == ["0-0.ome.tif", "1-0.ome.tif"]
    (tmp_path / "0-1.ome.tif").unlink()
    names = {path.name for path in companions_of(tmp_path / "0-0.ome.tif")}
    assert names == {"0-1.ome.tif", "0-2.ome.tif", described_in} - {None}
    with pytest.raises(CaseError, match=r"needs 0-1\.ome\.tif beside it"):
        assert_reads(tmp_path / "0-0.ome.tif")
    assert_reads((tmp_path / "1-0.ome.tif").rename(tmp_path / "renamed.tif"), other)


def test_an_ome_set_stays_within_its_folder(tmp_path):
    path = writers.ome_set(tmp_path, [PLANES], 0.3) / "0-0.ome.tif"
    path.write_bytes(path.read_bytes().replace(b'"0-1.ome.tif"', b'"../1.ome.tf"'))
    assert companions_of(path) == []
    with pytest.raises(CaseError, match="a file in another folder"):
        assert_reads(path)


@pytest.mark.parametrize("order", [None, (0, 1, 2), (2, 0, 1)])
@pytest.mark.parametrize("unit", ["micron", "mm"])
def test_imagej_gives_its_channels_and_its_calibration(tmp_path, order, unit):
    assert_reads(writers.imagej(tmp_path / "a.tif", PIXELS, 0.3, order, unit))


@pytest.mark.parametrize("name", ["a.png", "plain.tif", "tiled.tif", "dicom"])
def test_an_icc_profile_is_applied(tmp_path, name):
    stored, profile, path = PIXELS[..., ::-1].copy(), writers.swapped_profile(), tmp_path / name
    if name == "dicom":
        optics = [writers.item(ICCProfile=profile)]
        writers.dicom_level(path, [stored], 0.3, OpticalPathSequence=optics)
    elif name == "tiled.tif":
        writers.tiled_tiff(path, stored, None, iccprofile=profile)
    else:
        Image.fromarray(stored).save(path, icc_profile=profile)
    assert_reads(path, um_per_px=0.3 if name == "dicom" else None, within=0.5)


@pytest.mark.parametrize(("level", "fade_px", "centre"), [(0, 0, 0), (12, 0, 0), (20, 12, 40)])
def test_an_eyepieces_surround_is_glass(tmp_path, level, fade_px, centre):
    plain = Smear(180, 150, sheet(np.random.default_rng(0), (90, 75), 16)).draw(0.3)
    y, x = np.indices(plain.shape[:2])
    seen = ((240 - np.hypot(y - 250, x - 300 - centre)) / (fade_px + 1e-9)).clip(0, 1)[..., None]
    dark = np.random.default_rng(0).integers(level // 2, level + 1, plain.shape)
    Image.fromarray((plain * seen + dark * (1 - seen)).astype("u1")).save(tmp_path / "a.png")
    Image.fromarray(plain).save(tmp_path / "twin.png")
    found, twin = extract(tmp_path / "a.png", 0.3), extract(tmp_path / "twin.png", 0.3)
    assert (found.values["n_nuclei"], found.notes) == (16, ())
    assert found.values == pytest.approx(twin.values, rel=0.02, nan_ok=True)


def test_dark_clumps_and_fluorescence_are_no_surround():
    clumps = np.full((300, 300, 3), 220, np.uint8)
    clumps[:120, :120] = clumps[-120:, -120:] = 10
    assert find_field(clumps) is None
    assert find_field(255 - PIXELS) is None


def test_what_is_not_supported_is_not_called_damaged(tmp_path):
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE" + bytes(200))
    writers.tiled_tiff(tmp_path / "a.tif", PIXELS.astype("f4"), 0.3, (1,))
    (video,) = writers.dicom_level(tmp_path, [PIXELS], 0.3)
    dataset = pydicom.dcmread(video)
    dataset.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    dataset.save_as(video)
    for path in (tmp_path / "a.czi", tmp_path / "a.tif", video):
        with pytest.raises(CaseError, match="not supported"):
            open_pyramid(path)


def as_photograph(path, pixels, um_per_px, draw):
    path = path.with_suffix(draw(st.sampled_from([".png", ".bmp", ".tif"])))
    if path.suffix == ".png" and draw(st.booleans()):
        path.write_bytes(imagecodecs.png_encode(pixels.astype("u2") * 257))
    else:
        Image.fromarray(pixels).convert(draw(st.sampled_from(["RGB", "RGBA"]))).save(path)
    return path


def as_tiff(path, pixels, um_per_px, draw):
    compression = draw(st.sampled_from([None, "lzw", "zstd", "jpeg2000"]))
    return writers.tiled_tiff(path, pixels, um_per_px, (1,), compression=compression)


def as_ome(path, pixels, um_per_px, draw):
    if draw(st.booleans()):
        return writers.ome_set(path, [[255 - pixels, pixels]], um_per_px)
    return writers.ome_tiff(path, np.moveaxis(pixels, 2, 0), um_per_px, "CYX")


def as_imagej(path, pixels, um_per_px, draw):
    return writers.imagej(path, pixels, um_per_px, draw(st.none() | st.permutations([0, 1, 2])))


def as_svs(path, pixels, um_per_px, draw):
    planes, depth = [255 - pixels, pixels], draw(st.booleans())
    return writers.focal_svs(path, planes, um_per_px, depth=depth, compression=33005)


def as_dicom(path, pixels, um_per_px, draw):
    layout = draw(st.sampled_from(writers.LAYOUTS))
    frames = draw(st.sampled_from(["uncompressed", "JPEG 2000 RCT", "JPEG-LS"]))
    return writers.dicom_level(path, [255 - pixels, pixels], um_per_px, layout, frames)[0]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    um_per_px=st.sampled_from([0.3, 0.25, 0.5, 2.0]),
    crop=st.integers(1, 9),
    writer=st.sampled_from([as_photograph, as_tiff, as_ome, as_imagej, as_svs, as_dicom]),
    data=st.data(),
)
def test_every_writer_gives_the_same_features(tmp_path_factory, um_per_px, crop, writer, data):
    """0.3 µm is the working scale. The default is wrong wherever the file has a scale."""
    folder, pixels = tmp_path_factory.mktemp("smear"), SMEAR.draw(um_per_px)[crop:, :-crop].copy()
    path = writer(folder / "slide", pixels, um_per_px, data.draw)
    if um_per_px > 1.1:
        with pytest.raises(
            CaseError, match="no scale" if writer is as_photograph else "only up to"
        ):
            extract(path, None)
        return
    Image.fromarray(pixels).save(folder / "twin.png")
    clean = extract(folder / "twin.png", um_per_px).values
    found = extract(path, um_per_px if writer is as_photograph else 0.1).values
    assert found["n_nuclei"] == 9
    assert found == pytest.approx(clean, rel=1e-6, nan_ok=True)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(9, 12), st.integers(20, 40), st.integers(20, 40)),
    um_per_px=st.sampled_from([0.102, 0.2]),
    whole_steps=st.booleans(),
    writer=st.sampled_from(["ome", "imagej", "ome set", "tcf"]),
)
def test_every_writer_gives_the_same_tomogram(
    tmp_path_factory, shape, um_per_px, whole_steps, writer
):
    path = tmp_path_factory.mktemp("tomogram") / "0-0.ome.tif"
    steps = np.random.default_rng(0).integers(13_300, 14_000, shape, dtype="u2")
    stored = steps if whole_steps else (steps / 10_000).astype("f4")
    if writer == "tcf":
        with h5py.File(path := path.with_name("a.tcf"), "w") as file:
            file["Data/3D/000000"] = stored
            file["Data/3D"].attrs.update(ResolutionX=[um_per_px], ResolutionY=[um_per_px])
    elif writer == "ome set":
        writers.ome_set(path.parent, [steps], um_per_px)
    elif writer == "ome":
        scale = {"PhysicalSizeX": um_per_px, "PhysicalSizeY": um_per_px}
        tifffile.imwrite(path, stored, metadata={"axes": "ZYX", **scale})
    else:
        options = {"resolution": (1 / um_per_px,) * 2, "metadata": {"axes": "ZYX", "unit": "um"}}
        tifffile.imwrite(path := path.with_name("a.tif"), stored, imagej=True, **options)
    field = read_projection(path)
    assert np.array_equal(field.samples, steps.max(axis=0))
    assert field.recorded_um_per_px == (um_per_px, um_per_px)
