"""Staged copies, and what is read from headers and pixels."""

from copy import deepcopy
from datetime import date

import numpy as np
import pytest
from pydicom import uid

from tests.pacs.examinations import NAME, Visit
from tests.tasks.images import ct_files
from thyroflow.tasks.dicom.callipers import find_callipers
from thyroflow.tasks.dicom.copies import copy_of
from thyroflow.tasks.dicom.examination import KEYWORDS, Examination, Item, LeftOut
from thyroflow.tasks.dicom.screening import screen
from thyroflow.tasks.dicom.selection import demographics, is_phase
from thyroflow.tasks.images.dicom_values import read_header, text
from thyroflow.tasks.images.masks import read_mask
from thyroflow.tasks.images.scans import read_scan as read_volume
from thyroflow.tasks.images.ultrasound_files import read_scan
from thyroflow.tasks.synthetic import ultrasound


def copied(path, folder):
    folder.mkdir(exist_ok=True)
    (folder / path.name).write_bytes(copy_of(read_header(path), path))
    return folder / path.name


def test_a_copy_has_the_same_bytes_in_any_lossless_syntax_and_no_name(tmp_path):
    picture, copies = Visit().measured(), set()
    for syntax in (
        uid.ExplicitVRLittleEndian,
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        uid.JPEG2000Lossless,
    ):
        own = deepcopy(picture)
        if syntax.is_compressed:
            own.compress(syntax, generate_instance_uid=False)
        own.file_meta.TransferSyntaxUID = syntax
        own.save_as(tmp_path / "picture", enforce_file_format=True)
        copies.add(copied(tmp_path / "picture", tmp_path / "copy").read_bytes())
    (copy,) = copies
    assert not any(
        each.encode() in copy for each in (NAME, picture.PatientID, picture.AccessionNumber)
    )


def test_public_files_read_from_their_copies_as_they_do_themselves(data, tmp_path):
    files = list((data / "ultrasound-dicom").glob("*.dcm"))
    assert len(files) == 5
    for path in files:
        last = int(read_header(path).get("NumberOfFrames", 1))
        own, copy = read_scan(path, last), read_scan(copied(path, tmp_path), last)
        assert np.array_equal(own.pixels, copy.pixels)
        assert (own.regions, own.aspect, own.pixel_mm) == (copy.regions, copy.aspect, copy.pixel_mm)
    folder = data / "ct-dicom-seg"
    for path in (folder / "ct-3slice").iterdir():
        copied(path, tmp_path / "ct")
    own, copy = read_volume(folder / "ct-3slice"), read_volume(tmp_path / "ct")
    assert np.array_equal(own.voxels(), copy.voxels(), equal_nan=True)
    drawn, mask = (
        read_mask(folder / "liver_seg.nrrd", own),
        read_mask(copied(folder / "liver.dcm", tmp_path), copy),
    )
    assert drawn.box == mask.box
    assert np.array_equal(drawn.inside, mask.inside)


@pytest.mark.parametrize("modality", ["US", "RTSTRUCT"])
def test_a_file_that_is_cut_short_or_another_patients_is_not_copied(tmp_path, modality):
    visit, path, kept = Visit(), tmp_path / "file", {}
    made = (
        visit.measured()
        if modality == "US"
        else visit.stamp(ct_files.structure_set({"nodule": ct_files.nodule()[1]}))
    )
    made.save_as(path, enforce_file_format=True)
    item = Item(made.SOPInstanceUID, made.SeriesInstanceUID, modality)
    own = Examination.of({each: text(made, each) for each in KEYWORDS})
    other = Examination(own.study_uid, "other", "", None, None, "")
    assert screen(other, item, [path], kept.__setitem__).left_out is LeftOut.OTHER_PATIENT
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) * 2 // 3])
    assert screen(own, item, [path], kept.__setitem__).left_out is LeftOut.UNREADABLE
    assert kept == {}
    path.write_bytes(whole)
    assert screen(own, item, [path], kept.__setitem__).left_out is None


def test_callipers_are_found_where_they_were_drawn_and_nowhere_else():
    rng = np.random.default_rng(0)
    for malignant in [True, False] * 5:
        scan = ultrasound.render(ultrasound.random_phantom(rng, malignant), 0.16)
        plain, marked = (
            np.dstack([each] * 3) for each in (scan.grey, ultrasound.with_callipers(scan))
        )
        assert find_callipers(plain) == []
        found, (rows, columns) = np.array(find_callipers(marked)), np.nonzero(scan.nodule)
        assert len(found) == 4
        assert [*found.min(axis=0), *found.max(axis=0)] == pytest.approx(
            [columns.min(), rows.min(), columns.max(), rows.max()], abs=1
        )


@pytest.mark.parametrize(
    ("day", "born", "stated", "age"),
    [
        ("20240614", "19700615", "", 53),
        ("20240615", "19700615", "099Y", 54),
        ("2024.06.15", "", "054Y", 54),
        ("20240615", "", "030M", 2),
        ("20240615", "19000101", "", None),
        ("20240615", "20240615", "000Y", None),
    ],
)
def test_the_age_is_that_on_the_day_of_the_examination(day, born, stated, age):
    header = dict(zip(KEYWORDS, ("1.2.3", "p", "", day, born, stated, "O"), strict=True))
    assert (Examination.of(header).age, Examination.of(header).sex) == (age, "")


@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        (("F", "M"), {"Sex": "M"}),
        (("Female", "male"), {"Sex": "male"}),
        (("H", "M"), {}),
        (None, {}),
    ],
)
def test_the_sex_is_given_only_in_labels_that_are_beyond_doubt(labels, cells):
    man = Examination("1.2.3", "p", "", date(2024, 1, 1), None, "M")
    assert demographics(man, ["age", "Sex"], {"Sex": labels}) == cells


def test_a_phase_is_a_word_of_its_series_description_or_fits_its_patterns():
    series = Item("1.2.3", "1.2.3", "CT", description="Neck, UNENHANCED 1.0")
    assert [is_phase(series, phase, {}) for phase in ("unenhanced", "enhanced")] == [True, False]
    assert is_phase(series, "native", {"native": ["*pre*", "neck*unenh*"]})
