"""A home on a real disk that is full: a small tmpfs in a mount namespace."""

import sys

import pytest

from tests.infra.homes import new_home
from tests.infra.team import HERE, IMPORT_PATH, program

MOUNT = 'mount -t tmpfs -o size=60m none "$0" && cp -a "$1" "$0/home" && shift && exec "$@"'
CODE = """
import contextlib, pytest
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.home import Home
from thyroflow.infra.services import running
from thyroflow.registry.ledger import Ledger

home = Home.open()
with running(home, (), print):
    Ledger(home)
home.use_reserve()
assert (home.path / "reserve").exists()
with contextlib.suppress(OSError), (home.path.parent / "scans").open("wb", 0) as file:
    while True:
        file.write(bytes(2**16))

with pytest.raises(ServiceError, match="disk is full"), running(home, (), print) as services:
    with services.mlflow() as client:
        client.create_run("0")

Home.open().use_reserve()
Ledger(home).register("study", home.path)
with running(home, {"prefect", "mlflow"}, print) as services, services.prefect():
    from prefect import flow
    with services.mlflow() as client:
        flow(lambda: client.create_run("0"), name="rollback")()
assert not (home.path / "reserve").exists()

(home.path.parent / "scans").unlink()
with running(home, (), print):
    assert (home.path / "reserve").exists()
"""


@pytest.mark.slow
def test_a_full_disk_is_called_that_and_the_reserve_has_room_for_a_decision(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    unshare = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", MOUNT, disk]
    variables = {"THYROFLOW_HOME": str(disk / "home"), "PYTHONPATH": IMPORT_PATH}
    HERE.must(
        *unshare, new_home(tmp_path / "home").path, sys.executable, "-Pc", CODE, env=variables
    )
