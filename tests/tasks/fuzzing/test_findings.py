"""What long fuzzing has found, on files made for the purpose."""

import struct

import imagecodecs
import numpy as np
import pytest
import tifffile

from tests.tasks.images.ct_files import nodule
from thyroflow.tasks.core.errors import CaseError, InputError
from thyroflow.tasks.images.decoding import decoding
from thyroflow.tasks.images.scans import read_scan
from thyroflow.tasks.slides.formats import open_pyramid
from thyroflow.tasks.study.cohort import read_cohort
from thyroflow.tasks.study.file import load_study


@pytest.mark.parametrize("pages", [3, 120])
def test_tiff_pages_that_lead_back_to_the_first(tmp_path, pages):
    path = tmp_path / "loop.tif"
    with tifffile.TiffWriter(path) as writer:
        for _ in range(pages):
            writer.write(np.zeros((8, 8), np.uint8), metadata=None)
    with tifffile.TiffFile(path) as tiff:
        first, end = tiff.pages.first.offset, tiff.pages.next_page_offset
    with path.open("r+b") as file:
        file.seek(end)
        file.write(struct.pack("<I", first))
    with pytest.raises(CaseError, match="damaged"):
        open_pyramid(path)


def test_a_builtin_error_from_a_compiled_decoder_is_the_files():
    stream = bytearray(imagecodecs.jpeg2k_encode(np.zeros((8, 8, 3), np.uint8), codecformat="j2k"))
    stream[45] = 15  # The second component now has 16 bits, and the others 8.
    with pytest.raises(CaseError, match="cannot be read"), decoding("cannot be read."):
        imagecodecs.jpeg2k_decode(stream)


@pytest.mark.parametrize("size", [b"1e30", b"99999999999999"])
def test_a_metaimage_that_overstates_its_size(tmp_path, size):
    path = nodule()[0].save(tmp_path / "a.mha", compress=True)
    before, _, rest = path.read_bytes().partition(b"CompressedDataSize = ")
    path.write_bytes(before + b"CompressedDataSize = " + size + rest[rest.index(b"\n") :])
    with pytest.raises(CaseError, match="damaged"):
        read_scan(path)


def test_strata_of_a_logarithm_need_cuts(tmp_path):
    rows = [f"{n},{n % 2},{1 + n / 7}" for n in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["patient_id,malignant,tsh", *rows]))
    (study := tmp_path / "study.toml").write_text(
        'name = "s"\nmethod = "clinical"\n[cohort]\ntable = "t.csv"\noutcome = "malignant"\n'
        'covariates = ["tsh"]\nlog = "tsh"\nstrata = "log(tsh)"\n'
    )
    with pytest.raises(InputError, match="Give it cuts"):
        read_cohort(load_study(study))
