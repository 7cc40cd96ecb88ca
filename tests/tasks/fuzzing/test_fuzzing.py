"""No spoilt file crashes or hangs a parser of ours, or makes it ask for gigabytes."""

import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from tests.tasks.fuzzing.harness import fuzz, sound_files
from tests.tasks.fuzzing.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_a_few_spoilt_files(tmp_path, target):
    outcomes = fuzz(sound_files(target, tmp_path), tmp_path, Random(0), lambda count: count < 150)
    assert outcomes.keys() == {"read", "rejected"}


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_ten_minutes_under_a_cap_on_memory(tmp_path, target):
    command = [sys.executable, "-m", "tests.tasks.fuzzing.harness", target, "600", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[3], check=True, timeout=900)
