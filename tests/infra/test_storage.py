import hashlib
import os
import pickle
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from tests.infra import team
from tests.infra.processes import free_ports
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.storage import Store, atomic_write, digest, fetch, readable, s3, stat


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    with team.s3(tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture
def use_s3(aws, monkeypatch, tmp_path):
    def use(**changes):
        for name, value in {**aws, "THYROFLOW_HOME": str(tmp_path / "home"), **changes}.items():
            monkeypatch.setenv(name, value)
        s3._client.cache_clear()
        return f"s3://{team.BUCKET}/{uuid.uuid4().hex}"

    yield use
    s3._client.cache_clear()


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def store(request, tmp_path):
    return Store(
        tmp_path / "store" if request.param == "folder" else request.getfixturevalue("use_s3")()
    )


def test_a_store_keeps_lists_and_deletes(store):
    assert store.read("a/1") is None
    assert store.keys() == []
    for key in ("a/1", "a/2/x", "ab", "b"):
        store.write(key, key.encode())
    store = pickle.loads(pickle.dumps(store))
    assert store.read("a/1") == store.local("a/1").read_bytes() == b"a/1"
    assert [(entry.key, entry.size) for entry in store.keys("a/")] == [("a/1", 3), ("a/2/x", 5)]
    assert [entry.key for entry in store.keys("a")] == ["a/1", "a/2/x", "ab"]
    assert store.keys()[0].mtime == pytest.approx(time.time(), abs=60)
    store.delete(["a/1", "ab", "never"])
    assert [entry.key for entry in store.keys()] == ["a/2/x", "b"]  # noqa: SIM118
    with pytest.raises(FileNotFoundError):
        store.local("a/1")


def test_a_rewrite_of_the_same_size_is_noticed_at_once(store):
    store.write("scan.nii", b"one")
    location = store.address("scan.nii")
    before = stat(location)
    assert before == stat(location)
    assert digest(location) == hashlib.sha256(b"one").hexdigest()
    time.sleep(0.02)
    store.write("scan.nii", b"two")
    assert stat(location) != before
    assert fetch(location).read_bytes() == b"two"


def test_a_folder_goes_by_its_content(store):
    for folder in ("one", "two"):
        store.write(f"{folder}/1.dcm", b"first")
        store.write(f"{folder}/deep/2.dcm", b"second")
    one, two = store.address("one"), store.address("two")
    before = stat(two)
    for stray in (".DS_Store", "deep/Thumbs.db", "._1.dcm"):
        store.write(f"two/{stray}", b"stray")
    assert digest(one) == digest(two)
    assert stat(two) == before
    assert before.size == 11
    store.delete(["two/deep/2.dcm"])
    assert digest(one) != digest(two)
    assert stat(two) != before
    assert not (fetch(two) / "deep/2.dcm").exists()


def test_sidecar_files_land_side_by_side(store):
    store.write("p 1/scan.mhd", b"header")
    store.write("p 1/scan.raw", b"voxels")
    header, voxels = (fetch(store.address(f"p 1/scan.{end}")) for end in ("mhd", "raw"))
    assert header.with_suffix(".raw") == voxels
    assert voxels.read_bytes() == b"voxels"


def test_what_is_absent_has_no_stamp(store):
    store.write("scan.nii.gz", b"x")
    for key in ("scan.nii", "scan.nii.gz/inside"):
        assert stat(store.address(key)) is None
        assert not readable(store.address(key))
        assert not fetch(store.address(key)).exists()


def test_a_copy_that_keeps_its_date_is_new_and_a_future_date_is_not(tmp_path):
    for date in (0, time.time() + 10**6):
        (tmp_path / "scan").write_text("x")
        os.utime(tmp_path / "scan", (date, date))
        assert stat(tmp_path).changed == pytest.approx(time.time(), abs=60)


def test_link_loops_and_pipes_do_not_hang(tmp_path):
    (tmp_path / "scan").write_text("x")
    before = digest(tmp_path)
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert digest(tmp_path) == before
    with pytest.raises(OSError, match="ordinary file"):
        digest(tmp_path / "pipe")


def test_a_killed_write_leaves_the_old_file_and_is_swept(tmp_path):
    file = tmp_path / "scores.csv"
    file.write_text("old")
    code = f"""
import os, pathlib
from thyroflow.infra.storage import atomic_write
with atomic_write(pathlib.Path({str(file)!r})) as draft:
    draft.write_text("ha")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    assert [path.read_text() for path in tmp_path.glob("*.csv")] == ["old"]
    with atomic_write(file) as draft, atomic_write(tmp_path / "other.csv") as other:
        draft.write_text("new")
        other.write_text("new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new", "new"]


def test_a_file_can_be_written_for_its_owner_alone(tmp_path):
    (tmp_path / "scores.csv").touch(0o644)
    with atomic_write(tmp_path / "scores.csv", mode=0o600) as draft:
        draft.write_text("new")
    assert (tmp_path / "scores.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_a_service_error(tmp_path):
    with pytest.raises(ServiceError, match="disk is full"), atomic_write(tmp_path / "a"):
        Path("/dev/full").write_text("x")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_s3_that_is_down_or_refuses_is_never_a_missing_file(use_s3):
    for changes, message in [
        ({"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_ports(1)[0]}"}, "cannot be reached"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "refused"),
    ]:
        with pytest.raises(ServiceError, match=message) as fault:
            stat(f"{use_s3(**changes)}/MRN4471.nii")
        assert "MRN" not in str(fault.value)


@pytest.mark.slow
def test_a_mistyped_bucket_is_a_missing_file_but_a_broken_cache(use_s3):
    use_s3()
    assert stat("s3://no-such-bucket/scan.nii") is None
    assert stat("s3://not a bucket/scan.nii") is None
    with pytest.raises(ServiceError, match="no such bucket"):
        Store("s3://no-such-bucket/cache").read("key")
