"""Ultrasound pictures and outlines as other programs save them."""

import gzip
import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from tests.tasks.images.annotation_files import cvat, cvat_mask, labelme, voc
from tests.tasks.slides import writers
from tests.tasks.ultrasound.cases import dicom, region, saved
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.images.ultrasound import Scan
from thyroflow.tasks.images.ultrasound_files import read_scan
from thyroflow.tasks.images.ultrasound_masks import read_mask, read_outline
from thyroflow.tasks.synthetic.ultrasound import Phantom, render
from thyroflow.tasks.ultrasound.extractor import UltrasoundRadiomics

GREY = np.random.default_rng(0).integers(0, 256, (48, 64), dtype=np.uint8)
RGB = np.dstack([GREY] * 3)
SCAN = Scan("scan.png", RGB)
SQUARE = np.zeros(GREY.shape, bool)
SQUARE[10:30, 20:50] = True
CORNERS = [[20, 10], [50, 10], [50, 30], [20, 30]]


def with_tags(dataset, **attributes):
    dataset.update(attributes)
    return dataset


def by_itk(path, pixels, pixel_mm=1.0, compress=False):
    image = SimpleITK.GetImageFromArray(pixels)
    image.SetSpacing((pixel_mm, pixel_mm, 1)[: pixels.ndim])
    SimpleITK.WriteImage(image, path, compress)
    return path


def test_pixel_spacing_is_a_scale_and_an_aspect_unless_a_region_says_otherwise(tmp_path):
    def read(spacing, *regions):
        return read_scan(
            saved(tmp_path, with_tags(dicom(GREY, regions=regions), PixelSpacing=spacing))
        )

    scan = read([0.14, 0.07])
    assert (scan.pixel_mm_at(9, 9), scan.aspect) == ((0.14, 0.07), 2)
    scan = read([0.07, 0.07], region((0, 0, 63, 47), 0.01, 0.03))
    assert (*scan.pixel_mm_at(9, 9), scan.aspect) == pytest.approx((0.3, 0.1, 3))
    before_resizing = region((0, 0, 127, 95), 0.01)
    assert read([0.1, 0.1], before_resizing).pixel_mm_at(9, 9) is None
    assert read([0.2, 0.2], before_resizing).pixel_mm_at(9, 9) == (0.2, 0.2)
    for placeholder in (1, 0.264583, 0):
        assert read([placeholder] * 2).pixel_mm_at(9, 9) is None


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(
    ("low", "high", "window"),
    [
        (0, 4095, (2048, 4096)),
        (1000, 3040, (2020.5, 2041)),
        (0, 4095, (None, None)),
        (0, 4095, (128, 256)),
        (0, 4095, (32768, 65536)),
    ],
)
def test_twelve_bits_in_sixteen_follow_a_window_that_fits(tmp_path, low, high, window, inverted):
    stored = np.rint(low + (255 - GREY if inverted else GREY) / 255 * (high - low)).astype("u2")
    dataset = dicom(stored, "MONOCHROME1" if inverted else "MONOCHROME2", bits=16)
    dataset.WindowCenter, dataset.WindowWidth = window
    assert np.array_equal(read_scan(saved(tmp_path, dataset)).pixels, RGB)


@pytest.mark.parametrize("frames", writers.FRAMES)
def test_colours_follow_the_stream_and_not_the_tag(tmp_path, frames):
    tinted = np.full((48, 64, 3), (180, 140, 90), np.uint8)
    pixels = read_scan(saved(tmp_path, writers.one_frame(tinted, frames))).pixels
    assert np.abs(pixels.astype(int) - tinted).max() <= 2


@pytest.mark.parametrize("name", ["m.nii", "m.nii.gz", "m.nrrd", "m.mha"])
@pytest.mark.parametrize("compress", [False, True])
def test_half_a_volume_is_rejected_as_image_and_as_mask(tmp_path, name, compress):
    path = by_itk(tmp_path / name, GREY[None] // 128, compress=compress)
    path.write_bytes(path.read_bytes()[:-150])
    for read in (read_scan, lambda path: read_mask(path, SCAN)):
        with pytest.raises(CaseError, match=f"^{name} is damaged or cut short"):
            read(path)


def test_a_compressed_mask_is_not_read_from_its_neighbour(tmp_path):
    plain = by_itk(tmp_path / "a.nii", SQUARE.astype("u1"))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(plain.read_bytes()))
    by_itk(plain, SQUARE[::-1].astype("u1"))
    assert np.array_equal(read_mask(tmp_path / "a.nii.gz", SCAN), SQUARE)


def test_what_is_not_supported_is_not_called_damaged(tmp_path):
    video = dicom(GREY)
    video.compress(uid.RLELossless)
    video.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    Image.fromarray(GREY).save(tmp_path / "a.gif")
    tifffile.imwrite(tmp_path / "a.tif", GREY.astype(complex))
    for path in (saved(tmp_path, video), tmp_path / "a.gif", tmp_path / "a.tif"):
        with pytest.raises(CaseError, match="not supported"):
            read_scan(path)
    with pytest.raises(CaseError, match="from -1000 to -745, which are not grey levels"):
        read_scan(by_itk(tmp_path / "ct.nrrd", GREY.astype("i2") - 1000))


def test_outlines_of_each_program_give_the_same_mask_or_box(tmp_path):
    polygon = '<polygon label="nodule" points="20,10;50,10;50,30;20,30"/>'
    painted = ("nodule", "mask", [[20, 10], [49, 29]], SQUARE[10:30, 20:50])
    callipers = ("depth", "line", CORNERS[:2])
    for path in (
        labelme(tmp_path / "a.json", GREY.shape, ("nodule", "polygon", CORNERS), callipers),
        labelme(tmp_path / "b.json", GREY.shape, painted),
        cvat(tmp_path / "c.xml", GREY.shape, {"other.png": "", "set\\scan.png": polygon}),
        cvat(tmp_path / "d.xml", GREY.shape, {"scan.png": cvat_mask(SQUARE)}),
    ):
        assert np.array_equal(read_outline(path, SCAN), SQUARE), path.name
    box = '<box label="nodule" xtl="20" ytl="10" xbr="50.0" ybr="30"/>'
    for path in (
        labelme(tmp_path / "e.json", GREY.shape, ("nodule", "rectangle", [[50, 30], [20, 10]])),
        cvat(tmp_path / "f.xml", GREY.shape, {"scan.png": box}),
        voc(tmp_path / "g.xml", GREY.shape, ("1", (20, 10, 50, 30))),
    ):
        assert read_outline(path, SCAN) == (20, 10, 50, 30), path.name
        with pytest.raises(CaseError, match="has only a box"):
            read_mask(path, SCAN)


def test_circles_and_turned_ellipses_cover_the_centres_within_them(tmp_path):
    y, x = np.indices(GREY.shape) + 0.5
    circle = labelme(tmp_path / "a.json", GREY.shape, ("a", "circle", [[30, 20], [36, 28]]))
    assert np.array_equal(read_mask(circle, SCAN), np.hypot(x - 30, y - 20) < 10)
    turned = '<ellipse label="a" cx="30" cy="20" rx="12" ry="5" rotation="90"/>'
    ellipse = cvat(tmp_path / "a.xml", GREY.shape, {"scan.png": turned})
    assert np.array_equal(read_mask(ellipse, SCAN), np.hypot((x - 30) / 5, (y - 20) / 12) < 1)


def test_an_ambiguous_or_foreign_annotation_is_rejected(tmp_path):
    shapes = ("Nodule", "polygon", CORNERS), ("gland", "rectangle", [[1, 1], [60, 40]])
    both = labelme(tmp_path / "a.json", GREY.shape, *shapes)
    assert np.array_equal(read_outline(both, SCAN, "nodule"), SQUARE)
    (tmp_path / "coco.json").write_text('{"images": []}')
    (tmp_path / "cut.json").write_bytes(both.read_bytes()[:-9])
    boxes = ("a", (1, 1, 9, 9)), ("a", (20, 9, 40, 30))
    for path, cause in {
        both: "has labels Nodule, gland. Set label",
        labelme(tmp_path / "b.json", (96, 128), shapes[0]): "picture of 128 × 96 pixels",
        labelme(tmp_path / "c.json", GREY.shape): "has no outline or box",
        voc(tmp_path / "d.xml", GREY.shape, *boxes): "has 2 boxes",
        cvat(tmp_path / "e.xml", GREY.shape, {"other.png": ""}): "does not list scan.png",
        tmp_path / "coco.json": "is not a labelme",
        tmp_path / "cut.json": "damaged",
    }.items():
        with pytest.raises(CaseError, match=f"^{path.name} .*{cause}"):
            read_outline(path, SCAN)


def test_cvat_tells_namesakes_by_folder_and_refuses_copies_with_other_outlines(tmp_path):
    drawn = {"a/1.png": cvat_mask(SQUARE), "b/1.png": cvat_mask(SQUARE[::-1])}
    for name, pixels in zip(drawn, (GREY, GREY // 2), strict=True):
        (tmp_path / name).parent.mkdir()
        Image.fromarray(pixels).save(tmp_path / name)
    path = cvat(tmp_path / "annotations.xml", GREY.shape, drawn)
    assert np.array_equal(read_mask(path, read_scan(tmp_path / "b/1.png")), SQUARE[::-1])
    shutil.copy(tmp_path / "a/1.png", tmp_path / "b")
    with pytest.raises(CaseError, match="which are the same picture"):
        read_mask(path, read_scan(tmp_path / "b/1.png"))


def as_dicom(folder, grey, pixel_mm, draw):
    dataset = draw(
        st.sampled_from(
            [
                lambda: dicom(grey),
                lambda: dicom(255 - grey, "MONOCHROME1"),
                lambda: dicom(np.dstack([grey] * 3), "RGB"),
                lambda: dicom(np.dstack([grey, *[np.full_like(grey, 128)] * 2]), "YBR_FULL"),
                lambda: writers.one_frame(np.dstack([grey] * 3), "JPEG 2000 RCT"),
                lambda: dicom(np.rint(grey / 255 * 4095).astype("u2"), bits=16),
            ]
        )
    )()
    if draw(st.booleans()):
        dataset.PixelSpacing = [pixel_mm] * 2
    else:
        dataset.SequenceOfUltrasoundRegions = [region((0, 0, *grey.shape[::-1]), pixel_mm / 10)]
    return saved(folder, dataset)


def as_volume(folder, grey, pixel_mm, draw):
    name = draw(st.sampled_from(["v.nii.gz", "v.nrrd", "v.mha", "v.mhd"]))
    values = grey.astype(draw(st.sampled_from(["u1", "i2", "f4"])))
    return by_itk(folder / name, values[None] if draw(st.booleans()) else values, pixel_mm)


def as_nibabel(folder, grey, pixel_mm, draw):
    affine = np.diag([-pixel_mm, -pixel_mm, 1, 1])
    nibabel.Nifti1Image(grey.T[..., None], affine).to_filename(folder / "n.nii")
    return folder / "n.nii"


def as_imagej(folder, grey, pixel_mm, draw):
    order = draw(st.sampled_from([None, (0, 1, 2)]))
    return writers.imagej(folder / "i.tif", np.dstack([grey] * 3), 1000 * pixel_mm, order, "mm")


def as_picture(folder, grey, pixel_mm, draw):
    path = folder / draw(st.sampled_from(["p.png", "p.bmp", "p.tif"]))
    Image.fromarray(grey).convert(draw(st.sampled_from(["L", "P", "RGB", "RGBA"]))).save(path)
    return path


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    pixel_mm=st.sampled_from([0.1, 0.125, 0.2]),
    crop=st.integers(1, 4),
    writer=st.sampled_from([as_dicom, as_dicom, as_volume, as_nibabel, as_imagej, as_picture]),
    mask_writer=st.sampled_from([as_picture, as_volume, None]),
    data=st.data(),
)
def test_every_writer_gives_the_same_features(
    tmp_path_factory, pixel_mm, crop, writer, mask_writer, data
):
    """The study's default is wrong, so the scale has to come from the file."""
    folder, masks = tmp_path_factory.mktemp("image"), tmp_path_factory.mktemp("mask")
    scan = render(Phantom(), pixel_mm)
    grey, drawn = scan.grey[:-crop, :-crop].copy(), scan.nodule[:-crop, :-crop] * np.uint8(255)
    for name, pixels in (("image", grey), ("mask", drawn)):
        Image.fromarray(pixels).save(folder / f"{name}.png")
    plain = Inputs({name: folder / f"{name}.png" for name in ("image", "mask")})
    clean = UltrasoundRadiomics(pixel_mm=pixel_mm).extract(plain).values
    image = writer(folder, grey, pixel_mm, data.draw)
    if mask_writer:
        mask = mask_writer(masks, drawn, pixel_mm, data.draw)
    else:
        mask = cvat(masks / "a.xml", grey.shape, {image.name: cvat_mask(drawn > 0)})
    inputs = Inputs({"image": image, "mask": mask})
    if writer is as_picture:
        with pytest.raises(CaseError, match="has no scale"):
            UltrasoundRadiomics().extract(inputs)
    default = pixel_mm if writer is as_picture else 0.05
    found = UltrasoundRadiomics(pixel_mm=default).extract(inputs).values
    assert found == pytest.approx(clean, rel=1e-9, nan_ok=True)
