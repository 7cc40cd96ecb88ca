"""Cases whose files are in S3. Only the archive class is simulated, by S3's own error."""

import time
import uuid
from pathlib import Path

import numpy as np
import pytest
import SimpleITK
import tifffile
from botocore.exceptions import ClientError

from tests.infra import team
from tests.tasks.slides import writers
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.infra import storage
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.home import Home
from thyroflow.infra.storage import mirror, s3
from thyroflow.registry.files import fetch_files
from thyroflow.registry.stand_ins import stand_in
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.cytology.extractor import Cytomorphometry
from thyroflow.tasks.images.scans import companions
from thyroflow.tasks.synthetic.cells import Smear, sheet

pytestmark = pytest.mark.slow
UM = 0.25
PIXELS = Smear(160, 128, sheet(np.random.default_rng(0), (60, 64), 25)).draw(UM)
NOISE = np.random.default_rng(0).integers(0, 256, (1024, 1024, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    with team.s3(tmp_path_factory.mktemp("s3")) as variables:
        yield variables


class Bucket:
    def __init__(self, folder):
        self.folder, self.home = folder / "files", Home.open(folder / "home")
        self.folder.mkdir()
        self.prefix = f"s3://{team.BUCKET}/{uuid.uuid4().hex}"
        self.downloaded, self.refusals = 0, {}
        events = s3._client().meta.events
        events.register("provide-client-params.s3.GetObject", self._refuse)
        events.register("after-call.s3.GetObject", self._count)

    def _refuse(self, params, **_):
        if code := self.refusals.get(f"s3://{params['Bucket']}/{params['Key']}"):
            raise ClientError({"Error": {"Code": code}}, "GetObject")

    def _count(self, parsed, **_):
        self.downloaded += parsed.get("ContentLength", 0)

    def address(self, path):
        return f"{self.prefix}/{path.relative_to(self.folder)}"

    def upload(self):
        for path in filter(Path.is_file, self.folder.rglob("*")):
            s3.put(self.address(path), path.read_bytes())

    def identify(self, *locations):
        cases = [Case("1", "1", "", {}, {}, {"image": str(each)}, {}, {}) for each in locations]
        return Extraction(Cytomorphometry(), Workers(self.home, None)).identify(cases)


@pytest.fixture
def bucket(aws, monkeypatch, tmp_path):
    for name, value in {**aws, "THYROFLOW_HOME": str(tmp_path / "home")}.items():
        monkeypatch.setenv(name, value)
    s3._client.cache_clear()
    yield Bucket(tmp_path)
    s3._client.cache_clear()


def test_slides_of_several_files_measure_as_on_a_disk(bucket):
    coarse = writers.dicom(bucket.folder, [PIXELS], UM)
    writers.dicom(bucket.folder, [NOISE], UM)
    mrxs = writers.mrxs(bucket.folder / "a.mrxs", PIXELS, UM)
    bucket.upload()
    for path in (coarse, mrxs):
        here, there = bucket.identify(path, bucket.address(path))
        assert len(there.located.locations["image"]) == 2
        assert here.cache_key == there.cache_key
        expected, found = (Cytomorphometry().extract(fetch_files(c.located)) for c in (here, there))
        assert found.values["n_nuclei"] == 25
        assert found.values == pytest.approx(expected.values, nan_ok=True)


def test_a_command_keeps_no_image_and_reads_each_once(bucket):
    slide = writers.dicom(bucket.folder, [NOISE], UM)
    bucket.upload()
    size = sum(path.stat().st_size for path in bucket.folder.iterdir())
    (case,) = bucket.identify(bucket.address(slide))
    assert size < bucket.downloaded <= size + 2 * 2**16 < 1.5 * size
    assert not mirror.local_path(bucket.address(slide)).exists()
    bucket.downloaded = 0
    assert bucket.identify(bucket.address(slide))[0].digests == case.digests
    assert bucket.downloaded == 0


def test_headers_are_found_wherever_they_lie(bucket):
    SimpleITK.WriteImage(SimpleITK.Image(4, 4, 4, SimpleITK.sitkInt16), bucket.folder / "a.mhd")
    tifffile.imwrite(ome := bucket.folder / "a.ome.tif", NOISE)
    bucket.upload()
    with stand_in(s3.head(f"{bucket.prefix}/a.mhd")) as header:
        assert [path.name for path in companions(header)] == ["a.raw"]
    with stand_in(s3.head(bucket.address(ome))) as header:
        assert tifffile.tiffcomment(header) == tifffile.tiffcomment(ome)
    assert bucket.downloaded < ome.stat().st_size / 10


def test_an_archived_object_rejects_its_case_alone(bucket):
    for name in "abc":
        (bucket.folder / name).mkdir()
    slides = [writers.dicom(bucket.folder / name, [PIXELS], UM) for name in "abc"]
    bucket.upload()
    addresses = [bucket.address(slide) for slide in slides]
    finest = addresses[1].replace("-4.dcm", "-1.dcm")
    bucket.refusals = {finest: "SlowDown"}
    with pytest.raises(ServiceError, match="SlowDown"):
        bucket.identify(addresses[1])
    bucket.refusals = dict.fromkeys([addresses[0], finest], "InvalidObjectState")
    cases = bucket.identify(*addresses)
    assert [case.problem and case.problem_code for case in cases] == [ReasonCode.ARCHIVED] * 2 + [
        None
    ]
    assert finest in cases[1].problem
    bucket.refusals = {}
    assert [len(case.located.stamps) for case in bucket.identify(*addresses)] == [2, 2, 2]


def test_the_mirror_keeps_to_its_size_and_spares_what_is_in_use(bucket, monkeypatch):
    monkeypatch.setenv("THYROFLOW_MIRROR_SIZE", "3.5 MB")
    monkeypatch.setattr(mirror, "_OPENING_SECONDS", 0)
    monkeypatch.setattr(mirror, "_room", 0)
    addresses = [f"{bucket.prefix}/{name}" for name in ("slide/level", "b", "c", "d", "e")]
    mirror.hold([f"{bucket.prefix}/slide"])
    for address in addresses:
        s3.put(address, bytes(10**6))
        storage.fetch(address)
        time.sleep(0.02)
    kept = [address for address in addresses if mirror.local_path(address).exists()]
    assert kept == [addresses[0], *addresses[3:]]
