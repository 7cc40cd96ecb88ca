"""What scanners and drawing programs really write, and what their files state."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from scipy import ndimage

from tests.tasks.images.ct_files import nodule, save_dicom, segmentation, slices, structure_set
from tests.tasks.ultrasound.cases import saved
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.images.masks import read_mask
from thyroflow.tasks.images.scans import read_scan
from thyroflow.tasks.radiomics import extract_features
from thyroflow.tasks.radiomics.extractor import CtRadiomics

IMAGE, MASK = nodule(shape=(12, 21, 22))
WHOLE = tuple(slice(0, size) for size in MASK.voxels.shape)


def changed(datasets, **attributes):
    for dataset in datasets:
        dataset.update(attributes)
    return datasets


@pytest.fixture
def folder(tmp_path):
    return save_dicom(slices(IMAGE), tmp_path / "series")


@pytest.fixture
def mask(tmp_path):
    return MASK.save(tmp_path / "mask.nii")


def voxels(path, folder, label=None):
    return read_mask(path, read_scan(folder), label).within(WHOLE)


def test_frames_of_a_seg_may_end_inside_a_byte(tmp_path, folder):
    labels = MASK.voxels * 2
    labels[1:4, 1:3, 1:3] = 1
    seg = saved(tmp_path, segmentation(slices(IMAGE), labels, ["node", "nodule"]))
    assert np.array_equal(voxels(seg, folder, "nodule"), MASK.voxels)


@pytest.mark.parametrize(("frames", "thickness"), [(1, 4.5), (2, 4.5), (3, 4.5), (3, 1), (2, None)])
def test_a_seg_of_thicker_slices_fills_the_thin_ones(tmp_path, folder, frames, thickness):
    thick = replace(IMAGE, voxels=IMAGE.voxels[1::3], spacing=(0.7, 0.8, 4.5))
    thick = replace(thick, origin=(*IMAGE.origin[:2], IMAGE.origin[2] + 1.5))
    drawn = np.zeros_like(thick.voxels, np.uint8)
    drawn[1 : 1 + frames, 5:12, 6:14] = 1
    seg = segmentation(slices(thick, number=2), drawn, ["nodule"])
    measures = seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.pop("SpacingBetweenSlices", None)
    measures.SliceThickness = thickness
    assert np.array_equal(voxels(saved(tmp_path, seg), folder), drawn.repeat(3, axis=0))


def test_contours_that_are_repeated_or_overlap_erase_nothing(tmp_path, folder):
    shifted = np.roll(MASK.voxels, 3, axis=2) * (np.arange(12) == 4)[:, None, None]
    drawn = structure_set({"a": MASK, "copy": MASK, "shifted": MASK.holding(shifted)})
    first, *others = drawn.ROIContourSequence
    for other in others:
        first.ContourSequence += other.ContourSequence
        other.ContourSequence = []
    assert np.array_equal(voxels(saved(tmp_path, drawn), folder), MASK.voxels | shifted)


def test_one_skipped_slice_is_rejected_but_not_the_gap_between_two_nodules(tmp_path, folder):
    drawn = MASK.voxels.copy()
    drawn[5] = 0
    with pytest.raises(CaseError, match="no contour on the 1 after slice 5"):
        voxels(saved(tmp_path, structure_set({"a": MASK.holding(drawn)})), folder)
    drawn[:6] = 0
    drawn[1:3, 1:3, 1:4] = 1
    two = saved(tmp_path, structure_set({"a": MASK.holding(drawn)}))
    assert np.array_equal(voxels(two, folder), drawn)


def test_rt_utils_draws_through_the_voxels_of_the_edge(tmp_path, folder):
    expected = np.zeros_like(MASK.voxels)
    expected[4, 3:13, 5:15] = expected[5, 7, 8] = 1
    expected[4, 7:9, 9:11] = 0
    rings = [
        [(5, 3, 4), (14, 3, 4), (14, 12, 4), (5, 12, 4)],
        [
            (9, 6, 4),
            (10, 6, 4),
            (11, 7, 4),
            (11, 8, 4),
            (10, 9, 4),
            (9, 9, 4),
            (8, 8, 4),
            (8, 7, 4),
        ],
        [(8, 7, 5)],
    ]
    drawn = structure_set({"a": MASK.holding(expected)})
    for contour, ring in zip(drawn.ROIContourSequence[0].ContourSequence, rings, strict=True):
        contour.NumberOfContourPoints = len(ring)
        contour.ContourData = (
            (np.multiply(ring, MASK.spacing) + MASK.origin).round(3).ravel().tolist()
        )
    drawn.ManufacturerModelName = "rt-utils"
    assert np.array_equal(voxels(saved(tmp_path, drawn), folder), expected)


def test_slicer_4_10_gives_each_segment_a_layer(tmp_path, folder):
    gland = MASK.holding(ndimage.binary_dilation(MASK.voxels).astype(np.uint8))
    layers = SimpleITK.Compose(gland.itk(), MASK.itk())
    for number, name in enumerate(["gland", "nodule"]):
        layers.SetMetaData(f"Segment{number}_ID", f"Segment_{number + 1}")
        layers.SetMetaData(f"Segment{number}_Name", name)
    SimpleITK.WriteImage(layers, path := tmp_path / "a.seg.nrrd")
    for label in ("nodule", 2):
        assert np.array_equal(voxels(path, folder, label), MASK.voxels)
    with pytest.raises(CaseError, match=r"1 \(gland\) and 2 \(nodule\)"):
        voxels(path, folder)


@pytest.mark.parametrize("lost", [{"spacing": (1, 1, 1)}, {"origin": (0, 0, 0)}])
@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha"])
def test_a_mask_that_lost_its_geometry_is_rejected(tmp_path, lost, name):
    image = replace(IMAGE, origin=(-1, -1, -1), spacing=(1.2, 1.2, 1.5))
    drawn = replace(image.holding(MASK.voxels), **lost)
    with pytest.raises(CaseError, match="lost its geometry"):
        voxels(drawn.save(tmp_path / name), image.save(tmp_path / "image.nii"))


def test_a_reference_picture_in_another_plane_is_passed_over(folder):
    picture = changed(slices(IMAGE)[:1], ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    assert np.array_equal(read_scan(save_dicom(picture, folder)).voxels(), IMAGE.voxels)


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"Modality": "MR"}, 'has modality MR, not CT.*modality = "MR"'),
        ({"Modality": "PT"}, r"has modality PT, not CT\. Give the CT series\.$"),
        ({"RescaleType": "MGML"}, "rescale type MGML, so its values are not Hounsfield"),
        ({"RescaleType": "US", "ImageType": "DERIVED", "RescaleIntercept": 0}, "rescale type US"),
        ({"RescaleType": "US", "ImageType": "DERIVED"}, None),
        ({"RescaleType": "HU", "Modality": "OT"}, None),
    ],
)
def test_modality_and_rescale_type_are_checked(tmp_path, stated, cause):
    folder = save_dicom(changed(slices(IMAGE), **stated), tmp_path / "series")
    if cause is None:
        assert np.array_equal(read_scan(folder, modality="CT").voxels(), IMAGE.voxels)
        return
    with pytest.raises(CaseError, match=cause):
        read_scan(folder, modality="CT")


def test_a_study_may_mean_mr(tmp_path, folder, mask):
    mr = save_dicom(changed(slices(IMAGE), Modality="MR"), tmp_path / "mr")
    assert extract_features(mr, mask, modality="MR") == extract_features(folder, mask)
    with pytest.raises(CaseError, match="has modality CT, not MR"):
        extract_features(folder, mask, modality="MR")


def test_padding_is_not_tissue(tmp_path):
    image, drawn = nodule(shape=(12, 40, 40))
    mask = drawn.save(tmp_path / "mask.nii")

    def features(columns, value, kind="SS"):
        padded = image.voxels.copy()
        padded[..., :columns] = value - 1024
        series = slices(image.holding(padded))
        for one in series:
            one.add_new("PixelPaddingValue", kind, value if kind == "SS" else value % 2**16)
        folder = save_dicom(series, tmp_path / f"{columns}{value}{kind}")
        return extract_features(folder, mask, normalise=True, filters=["original"])

    assert features(3, -2000) == features(3, -3000, "US")
    assert features(0, 1064) == features(0, -2000), "40 HU is tissue, whatever the file says"
    with pytest.raises(CaseError, match=r"has padding.* inside its mask"):
        features(18, -2000)


def test_another_patients_mask_or_phase_is_rejected(tmp_path, folder, mask):
    for drawn in (structure_set({"a": MASK}), segmentation(slices(IMAGE), MASK.voxels, ["a"])):
        for same in ("", "SYNTHETIC "):
            assert voxels(saved(tmp_path, *changed([drawn], PatientID=same)), folder).any()
        with pytest.raises(CaseError, match="another PatientID than its image"):
            voxels(saved(tmp_path, *changed([drawn], PatientID="other")), folder)
    other = save_dicom(changed(slices(IMAGE), PatientID="other"), tmp_path / "other")
    files = {"a_image": folder, "a_mask": mask, "b_image": folder, "b_mask": mask}
    assert len(CtRadiomics(phases=["a", "b"]).plan(Inputs(files))) == 2
    with pytest.raises(CaseError, match=r"^column b_image: other .*PatientID than column a_image"):
        CtRadiomics(phases=["a", "b"]).plan(Inputs(files | {"b_image": other}))


def test_what_is_not_supported_is_not_called_damaged(tmp_path):
    (one,) = slices(IMAGE.holding(IMAGE.voxels[:1]))
    one.compress(uid.RLELossless)
    one.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    with pytest.raises(CaseError, match=r"MPEG2.*not supported"):
        read_scan(saved(tmp_path, one))
    path = IMAGE.save(tmp_path / "a.nrrd")
    path.write_bytes(path.read_bytes().replace(b"encoding: raw", b"encoding: bzip2"))
    with pytest.raises(CaseError, match="bzip2, which is not supported"):
        read_scan(path)


@pytest.mark.parametrize(
    ("name", "sound", "spoilt"),
    [
        ("a.nrrd", b"encoding: raw", b"encoding:" + b"x" * 4000),
        ("a.mha", b"Dims = 3", b"Dims = 255"),
    ],
    ids=["NRRD", "MetaImage"],
)
def test_a_header_that_would_crash_itk_is_damage(tmp_path, name, sound, spoilt):
    path = IMAGE.save(tmp_path / name)
    path.write_bytes(path.read_bytes().replace(sound, spoilt))
    with pytest.raises(CaseError, match="damaged"):
        read_scan(path)


def by_nibabel(scan, path, draw):
    affine = np.diag([*scan.spacing, 1.0])
    affine[:3, 3] = scan.origin
    kind = draw(st.sampled_from([nibabel.Nifti1Image, nibabel.Nifti2Image]))
    values = scan.voxels.T.astype(draw(st.sampled_from(["i2", "i4", "f4", "f8"])))
    image = kind(values, np.diag([-1, -1, 1, 1]) @ affine)
    if draw(st.booleans()):
        image = nibabel.as_closest_canonical(image)
    image.to_filename(path := path.with_suffix(draw(st.sampled_from([".nii", ".nii.gz"]))))
    return path


def by_itk(scan, path, draw):
    suffix = draw(st.sampled_from([".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]))
    axes = draw(st.sampled_from(["LPS", "RAS", "ASL", "IPR"]))
    return scan.save(path.with_suffix(suffix), axes, draw(st.booleans()))


def by_pydicom(scan, path, draw):
    rescale = draw(st.sampled_from([(1, -1024), (0.5, -1000), (1, 0)]))
    syntax = draw(st.sampled_from([None, uid.RLELossless, uid.JPEGLSLossless]))
    series = slices(scan, rescale=lambda z: rescale)
    for one in series if syntax else ():
        one.compress(syntax)
    return save_dicom(series, path)


def by_highdicom(scan, path, draw):
    kind = draw(st.sampled_from(["BINARY", "FRACTIONAL", "LABELMAP"]))
    return saved(
        path.parent,
        segmentation(slices(scan.holding(scan.voxels.astype("i2"))), scan.voxels, ["nodule"], kind),
    )


def as_contours(scan, path, draw):
    return saved(path.parent, structure_set({"nodule": scan}))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(10, 13), st.integers(21, 26), st.integers(21, 26)),
    spacing=st.sampled_from([(1, 1, 1), (0.5, 0.5, 1), (0.75, 0.625, 2.5), (1, 1, 3)]),
    image_writer=st.sampled_from([by_nibabel, by_itk, by_pydicom]),
    mask_writer=st.sampled_from([by_nibabel, by_itk, by_highdicom, as_contours]),
    data=st.data(),
)
def test_every_writer_gives_the_same_features(
    tmp_path_factory, shape, spacing, image_writer, mask_writer, data
):
    folder = tmp_path_factory.mktemp("ct")
    image, mask = (replace(each, spacing=spacing) for each in nodule(shape=shape))
    options = {"filters": ["original", "square"]}
    clean = extract_features(image.save(folder / "a.nii"), mask.save(folder / "b.nii"), **options)
    written = (
        image_writer(image, folder / "c", data.draw),
        mask_writer(mask, folder / "d", data.draw),
    )
    assert extract_features(*written, **options) == clean
