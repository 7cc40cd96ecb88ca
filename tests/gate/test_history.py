"""A night costs what is new in the inbox, and still misses no change."""

import os
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.flows.studies import Files, new_cases, patients
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps import monitoring
from thyroflow.flows.steps.intake import inbox, plan
from thyroflow.infra import storage
from thyroflow.registry.inbox_rows import InboxRowRecord, RowSet, known_tables
from thyroflow.tasks.synthetic import ultrasound


def calls(monkeypatch, module, name, position=0):
    """A list that gains an argument of each call."""
    seen, real = [], getattr(module, name)

    def noting(*arguments, **options):
        seen.append(arguments[position])
        return real(*arguments, **options)

    monkeypatch.setattr(module, name, noting)
    return seen


def export(files, name, table):
    time.sleep(0.01)  # Files' times are coarser than the clock.
    return files.save(f"inbox/{name}.csv", table)


def night(files):
    return list(api.score_inbox(files.study).table.case_id)


@given(
    st.dictionaries(st.integers(1, 40) | st.integers(1, 2**31), st.sampled_from([0, 1.7e9 + 0.1]))
)
def test_a_set_of_rows_is_kept_exactly(saved):
    assert RowSet.of(saved).saved() == saved
    assert RowSet.of(saved).first == min(saved, default=0)


def test_whole_exports_add_only_their_new_rows(files, monkeypatch):
    cases = new_cases(60, 1).astype({"age": object})
    cases.loc[0, "age"], cases.loc[1, "size_mm"] = "unknown", 900
    looked_up = calls(monkeypatch, plan, "score_histories", 1)
    for day, end in enumerate((40, 50, 60)):
        looked_up.clear()
        export(files, day, cases.head(end)[::-1].assign(exported=f"day {day}"))
        new = set(cases.case_id[end - 10 if day else 0 : end])
        assert set(night(files)) == set().union(*looked_up) == new
    with StudyContext.open(files.study).read() as tx:
        assert len(tx.rows(InboxRowRecord)) == 60
        assert max(len(table.rows.packed) for table in known_tables(tx).values()) < 50

    # A correction that a later export takes back on the same night, and then on another.
    corrected = cases.assign(size_mm=cases.size_mm + (cases.index == 5))
    export(files, 3, corrected)
    export(files, 4, cases)
    night(files)
    export(files, 5, corrected)
    assert night(files) == [cases.case_id[5]]
    export(files, 5, cases)
    assert night(files) == [cases.case_id[5]]
    risks = list(files.outbox().query("case_id == @cases.case_id[5]").risk)
    assert risks[0] == risks[-3] == risks[-1] != risks[-2]


def test_a_new_champion_reads_only_the_tables_with_work_for_it(files, monkeypatch):
    cases = new_cases(9, 1)
    cases.loc[0, "size_mm"] = 900
    for day, rows in enumerate((cases[:3], cases[:6], cases[6:])):
        export(files, day, rows)
    night(files)
    read = calls(monkeypatch, inbox, "read_cases")
    files.save("cohort.csv", patients(400, 7))
    api.train(files.study)
    api.promote(files.study, override="a test")
    night(files)
    assert night(files) == []
    assert [table.name for table in read] == ["1.csv"]

    export(files, 3, later := new_cases(2, 2))
    night(files)
    read.clear()
    api.rollback(files.study, "a test")
    assert set(night(files)) - {cases.case_id[0]} == set(later.case_id)
    assert [table.name for table in read] == ["1.csv", "3.csv"]


def test_live_performance_is_worked_out_only_when_it_may_have_changed(files, monkeypatch):
    cases = patients(200, 1)
    export(files, 0, cases)
    night(files)
    api.outcomes(files.study, cases.assign(malignant=1 - cases.malignant))
    worked_out = calls(monkeypatch, monitoring, "diagnosed_by_version")
    export(files, 1, new_cases(2, 2))
    assert "performance" in {alert.kind for alert in api.score_inbox(files.study).alerts}
    assert worked_out == []

    # Inputs that agree with the outcomes, as after a correction.
    export(files, 0, cases.assign(tirads=np.where(cases.malignant, 2, 5)))
    assert "performance" not in {alert.kind for alert in api.score_inbox(files.study).alerts}


@pytest.fixture
def pictures(tmp_path):
    files = Files.new(tmp_path)
    files.save("cohort.csv", ultrasound.generate(tmp_path, 50, 0))
    files.write('outcome = "malignant"\ncovariates = ["age"]', method="ultrasound-radiomics")
    api.train(files.study)
    api.promote(files.study, override="a test")
    return files


def test_only_new_images_are_digested_and_a_replaced_one_is_noticed(pictures, monkeypatch):
    files, folder = pictures, pictures.folder / "inbox"
    cases = ultrasound.generate(folder, 4, 1).drop(columns=["thyroid_mask", "muscle_mask"])
    digested, read = calls(monkeypatch, storage, "digest"), calls(monkeypatch, inbox, "read_cases")
    old = export(files, 0, cases.head(3))
    night(files)
    digested.clear()
    cases.loc[0, "age"] += 20
    export(files, 1, cases)
    assert night(files) == [cases.case_id[0], cases.case_id[3]]
    assert sorted(digested) == [str(folder / cases.image[row]) for row in (0, 3)]

    for shade in (0, 255):
        # In place, with the size and the date that it had.
        image = folder / cases.image[0]
        before, pixels = image.stat(), np.array(Image.open(image))
        pixels[0, 0] = shade ^ 1
        Image.fromarray(pixels).save(image, compress_level=0)
        os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
        read.clear()
        assert night(files) == [cases.case_id[0]]
        assert [table.name for table in read] == ["1.csv"]
    assert image.stat().st_size == before.st_size

    # The old export has the old age, and has not seen the new image.
    old.touch()
    assert night(files) == []
    (folder / cases.image[1]).rename(folder / "away")
    assert night(files) == []
    (folder / "away").rename(folder / cases.image[1])
    assert night(files) == []
    read.clear()
    assert (night(files), read) == ([], [])
