"""`export`, `import` and `recalibrate`."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from tests.flows.real import xi2022
from tests.flows.studies import checks, cli, clinical_study, patients, spoken
from tests.infra.homes import new_home
from thyroflow.flows import api

pytestmark = pytest.mark.usefixtures("home")


def unpacked(content):
    """Every byte of an archive and of those inside it. NumPy keeps text as UTF-32."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [(name, archive.read(name)) for name in archive.namelist()]
    inner = (unpacked(each) if name.endswith(".npz") else each for name, each in members)
    return (content + b"".join(inner)).replace(b"\0", b"")


@pytest.mark.slow
def test_an_export_names_nobody_and_works_without_its_cohort(tmp_path):
    cohort = patients(300, 0)
    marked = {name: "MARKED" + cohort[name] for name in ("case_id", "patient_id")}
    cohort = cohort.assign(**marked, surname="MARKED" + cohort.patient_id)
    files = clinical_study(tmp_path / "MARKED", cohort)
    files.edit("repeats = 3", 'repeats = 1\nlearner = "svm"')
    api.train(files.study)
    api.promote(files.study, override="MARKED")
    file, study = tmp_path / "model.thyroflow", tmp_path / "site/study.toml"
    assert "--with-training-rows" in cli("export", files.study, file, code=2)["error"]
    assert "left as it is" in cli("export", files.study, files.study, code=2)["error"]
    digest = cli("export", files.study, file, "--with-training-rows")["digest"]
    assert b"MARKED" not in unpacked(file.read_bytes()) and b"size_mm" in unpacked(
        file.read_bytes()
    )

    assert "not an export" in cli("import", files.study, file, code=2)["error"]
    imported = cli("import", file, study)
    assert (imported["digest"], imported["study"]) == (digest, f"{files.name}-2")
    assert cli("import", file, study)["already_here"]
    assert "validate" in cli("promote", study, "--override", "in a hurry", code=3)["refusal"]
    theirs = study.with_name("theirs.csv")
    patients(300, 1).to_csv(theirs, index=False)
    assert "another home" in api.validate(study, theirs).report.read_text()
    cli("promote", study)

    new = patients(20, 2)
    (study.parent / "inbox").mkdir()
    new.drop(columns="malignant").to_csv(study.parent / "inbox/new.csv", index=False)
    new[["case_id", "malignant"]].to_csv(tmp_path / "diagnoses.csv", index=False)
    study.write_text(study.read_text() + "[schedule]\nsettle_seconds = 0\n")
    assert cli("score", study)["scored"] > 15
    for name, *more in (
        ["explain", new.case_id[0]],
        ["outcomes", tmp_path / "diagnoses.csv"],
        ["check", theirs],
        ["status"],
        ["history"],
        ["retrain"],
        ["export", tmp_path / "onward.thyroflow", "--with-training-rows"],
    ):
        spoken(name, study, *more)
    assert (
        "already learnt"
        in cli("recalibrate", files.study, "--cases", files.folder / "cohort.csv", code=2)["error"]
    )


def thinned(table, rng, prevalence=0.18):
    benign = table[table.mal == 0]
    count = round(len(benign) * prevalence / (1 - prevalence))
    return pd.concat([benign, table[table.mal == 1].sample(count, random_state=rng)])


@pytest.mark.slow
def test_xi2022_moves_to_another_home_and_is_recalibrated_there(
    data, tmp_path, monkeypatch, record_property
):
    table, rng = pd.read_csv(data / "clinical-xi2022/thyroid_clean.csv"), np.random.default_rng(0)
    groups = np.split(rng.permutation(table.id.unique()), [220, 490])
    first, site, further = (table[table.id.isin(group)] for group in groups)
    site, further = thinned(site, rng), thinned(further, rng)
    files, _ = xi2022(tmp_path, data, more="[model]\nrepeats = 10\n[holdout]\nshare = 0")
    files.edit("table = .*", f"table = {json.dumps(str(files.save('first.csv', first)))}")
    assert api.train(files.study, promote=True).promoted
    expected = api.score(files.study, further).table
    api.export(files.study, tmp_path / "xi.thyroflow")

    other, study = new_home(tmp_path / "other-home").path, tmp_path / "other/study.toml"
    monkeypatch.setenv("THYROFLOW_HOME", str(other))
    cases = files.save("site.csv", site)
    with api.services(other):
        assert api.import_(tmp_path / "xi.thyroflow", study).study == files.name
        said = spoken("validate", study, "--cases", cases, code=3)
        assert "fail         calibration" in said and "Next: thyroflow recalibrate" in said
        cli("promote", study, code=3)
        cli("promote", study, "--override", "to compare its risks")
        assert api.score(study, further).table.risk.equals(expected.risk)

        result = cli("recalibrate", study, "--cases", cases, "--promote")
        assert result["promoted"] and checks(result)["calibration"] == "pass"
        assert len(api.predictions(study).table) == len(site)
        later = api.validate(study, further)
        compared = api.compare(study, 1, 2)
    before, after = compared.first.observed_expected, compared.second.observed_expected
    record_property("measured", (said, result, later, before, after))
    assert later.verdict == "pass" and before.value < 0.6 and 0.8 < after.value < 1.25
