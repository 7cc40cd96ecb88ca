import pytest

from tests.console.served import served_studies


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """One real `serve` for all of the console's tests."""
    with served_studies(tmp_path_factory.mktemp("console")) as running:
        yield running
