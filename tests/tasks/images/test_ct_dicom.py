"""DICOM series, SEG and RTSTRUCT give what NIfTI gives, or say why they cannot."""

from dataclasses import replace

import numpy as np
import pytest
from pydicom import Dataset
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    EnhancedCTImageStorage,
    ImplicitVRLittleEndian,
    JPEG2000Lossless,
    JPEGLSLossless,
    RLELossless,
    SecondaryCaptureImageStorage,
    generate_uid,
)

from tests.tasks.images.ct_files import (
    dataset,
    nodule,
    save_dicom,
    segmentation,
    slices,
    structure_set,
)
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.radiomics import extract_features

IMAGE, MASK = nodule(shape=(12, 33, 36))
CORNER = np.zeros_like(MASK.voxels)
CORNER[1:3, 1:5, 1:5] = 1


@pytest.fixture
def mask(tmp_path):
    return MASK.save(tmp_path / "mask.nii")


@pytest.fixture
def clean(tmp_path, mask):
    return extract_features(IMAGE.save(tmp_path / "image.nii"), mask)


@pytest.fixture
def folder(tmp_path):
    return save_dicom(slices(IMAGE), tmp_path / "series")


def saved(one, path):
    one.save_as(path, enforce_file_format=True)
    return path


def test_order_strays_and_rescale_by_slice_do_not_matter(tmp_path, mask, clean):
    series = slices(IMAGE, rescale=lambda z: ((1, 0.5, 0.1)[z % 3], -1000 - z))
    for one, number in zip(series, np.random.default_rng(0).permutation(12), strict=True):
        one.InstanceNumber = int(number)
    (scout,) = slices(IMAGE.holding(IMAGE.voxels[:1]), number=2)
    scout.ImageType = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    dose = dataset(SecondaryCaptureImageStorage, "CT", 999)
    dose.set_pixel_data(np.zeros((8, 8), np.uint8), "MONOCHROME2", 8)
    save_dicom(
        [*series, scout, dose, structure_set({"GTV": MASK})], tmp_path / "CD" / "ST0" / "SE1"
    )
    for stray in ("Thumbs.db", ".DS_Store", "notes.txt"):
        (tmp_path / "CD" / stray).write_text("not DICOM")
    assert extract_features(tmp_path / "CD", mask) == clean
    assert extract_features(tmp_path / "CD", tmp_path / "CD") == clean


@pytest.mark.parametrize(
    "syntax",
    [
        ImplicitVRLittleEndian,
        DeflatedExplicitVRLittleEndian,
        RLELossless,
        JPEGLSLossless,
        JPEG2000Lossless,
    ],
    ids=lambda uid: uid.keyword,
)
def test_every_transfer_syntax_gives_the_same(tmp_path, syntax):
    # Large enough that the pixels are left on disk until they are needed.
    image, drawn = nodule(shape=(8, 120, 130))
    mask = drawn.save(tmp_path / "mask.nii")
    series = slices(image)
    for one in series:
        if syntax.is_compressed:
            one.compress(syntax)
        else:
            one.file_meta.TransferSyntaxUID = syntax
    found = extract_features(save_dicom(series, tmp_path / "series"), mask)
    assert found == extract_features(image.save(tmp_path / "image.nii"), mask)


def test_a_prone_series_gives_the_same(tmp_path, mask, clean):
    series = slices(IMAGE.holding(IMAGE.voxels[:, ::-1, ::-1]))
    for one in series:
        one.ImageOrientationPatient = [-1, 0, 0, 0, -1, 0]
        one.ImagePositionPatient[:2] = [13.2, 45.7]
    assert extract_features(save_dicom(series, tmp_path / "prone"), mask) == clean


def test_one_enhanced_file_gives_the_same(tmp_path, mask, clean):
    def groups(one, **names):
        made = Dataset()
        for sequence, keywords in names.items():
            item = Dataset()
            item.update({keyword: one.get(keyword) for keyword in keywords.split()})
            setattr(made, sequence, [item])
        return made

    series = slices(IMAGE)[::-1]
    enhanced = dataset(EnhancedCTImageStorage, "CT")
    enhanced.set_pixel_data(np.stack([one.pixel_array for one in series]), "MONOCHROME2", 16)
    enhanced.SharedFunctionalGroupsSequence = [
        groups(
            series[0],
            PlaneOrientationSequence="ImageOrientationPatient",
            PixelMeasuresSequence="PixelSpacing",
            PixelValueTransformationSequence="RescaleSlope RescaleIntercept",
        )
    ]
    enhanced.PerFrameFunctionalGroupsSequence = [
        groups(one, PlanePositionSequence="ImagePositionPatient") for one in series
    ]
    assert extract_features(saved(enhanced, tmp_path / "ct.dcm"), mask) == clean


def test_series_chooses_between_two(folder, mask, clean):
    save_dicom(slices(IMAGE.holding(IMAGE.voxels + 50), 2, "Arterial"), folder)
    with pytest.raises(CaseError, match=r"holds 2 series\..*column series.*2 Arterial \(12 files"):
        extract_features(folder, mask)
    for series in (1, "NECK", slices(IMAGE)[0].SeriesInstanceUID):
        assert extract_features(folder, mask, series=series) == clean
    assert extract_features(folder, mask, series=2) != clean
    with pytest.raises(CaseError, match="holds no series named venous"):
        extract_features(folder, mask, series="venous")


def test_a_folder_of_too_many_files_is_refused(folder, mask, monkeypatch):
    monkeypatch.setattr("thyroflow.tasks.images.dicom_files.MAX_FILES", 10)
    with pytest.raises(CaseError, match="at least 12 files and the limit is 10"):
        extract_features(folder, mask)


def tilt(series):
    for z, one in enumerate(series):
        one.ImagePositionPatient[1] = round(20.1 + 0.4 * z, 3)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda series: series.pop(5), r"missing slice.* 1\.50 mm apart, but 3\.00 mm after -134"),
        (lambda series: series.append(slices(IMAGE)[4]), r"two slices at -134\.00 mm"),
        (lambda series: series.clear(), "holds no DICOM slices"),
        (lambda series: setattr(series[3], "PixelSpacing", [0.5, 0.5]), "differ in size, spacing"),
        (lambda series: delattr(series[3], "PixelSpacing"), "no pixel spacing"),
        (lambda series: delattr(series[6], "RescaleIntercept"), "no rescale to Hounsfield"),
        (lambda series: delattr(series[11], "PixelData"), "damaged or cut short"),
        (lambda series: setattr(series[6], "PixelData", bytes(100)), "cannot be decoded"),
        (tilt, "tilted gantry"),
    ],
)
def test_a_bad_series_is_rejected(tmp_path, mask, spoil, cause):
    series = slices(IMAGE)
    spoil(series)
    with pytest.raises(CaseError, match=f"^column image: series .*{cause}"):
        extract_features(save_dicom(series, tmp_path / "series"), mask)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_seg_gives_the_same(tmp_path, folder, clean, kind):
    seg = segmentation(slices(IMAGE), CORNER + 2 * MASK.voxels, ["Node", "Nodule"], kind)
    mask = saved(seg, tmp_path / "seg.dcm")
    assert extract_features(folder, mask, label="nodule") == clean
    assert extract_features(tmp_path / "image.nii", mask, label=2) == clean
    with pytest.raises(CaseError, match=r"labels 1 \(Node\) and 2 \(Nodule\)\. Set label"):
        extract_features(folder, mask)


def test_frames_left_out_of_a_seg_stay_empty(tmp_path, folder):
    apart = MASK.voxels.copy()
    apart[[3, 5, 6, 7, 9]] = 0
    expected = extract_features(folder, MASK.holding(apart).save(tmp_path / "apart.nii"))
    seg = segmentation(slices(IMAGE), apart, ["Nodule"])
    seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].pop("SpacingBetweenSlices", None)
    assert extract_features(folder, saved(seg, tmp_path / "seg.dcm")) == expected


def test_an_rtstruct_with_a_hole_gives_the_same(tmp_path, folder, clean):
    structures = structure_set({"Node": MASK.holding(CORNER), "GTV-1": MASK})
    mask = saved(structures, tmp_path / "rs.dcm")
    assert extract_features(folder, mask, label="gtv-1") == clean
    assert extract_features(IMAGE.save(tmp_path / "turned.nii", "ASR"), mask, label=2) == clean
    with pytest.raises(CaseError, match=r"labels 1 \(Node\) and 2 \(GTV-1\)"):
        extract_features(folder, mask)


def test_an_rtstruct_with_no_preamble_gives_the_same(tmp_path, folder, clean):
    bare = structure_set({"GTV": MASK})
    del bare.file_meta
    bare.save_as(tmp_path / "rs", implicit_vr=True, little_endian=True)
    assert extract_features(folder, tmp_path / "rs") == clean


@pytest.mark.parametrize(
    ("drawn", "cause"),
    [
        (MASK.holding(MASK.voxels * 0), "is empty"),
        (replace(MASK, origin=(40, 20.1, -140)), "outside the image"),
        (replace(MASK, origin=(-11.3, 20.1, -140.7)), "do not lie in the image's slices"),
        (replace(MASK, voxels=MASK.voxels[5:7], spacing=(0.7, 0.8, 0.3)), "do not lie in"),
        (replace(MASK, voxels=MASK.voxels[::2], spacing=(0.7, 0.8, 3)), "skips slices"),
    ],
)
def test_a_bad_rtstruct_is_rejected(tmp_path, folder, drawn, cause):
    with pytest.raises(CaseError, match=f"^column mask: rs.dcm .*{cause}"):
        extract_features(folder, saved(structure_set({"GTV": drawn}), tmp_path / "rs.dcm"))


@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT", "RTSTRUCT of undefined length"])
def test_a_mask_cut_short_anywhere_is_rejected(tmp_path, folder, kind):
    if kind == "SEG":
        drawn = segmentation(slices(IMAGE), MASK.voxels, ["Nodule"])
    else:
        drawn = structure_set({"GTV": MASK})
        drawn["ROIContourSequence"].is_undefined_length = "undefined" in kind
    mask = saved(drawn, tmp_path / "cut.dcm")
    content = mask.read_bytes()
    for length in range(200, len(content) - 20, len(content) // 12):
        mask.write_bytes(content[:length])
        with pytest.raises(CaseError, match=r"^column mask: cut\.dcm"):
            extract_features(folder, mask)


def test_a_mask_of_another_scan_is_rejected(tmp_path, folder):
    seg, structures = segmentation(slices(IMAGE), MASK.voxels, ["A"]), structure_set({"A": MASK})
    seg.FrameOfReferenceUID = generate_uid()
    structures.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = generate_uid()
    for other in (seg, structures):
        with pytest.raises(CaseError, match="drawn on another scan"):
            extract_features(folder, saved(other, tmp_path / "other.dcm"))


def test_swapped_dicom_is_rejected(tmp_path, folder, mask):
    for image in (saved(structure_set({"GTV": MASK}), tmp_path / "rs.dcm"), mask):
        with pytest.raises(CaseError, match="swapped"):
            extract_features(image, folder)


def test_the_ibsi_ct_phantom_is_the_same_from_dicom_and_nifti(data):
    phantom = data / "radiomics-reference" / "ibsi1_ct_phantom"
    dicom = extract_features(phantom / "dicom/image", phantom / "dicom/mask", label="GTV-1")
    nifti = phantom / "nifti/image/phantom.nii.gz", phantom / "nifti/mask/mask.nii.gz"
    assert dicom == extract_features(*nifti)


def test_a_real_seg_is_the_same_as_its_nrrd(data):
    image, seg, nrrd = (
        data / "ct-dicom-seg" / name for name in ("ct-3slice", "liver.dcm", "liver_seg.nrrd")
    )
    assert extract_features(image, seg) == extract_features(image, nrrd)
