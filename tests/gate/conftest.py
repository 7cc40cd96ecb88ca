import pytest

from tests.flows.studies import clinical_study
from tests.gate.serverless import serverless
from thyroflow.flows import api


@pytest.fixture(scope="module", autouse=True)
def reports(tmp_path_factory):
    with serverless(tmp_path_factory.mktemp("gate") / "home") as written:
        yield written


@pytest.fixture
def files(tmp_path):
    """A clinical study whose version 1 is the champion."""
    files = clinical_study(tmp_path)
    assert api.train(files.study, promote=True).promoted
    return files
