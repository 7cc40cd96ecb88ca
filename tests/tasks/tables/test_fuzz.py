import subprocess
import sys

import pytest


@pytest.mark.long
@pytest.mark.parametrize("kind", ["text", "workbook", "parquet", "study"])
def test_ten_minutes_of_spoilt_files_give_results_or_messages(tmp_path, request, kind):
    command = [sys.executable, "-m", "tests.tasks.tables.fuzz", kind, "600", tmp_path]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout}{done.stderr}\nThe inputs are in {tmp_path}."
