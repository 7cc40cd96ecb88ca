import pytest

from tests.flows.studies import clinical_study, serving
from tests.infra.homes import new_home
from thyroflow.flows import api


@pytest.fixture(scope="session")
def served_home(tmp_path_factory):
    """One real `serve`, whose services the commands of all tests use."""
    folder = tmp_path_factory.mktemp("served")
    home = new_home(folder / "home")
    with serving(home.path, clinical_study(folder / "idle").study):
        yield home


@pytest.fixture
def home(served_home, monkeypatch):
    monkeypatch.setenv("THYROFLOW_HOME", str(served_home.path))
    return served_home


@pytest.fixture
def champion(home, tmp_path):
    """A clinical study whose version 1 is the champion."""
    files = clinical_study(tmp_path)
    assert api.train(files.study, promote=True).promoted
    return files
