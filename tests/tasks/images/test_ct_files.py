"""NIfTI, NRRD and MetaImage: twins give the same features, and a bad file says why."""

import gzip
import struct
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK

from tests.tasks.images.ct_files import Scan, nodule
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.images.scans import companions, read_scan
from thyroflow.tasks.radiomics import extract_features
from thyroflow.tasks.radiomics.extractor import CtRadiomics

IMAGE, MASK = nodule()


@pytest.fixture
def image(tmp_path):
    return IMAGE.save(tmp_path / "image.nii")


@pytest.fixture
def mask(tmp_path):
    return MASK.save(tmp_path / "mask.nii")


@pytest.fixture
def clean(image, mask):
    return extract_features(image, mask)


def patched(path, *changes):
    content = bytearray(path.read_bytes())
    for offset, form, *values in changes:
        struct.pack_into(form, content, offset, *values)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", ["nii.gz", "hdr", "img.gz", "nrrd", "nhdr", "mha", "mhd"])
def test_every_format_gives_the_same(tmp_path, clean, suffix, compress):
    image = IMAGE.save(tmp_path / f"갑상선 scan.{suffix}", compress=compress)
    mask = MASK.save(tmp_path / f"drawn.{suffix}", compress=compress)
    assert extract_features(image, mask) == clean


@pytest.mark.parametrize("suffix", ["hdr", "nhdr", "mhd", "nrrd", "mha", "nii.gz"])
def test_companions_are_all_the_other_files(tmp_path, suffix):
    path = IMAGE.save(tmp_path / f"a scan.{suffix}")
    others = sorted(set(tmp_path.iterdir()) - {path})
    assert companions(path) == others
    for other in others:
        other.unlink()
        assert companions(path) == others
        with pytest.raises(CaseError, match=f"needs {other.name} beside it"):
            read_scan(path)


@pytest.mark.parametrize("suffix", ["nhdr", "mhd"])
def test_a_header_with_windows_line_ends_gives_the_same(tmp_path, mask, clean, suffix):
    image = IMAGE.save(tmp_path / f"scan.{suffix}")
    image.write_bytes(image.read_bytes().replace(b"\n", b"\r\n"))
    assert extract_features(image, mask) == clean


@pytest.mark.parametrize("suffix", ["nii", "nrrd"])
@pytest.mark.parametrize(("scan", "drawn"), [("RAS", "RAS"), ("LPI", "RPS"), ("ASL", "IRP")])
def test_flips_and_axis_orders_give_the_same(tmp_path, clean, scan, drawn, suffix):
    image = IMAGE.save(tmp_path / f"turned.{suffix}", scan)
    assert extract_features(image, MASK.save(tmp_path / f"drawn.{suffix}", drawn)) == clean


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "LAI", "PSR", "SLA"])
def test_a_qform_alone_gives_the_same(tmp_path, mask, clean, orientation):
    image = patched(IMAGE.save(tmp_path / "q.nii", orientation), (254, "<h", 0))
    assert extract_features(image, mask) == clean


def test_an_oblique_scan_gives_the_same_in_each_format(tmp_path, clean):
    turn = SimpleITK.Euler3DTransform((0, 0, 0), 0.2, -0.1, 0.3).GetMatrix()
    for names in (("i.nii", "m.nrrd"), ("i.mha", "m.nii")):
        for scan, name in zip((IMAGE, MASK), names, strict=True):
            oblique = scan.itk()
            oblique.SetDirection(turn)
            SimpleITK.WriteImage(oblique, tmp_path / name)
        assert extract_features(*(tmp_path / name for name in names)) == clean


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
def test_the_stored_type_does_not_matter(tmp_path, mask, clean, dtype):
    image = IMAGE.holding(IMAGE.voxels.astype(dtype)).save(tmp_path / "typed.nii")
    assert extract_features(image, mask) == clean


def test_slope_intercept_and_units_are_applied(tmp_path, mask, clean):
    stored = IMAGE.holding((IMAGE.voxels + 1024) * 10).save(tmp_path / "scaled.nii")
    assert extract_features(patched(stored, (112, "<2f", 0.1, -1024)), mask) == clean
    microns = Scan(IMAGE.voxels, (700, 800, 1500), (-11300, 20100, -140000))
    assert extract_features(patched(microns.save(stored), (123, "B", 3)), mask) == clean


def test_big_endian_nifti_2_gives_the_same(tmp_path, mask, clean):
    header = bytearray(544)
    struct.pack_into(
        ">i8s2h8q", header, 0, 540, b"n+2\0\r\n\x1a\n", 4, 16, 3, 30, 27, 12, 1, 1, 1, 1
    )
    struct.pack_into(">4d", header, 104, 1, *IMAGE.spacing)
    struct.pack_into(">q", header, 168, 544)
    struct.pack_into(">i", header, 348, 1)
    struct.pack_into(">12d", header, 400, -0.7, 0, 0, 11.3, 0, -0.8, 0, -20.1, 0, 0, 1.5, -140)
    (tmp_path / "two.nii").write_bytes(header + IMAGE.voxels.astype(">i2").tobytes())
    assert extract_features(tmp_path / "two.nii", mask) == clean


def test_compression_is_told_from_the_content(tmp_path, image, mask, clean):
    content = image.read_bytes()
    members = gzip.compress(content[:5000]) + gzip.compress(content[5000:])
    for name, saved in {
        "A.NII": gzip.compress(content),
        "b.nii.gz": content,
        "c.gz": members,
    }.items():
        (tmp_path / name).write_bytes(saved)
        assert extract_features(tmp_path / name, mask) == clean


def test_a_mask_that_is_cropped_or_off_by_rounding_gives_the_same(tmp_path, image, clean):
    SimpleITK.WriteImage(MASK.itk()[3:28, 2:25, 1:11], tmp_path / "cropped.nrrd")
    rounded = Scan(MASK.voxels, (0.7004, 0.7997, 1.501), (-11.31, 20.12, -140.04))
    for mask in (tmp_path / "cropped.nrrd", rounded.save(tmp_path / "rounded.nii")):
        found = CtRadiomics().extract(Inputs({"image": image, "mask": mask}))
        assert (found.values, found.notes) == (clean, ())


def test_a_mask_on_a_finer_grid_is_moved_and_noted(tmp_path, image, clean):
    fine = MASK.voxels.repeat(2, axis=0).repeat(3, axis=2)
    mask = Scan(fine, (0.7 / 3, 0.8, 0.75), (-11.3 - 0.7 / 3, 20.1, -140.375))
    files = {"image": image, "mask": mask.save(tmp_path / "fine.nii")}
    found = CtRadiomics().extract(Inputs(files))
    assert found.values == clean
    assert "another grid" in found.notes[0]


@pytest.mark.parametrize(
    "value", [np.uint8(255), np.float32(1), np.float32(0.99999994), np.int16(7)]
)
def test_a_masks_one_value_does_not_matter(tmp_path, image, clean, value):
    assert (
        extract_features(image, MASK.holding(MASK.voxels * value).save(tmp_path / "m.nii")) == clean
    )


def test_label_chooses_among_several(tmp_path, image, clean):
    labels = MASK.voxels * 2
    labels[0, :3, :3] = 1
    mask = MASK.holding(labels).save(tmp_path / "0114.nii.gz")
    assert (
        extract_features(image, mask, label=2) == extract_features(image, mask, label="2") == clean
    )
    with pytest.raises(CaseError) as error:
        extract_features(image, mask)
    assert str(error.value) == (
        "column mask: 0114.nii.gz has labels 1 and 2. Set label under [features]."
    )
    with pytest.raises(CaseError, match="none match 3"):
        extract_features(image, mask, label=3)


def test_label_names_a_slicer_segment_in_any_layer(tmp_path, image, clean):
    layers = SimpleITK.Compose(MASK.holding(np.ones_like(MASK.voxels)).itk(), MASK.itk())
    for number, name in enumerate(["Thyroid", "Left nodule"]):
        for key, value in {"Name": name, "LabelValue": 1, "Layer": number}.items():
            layers.SetMetaData(f"Segment{number}_{key}", str(value))
    SimpleITK.WriteImage(layers, mask := tmp_path / "Segmentation.seg.nrrd")
    assert extract_features(image, mask, label="left nodule") == clean
    with pytest.raises(CaseError, match=r"1 \(Thyroid\) and 1 \(Left nodule\)"):
        extract_features(image, mask)


def few(count):
    voxels = np.zeros_like(MASK.voxels)
    voxels[5, 10, 10 : 10 + count] = 1
    return MASK.holding(voxels)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (few(0), "is empty"),
        (few(1), "region of 1 voxel,"),
        (few(2), "region of 2 voxels"),
        (replace(MASK, origin=(0, 0, 0)), "lost its geometry"),
        (replace(MASK, origin=(-11.3, 20.1, -134.0)), "mm outside the image"),
        (MASK.holding(MASK.voxels * np.float32(0.6)), "not whole numbers"),
        (MASK.holding(np.where(MASK.voxels, np.nan, 0)), "not whole numbers"),
    ],
)
def test_a_bad_mask_is_rejected(tmp_path, image, bad, cause):
    with pytest.raises(CaseError, match=f"^column mask: bad.nii .*{cause}"):
        extract_features(image, bad.save(tmp_path / "bad.nii"))


@pytest.mark.parametrize("label", [None, 1])
def test_swapped_files_are_rejected(image, mask, label):
    with pytest.raises(CaseError, match="swapped"):
        extract_features(mask, image, label=label)
    with pytest.raises(CaseError, match=r"column image: mask\.nii holds only 0 and 1"):
        extract_features(mask, mask, label=label)


@pytest.mark.parametrize("resample_mm", [(0, 0, 0), (1, 1, 1)])
@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd"])
def test_nan_matters_only_in_or_beside_the_region(tmp_path, mask, suffix, resample_mm):
    def features(place, **options):
        voxels = IMAGE.voxels.astype(np.float32)
        voxels[place] = np.nan
        image = IMAGE.holding(voxels).save(tmp_path / f"gaps.{suffix}")
        return extract_features(image, mask, resample_mm=resample_mm, **options)

    with pytest.raises(CaseError, match="NaN or infinite values inside its mask"):
        features((6, 13, 12))
    with pytest.raises(CaseError, match="within 3 voxels of its mask"):
        features((6, 13, 5))
    assert features((0, 0, 0)) == pytest.approx(features(slice(0)), rel=1e-6)
    assert np.isfinite(list(features((0, 0, 0), normalise=True).values())).all()


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha"])
@pytest.mark.parametrize("kept", [0.999, 0.5, 0.01])
@pytest.mark.parametrize("compress", [False, True])
def test_a_file_cut_short_is_rejected(tmp_path, capfd, mask, suffix, kept, compress):
    image = IMAGE.save(tmp_path / f"cut.{suffix}", compress=compress)
    image.write_bytes(image.read_bytes()[: int(image.stat().st_size * kept)])
    with pytest.raises(CaseError, match=f"column image: cut.{suffix} is damaged or cut short"):
        extract_features(image, mask)
    assert image.name not in "".join(capfd.readouterr())


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd", "mha"])
def test_a_changed_byte_in_a_compressed_file_is_rejected(tmp_path, mask, suffix):
    image = IMAGE.save(tmp_path / f"rot.{suffix}", compress=True)
    with pytest.raises(CaseError, match="damaged"):
        extract_features(patched(image, (9000, "B", image.read_bytes()[9000] ^ 1)), mask)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ((0, "4s", b"\x89PNG"), "is not NIfTI, NRRD, MetaImage or DICOM"),
        ((42, "<3h", 2000, 2000, 2000), "8,000,000,000 voxels and the limit is 536,870,912"),
        ((40, "<5h", 4, 30, 27, 6, 2), "holds 2 volumes"),
        ((70, "<h", 128), "colours"),
        ((252, "<2h", 0, 0), "does not say where the patient's left"),
        ((280, "<f", 0), "no usable voxel spacing"),
        ((304, "<f", 0.4), r"skewed by 14\.9°"),
    ],
)
def test_a_bad_header_is_rejected(image, mask, change, cause):
    with pytest.raises(CaseError, match=cause):
        extract_features(patched(image, change), mask)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"sizes: 30 27 12", b"sizes: 3000 2700 1200", "the limit is 536,870,912"),
        (b"space directions", b"#pace directions", "spacing and directions|damaged"),
        (b"kinds:", b'space units: "cm" "cm" "cm"\nkinds:', "measures space in cm"),
    ],
)
def test_a_bad_nrrd_header_is_rejected(tmp_path, mask, old, new, cause):
    image = IMAGE.save(tmp_path / "bad.nrrd")
    image.write_bytes(image.read_bytes().replace(old, new))
    with pytest.raises(CaseError, match=cause):
        extract_features(image, mask)


def test_a_stray_voxel_far_from_the_nodule_is_refused(tmp_path):
    wide = np.zeros((80, 512, 512), np.uint8)
    wide[0, 0, :3] = wide[-1, -1, -1] = 1
    path = Scan(wide).save(tmp_path / "stray.nii")
    with pytest.raises(CaseError, match="box of 20,971,520 voxels and the limit is 20,000,000"):
        extract_features(path, path)


def test_a_missing_file_is_named(tmp_path, image):
    with pytest.raises(CaseError, match=r"column mask: gone\.nii does not exist"):
        extract_features(image, tmp_path / "gone.nii")
