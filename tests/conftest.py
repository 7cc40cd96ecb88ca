import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# As the command does. The tests import far more than any command.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared/data is absent")
    return DATA


@pytest.fixture
def record_property(record_property):
    """As text: a parallel run dies on a value that it cannot send between its processes."""
    return lambda name, value: record_property(name, str(value))
