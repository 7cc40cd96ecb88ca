import imagecodecs
import numpy as np
import pytest
import SimpleITK
from PIL import Image, ImageFilter
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.tasks.ultrasound.cases import dicom, region, saved
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.ultrasound import Scan
from thyroflow.tasks.images.ultrasound_files import read_scan
from thyroflow.tasks.images.ultrasound_masks import read_mask

GREY = np.random.default_rng(0).integers(0, 256, (48, 64), dtype=np.uint8)
RGB = np.dstack([GREY] * 3)
SCAN = Scan("scan.png", RGB)
MASK = np.hypot(*(np.indices(GREY.shape) - np.array([20, 30])[:, None, None])) < 12


def palette(bits, scale):
    shades = np.random.default_rng(1).permutation(256)
    dataset = dicom(np.argsort(shades)[GREY].astype(np.uint8), "PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, bits])
        table = (shades * scale).astype(f"<u{bits // 8}").tobytes()
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", table)
    return dataset


def compressed(syntax):
    dataset = dicom(GREY)
    dataset.compress(syntax)
    return dataset


def with_syntax(syntax, frame=None):
    dataset = dicom(GREY)
    dataset.file_meta.TransferSyntaxUID = syntax
    if frame:
        dataset.PixelData = encapsulate([frame])
    return dataset


TWINS = {
    "grey": lambda: dicom(GREY),
    "rgb": lambda: dicom(RGB, "RGB"),
    "ybr": lambda: dicom(np.dstack([GREY, *[np.full_like(GREY, 128)] * 2]), "YBR_FULL"),
    "monochrome1": lambda: dicom(255 - GREY, "MONOCHROME1"),
    "12 bits": lambda: dicom(np.rint(GREY / 255 * 4095).astype(np.uint16), bits=12),
    "16 bits": lambda: dicom(GREY.astype(np.uint16) * 257, bits=16),
    "palette": lambda: palette(16, 257),
    "palette in the upper byte": lambda: palette(16, 256),
    "palette in the lower byte": lambda: palette(16, 1),
    "palette of 8 bits": lambda: palette(8, 1),
    "rle": lambda: compressed(uid.RLELossless),
    "jpeg 2000": lambda: compressed(uid.JPEG2000Lossless),
    "jpeg lossless": lambda: with_syntax(
        uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(GREY, lossless=True, predictor=1)
    ),
    "implicit": lambda: with_syntax(uid.ImplicitVRLittleEndian),
    "deflated": lambda: with_syntax(uid.DeflatedExplicitVRLittleEndian),
}


@pytest.mark.parametrize("form", TWINS)
def test_every_encoding_gives_the_same_picture(tmp_path, form):
    assert np.array_equal(read_scan(saved(tmp_path, TWINS[form](), "IM0001")).pixels, RGB)


@pytest.mark.parametrize("name", ["old.dcm", "IM0001"])
def test_a_file_without_a_preamble_is_read(tmp_path, name):
    dataset = dicom(GREY)
    del dataset.file_meta
    dataset.save_as(tmp_path / name, implicit_vr=True, little_endian=True)
    assert np.array_equal(read_scan(tmp_path / name).pixels, RGB)


def test_the_scale_is_that_of_the_region_around_the_place(tmp_path):
    regions = [
        region((0, 0, 31, 39), 0.01),
        region((32, 0, 63, 39), 0.02, 0.03),
        region((0, 40, 63, 47), 0.5, spatial_format=2),
    ]
    scan = read_scan(saved(tmp_path, dicom(GREY, regions=regions)))
    assert scan.pixel_mm_at(20, 10) == pytest.approx((0.1, 0.1))
    assert scan.pixel_mm_at(20, 50) == pytest.approx((0.3, 0.2))
    assert scan.pixel_mm_at(44, 10) is None


@pytest.mark.parametrize(
    ("corner", "fits"), [((64, 48), True), ((65, 47), False), ((63, 49), False)]
)
def test_a_region_may_be_one_pixel_over(tmp_path, corner, fits):
    scan = read_scan(saved(tmp_path, dicom(GREY, regions=[region((0, 0, *corner), 0.01)])))
    assert (scan.pixel_mm_at(20, 20) is not None) == fits


def test_no_region_of_a_shrunken_split_screen_is_trusted(tmp_path):
    regions = [region((0, 0, 60, 40), 0.01), region((61, 0, 120, 40), 0.01)]
    assert read_scan(saved(tmp_path, dicom(GREY, regions=regions))).pixel_mm_at(20, 20) is None


def test_two_scales_at_one_place_are_both_named(tmp_path):
    regions = [region((0, 0, 63, 47), 0.01), region((10, 10, 30, 30), 0.005)]
    with pytest.raises(CaseError, match=r"0\.05 and 0\.1 mm per pixel"):
        read_scan(saved(tmp_path, dicom(GREY, regions=regions))).pixel_mm_at(20, 20)


@pytest.mark.parametrize("suffix", [".dcm", ".tif"])
def test_a_cine_loop_needs_a_frame_counted_from_one(tmp_path, suffix):
    frames, path = [GREY // 2, GREY, GREY // 3], tmp_path / f"loop{suffix}"
    if suffix == ".dcm":
        saved(tmp_path, dicom(np.array(frames)), path.name)
    else:
        first, *rest = map(Image.fromarray, frames)
        first.save(path, save_all=True, append_images=rest)
    assert np.array_equal(read_scan(path, 2).pixels, RGB)
    with pytest.raises(CaseError, match="cine loop of 3 frames"):
        read_scan(path)
    for frame in (0, 1.5, 4):
        with pytest.raises(CaseError, match="from 1 to 3"):
            read_scan(path, frame)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"Rows": 60_000, "Columns": 1_000}, "60,000,000 pixels, and the limit is 25,000,000"),
        ({"NumberOfFrames": 20_000}, "20,000 frames, and the limit is 10,000"),
        ({"Modality": "CT"}, "modality CT"),
    ],
)
def test_a_header_is_enough_to_refuse(tmp_path, header, message):
    dataset = dicom(GREY)
    dataset.update(header)
    with pytest.raises(CaseError, match=message):
        read_scan(saved(tmp_path, dataset))


@pytest.mark.parametrize("form", ["grey", "rle", "jpeg 2000", "jpeg lossless", "deflated"])
def test_a_truncated_file_is_rejected(tmp_path, form):
    path = saved(tmp_path, TWINS[form]())
    whole = path.read_bytes()
    for length in (0, 100, 140, 300, 500, len(whole) // 2, len(whole) - 100):
        path.write_bytes(whole[:length])
        with pytest.raises(CaseError, match=r"scan\.dcm cannot be read"):
            read_scan(path)


@pytest.mark.parametrize("name", ["m.png", "m.bmp", "m.jpg", "m.tif", "m.nii.gz", "m.nrrd"])
def test_a_mask_is_the_same_in_every_format(tmp_path, name):
    if "n" in name.split(".")[1][0]:
        volume = SimpleITK.GetImageFromArray(MASK[None].astype(np.float32))
        SimpleITK.WriteImage(volume, tmp_path / name)
    else:
        Image.fromarray(MASK * np.uint8(255)).save(tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name, SCAN), MASK)


def test_a_label_chooses_among_several(tmp_path):
    labels = MASK * np.uint8(2)
    labels[40:44, 5:9] = 1
    Image.fromarray(labels).save(tmp_path / "m.png")
    assert np.array_equal(read_mask(tmp_path / "m.png", SCAN, label=2), MASK)
    with pytest.raises(CaseError, match="has labels 1, 2"):
        read_mask(tmp_path / "m.png", SCAN)
    with pytest.raises(CaseError, match="has no label 3"):
        read_mask(tmp_path / "m.png", SCAN, label=3)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (MASK[:40], r"64 × 40 pixels, and scan\.png is 64 × 48"),
        (MASK & False, "is empty"),
        (~MASK, "inverted"),
        (GREY, "swapped"),
    ],
)
def test_a_wrong_mask_is_rejected(tmp_path, values, message):
    Image.fromarray(values).save(tmp_path / "m.png")
    with pytest.raises(CaseError, match=message):
        read_mask(tmp_path / "m.png", SCAN)


def nested(outer, inner):
    """A nodule in its gland."""
    distance = np.hypot(*(np.indices((200, 200)) - 100))
    return np.where(distance < 30, inner, outer * (distance < 80)).astype(np.uint8)


LARGE = Scan("scan.png", np.zeros((200, 200, 3), np.uint8))


@pytest.mark.parametrize(("outer", "inner"), [(255, 50), (255, 200), (50, 255)])
def test_labels_in_a_jpeg_are_not_merged_or_chosen_between(tmp_path, outer, inner):
    Image.fromarray(nested(outer, inner)).save(tmp_path / "m.jpg")
    with pytest.raises(CaseError, match="regions of several shades"):
        read_mask(tmp_path / "m.jpg", LARGE)


def test_many_labels_are_not_taken_for_a_smoothed_edge(tmp_path):
    labels = nested(0, 12)
    labels[:8, :88] = np.repeat(np.arange(1, 12), 8)
    Image.fromarray(labels).save(tmp_path / "m.png")
    assert np.array_equal(read_mask(tmp_path / "m.png", LARGE, label=3), labels == 3)
    with pytest.raises(CaseError, match="regions of several shades"):
        read_mask(tmp_path / "m.png", LARGE)


@pytest.mark.parametrize("name", ["m.jpg", "smoothed.png"])
def test_a_label_does_not_fray_a_soft_edge(tmp_path, name):
    drawn = nested(0, 255)
    Image.fromarray(drawn).filter(ImageFilter.GaussianBlur("png" in name)).save(tmp_path / name)
    assert read_mask(tmp_path / name, LARGE).sum() == pytest.approx((drawn > 0).sum(), rel=0.01)
    with pytest.raises(CaseError, match="label 255 has no clear edge"):
        read_mask(tmp_path / name, LARGE, label=255)


def test_a_flipped_volume_is_not_guessed_at(tmp_path):
    volume = SimpleITK.GetImageFromArray(MASK[None].astype(np.uint8))
    SimpleITK.WriteImage(volume[::-1, ::-1], tmp_path / "m.nii.gz")
    with pytest.raises(CaseError, match="flipped"):
        read_mask(tmp_path / "m.nii.gz", SCAN)


def test_a_corrupt_nifti_mask_is_rejected(tmp_path):
    path = tmp_path / "m.nii.gz"
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(MASK.astype(np.uint8)), path)
    assert np.array_equal(read_mask(path, SCAN), MASK)
    content = bytearray(path.read_bytes())
    content[-6] ^= 1  # In the checksum, which comes after the last voxel.
    path.write_bytes(content)
    with pytest.raises(CaseError, match=r"m\.nii\.gz is damaged"):
        read_mask(path, SCAN)
