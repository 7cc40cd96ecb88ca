"""Kernels compile once per installation. Each test runs a copy of the compiler on one kernel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from thyroflow.tasks.radiomics import kernels

pytestmark = pytest.mark.slow

KERNEL = """
from callee import twice
from compiling import kernel

@kernel("i8(i8)")
def answer(number):
    return twice(number)

print(answer(21), "loaded" if answer.stats.cache_hits else "compiled")
"""
CALLEE = """
from compiling import inner

@inner
def twice(number):
    return 2 * number
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "package"
    folder.mkdir()
    shutil.copy(Path(kernels.__file__).with_name("compiling.py"), folder)
    (folder / "answer.py").write_text(KERNEL)
    (folder / "callee.py").write_text(CALLEE)
    return folder


def workers(package, count=1):
    environment = os.environ | {
        "XDG_CACHE_HOME": str(package.parent / "cache"),
        "NUMBA_CACHE_DIR": "",
    }
    command = [sys.executable, "-B", package / "answer.py"]
    started = [
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        for _ in range(count)
    ]
    return sorted(worker.communicate()[0].strip() for worker in started)


def test_one_of_several_workers_compiles_until_any_source_changes(package):
    assert workers(package, 3) == ["42 compiled", "42 loaded", "42 loaded"]
    (package / "callee.py").write_text(CALLEE.replace("2 *", "3 *"))
    assert workers(package) == ["63 compiled"]


def test_a_package_that_cannot_be_written_to_uses_the_users_cache(package):
    # A file in the folder's place stops root as well.
    (package / "__pycache__").touch()
    assert workers(package) + workers(package) == ["42 compiled", "42 loaded"]


def test_with_nowhere_to_write_kernels_still_run(package):
    (package / "__pycache__").touch()
    (package.parent / "cache").touch()
    assert workers(package) == ["42 compiled"]
