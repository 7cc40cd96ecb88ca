import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.pictures import describe, read_labels, read_picture

RGB = np.random.default_rng(0).integers(0, 256, (12, 20, 3), dtype=np.uint8)
DEEP = RGB.astype(np.uint16) * 257
OPAQUE = np.full((12, 20, 1), 255, np.uint8)
TWINS = {
    "plain.png": lambda path: Image.fromarray(RGB).save(path),
    "plain.bmp": lambda path: Image.fromarray(RGB).save(path),
    "lzw.tif": lambda path: tifffile.imwrite(path, RGB, compression="lzw"),
    "alpha.png": lambda path: Image.fromarray(np.dstack([RGB, OPAQUE])).save(path),
    "deep.png": lambda path: path.write_bytes(imagecodecs.png_encode(DEEP)),
    "deep.tif": lambda path: tifffile.imwrite(path, DEEP),
    "twelve.tif": lambda path: tifffile.imwrite(path, np.rint(RGB / 255 * 4095).astype("u2")),
    "planar.tif": lambda path: tifffile.imwrite(
        path, np.moveaxis(DEEP, 2, 0), photometric="rgb", planarconfig="separate"
    ),
    "misnamed.jpg": lambda path: Image.fromarray(RGB).save(path, "PNG"),
}


@pytest.mark.parametrize("name", TWINS)
def test_twins_give_the_same_pixels(tmp_path, name):
    TWINS[name](tmp_path / name)
    assert np.array_equal(read_picture(tmp_path / name), RGB)


def test_deep_grey_becomes_three_equal_channels(tmp_path):
    Image.fromarray(DEEP[..., 0]).save(tmp_path / "grey.png")
    assert np.array_equal(read_picture(tmp_path / "grey.png"), RGB[..., [0, 0, 0]])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=exif)
    tag = [(274, "H", 1, orientation)]
    tifffile.imwrite(tmp_path / "b.tif", RGB, extratags=tag)
    tifffile.imwrite(tmp_path / "c.tif", DEEP, extratags=tag)
    with Image.open(tmp_path / "a.png") as image:
        shown = np.asarray(ImageOps.exif_transpose(image))
    for name in ("a.png", "b.tif", "c.tif"):
        assert np.array_equal(read_picture(tmp_path / name), shown), name


@pytest.mark.parametrize("background", [0, 255])
def test_transparent_pixels_show_the_background(tmp_path, background):
    Image.fromarray(np.dstack([RGB, 0 * OPAQUE])).save(tmp_path / "clear.png")
    assert (read_picture(tmp_path / "clear.png", background=background) == background).all()


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "I;16"])
def test_a_mask_keeps_its_region(tmp_path, mode):
    region = RGB[..., 0] > 128
    Image.fromarray(region.astype(np.uint8) * 255).convert(mode).save(tmp_path / "mask.png")
    assert np.array_equal(read_labels(tmp_path / "mask.png") > 0, region)


def test_several_frames_need_a_choice(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([RGB, RGB[::-1]]))
    assert describe(tmp_path / "stack.tif").frames == 2
    assert np.array_equal(read_picture(tmp_path / "stack.tif", frame=1), RGB[::-1])
    with pytest.raises(CaseError, match="2 frames"):
        read_picture(tmp_path / "stack.tif")


@pytest.mark.parametrize("name", TWINS)
def test_a_truncated_picture_is_rejected(tmp_path, name):
    path = tmp_path / name
    TWINS[name](path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(CaseError, match=f"{name}.*truncated"):
        read_picture(path)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    tifffile.imwrite(tmp_path / "huge.tif", shape=(20_000, 20_000), dtype="u1")
    with pytest.raises(CaseError, match=r"400,000,000 pixels.*100,000,000"):
        read_picture(tmp_path / "huge.tif")
