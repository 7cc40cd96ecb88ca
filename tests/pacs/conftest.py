import itertools

import pytest

from tests.pacs import examinations
from tests.pacs.orthanc import PROTOCOLS, Orthanc
from tests.pacs.sites import Site, train, without_servers


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    return tmp_path_factory.mktemp("trained")


@pytest.fixture(autouse=True)
def _same_visits_in_any_order(monkeypatch):
    monkeypatch.setattr(examinations, "_numbers", itertools.count(1))


@pytest.fixture
def us(trained, tmp_path):
    site = Site.copied(train(trained, "us"), tmp_path)
    with without_servers(site.home):
        yield site


@pytest.fixture
def ct(trained, tmp_path):
    site = Site.copied(train(trained, "ct"), tmp_path)
    with without_servers(site.home):
        yield site


@pytest.fixture
def pacs(tmp_path):
    with Orthanc(tmp_path / "orthanc") as started:
        yield started


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param
