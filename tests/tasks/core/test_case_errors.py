"""Whose fault an error is: the file's, the machine's or ours."""

import errno
import io
import pickle

import pytest
from PIL import Image

from thyroflow.tasks.core.case_errors import Fault, case_errors
from thyroflow.tasks.core.errors import CaseError, ReasonCode
from thyroflow.tasks.images.decoding import decoding


def test_a_librarys_error_is_the_files_and_ours_is_a_fault():
    with pytest.raises(CaseError, match=r"^a\.png is damaged$"), case_errors():  # noqa: SIM117
        with decoding("is damaged", "a.png"):
            Image.open(io.BytesIO(b"\x89PNG"))
    patient = "Jane Roe"
    with pytest.raises(Fault) as caught, case_errors(), decoding("is damaged", "a.png"):
        int(patient)
    fault = pickle.loads(pickle.dumps(caught.value))
    assert fault.trace.endswith("ValueError")
    assert "int(patient)" in fault.trace
    assert "Roe" not in f"{fault} {fault.trace} {fault!r}"


def test_the_machines_errors_are_not_the_cases():
    with pytest.raises(OSError, match="disk"), case_errors(), decoding("is damaged"):
        raise OSError(errno.EIO, "disk")
    with pytest.raises(CaseError) as caught, case_errors(), decoding("is damaged"):
        raise MemoryError
    assert caught.value.code is ReasonCode.WORKER_FAILURE
    with pytest.raises(CaseError, match=r"a\.png is locked"), decoding("is damaged", "a.png"):
        raise PermissionError(errno.EACCES, "denied")
