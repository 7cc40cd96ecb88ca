"""The package as users get it: built from the checkout and installed somewhere else."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.flows.studies import read
from thyroflow.tasks.methods import NAMES

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel built from the last commit, which borrows the dependencies of the tests."""
    folder = tmp_path_factory.mktemp("installed")
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, f"git+file://{ROOT}")
    venv.create(folder / "venv", symlinks=True)
    run(*pip, "--python", folder / "venv/bin/python", "install", "--no-deps", *folder.glob("*.whl"))
    (site,) = folder.glob("venv/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = run(folder / "venv/bin/python", "-Pc", "import thyroflow.flows as f; print(f.__file__)")
    assert where.stdout.startswith(str(site))
    return folder / "venv/bin/thyroflow"


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(n, marks=pytest.mark.slow if n == "clinical" else pytest.mark.long)
        for n in NAMES
    ],
)
def test_the_demo_runs_and_keeps_to_its_own_folder(installed, tmp_path, method):
    user = tmp_path / "user"
    user.mkdir()
    variables = {
        "HOME": str(user),
        "PATH": "/usr/bin:/bin",
        "THYROFLOW_MLFLOW_URL": "not for the demo",
    }
    done = run(installed, "demo", "--method", method, "--json", cwd=tmp_path, env=variables)
    result = json.loads(done.stdout)
    assert result["trained"]["promoted"]
    assert "synthetic" in Path(result["trained"]["report"]).read_text()
    assert "scored" in set(read(result["scores"]["out"]).status)
    assert len(done.stderr.splitlines()) == 3
    assert {path.name for path in user.iterdir()} <= {".cache", ".config"}
    assert not (user / ".config/mlflow").exists()
