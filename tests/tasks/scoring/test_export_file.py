"""An export gives the same risks, names nobody, and is refused once anyone has touched it."""

import hashlib
import io
import json
import pickle
import zipfile

import numpy as np
import pytest

from tests.flows.studies import clinical_study, patients
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.scoring.export_file import Label, read_export, write_export
from thyroflow.tasks.scoring.fitting import fit_scorer
from thyroflow.tasks.study.cohort import read_cohort
from thyroflow.tasks.study.file import load_study

LABEL = Label(study="s", version=1, learner="logistic", training_cases=9, settings={})
ESTIMATOR = "scorer/model/estimator.npz"


def trained(folder, learner):
    files = clinical_study(folder, patients(120, 0))
    files.edit("repeats = 3", f'repeats = 1\nfolds = 2\nlearner = "{learner}"')
    study = load_study(files.study)
    cohort = read_cohort(study)
    cases = [case for case in cohort.cases if not case.problem]
    given = study, study.extractor, cohort.schema, cases, range(len(cases)), 0, SerialExecutor()
    return fit_scorer(*given).scorer, cases


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    scorer, cases = trained(folder, "xgboost")
    write_export(folder / "model.thyroflow", LABEL, scorer, with_rows=False)
    return folder / "model.thyroflow", scorer, cases


def test_the_same_version_gives_the_same_bytes_and_the_same_rows(honest, tmp_path):
    file, scorer, cases = honest
    found = read_export(file)
    assert found.scorer.score(cases).scores == scorer.score(cases).scores
    assert write_export(tmp_path / "again", LABEL, found.scorer, with_rows=False) == found.digest


def test_an_svm_leaves_only_by_consent(tmp_path):
    scorer, _ = trained(tmp_path, "svm")
    with pytest.raises(InputError, match=f"holds {len(scorer.model.estimator.vectors)} rows"):
        write_export(tmp_path / "svm", LABEL, scorer, with_rows=False)
    assert not (tmp_path / "svm").exists()
    write_export(tmp_path / "svm", LABEL, scorer, with_rows=True)
    assert read_export(tmp_path / "svm").label == LABEL


def test_any_changed_added_or_missing_byte_is_refused(honest, tmp_path):
    whole = honest[0].read_bytes()
    places = [*np.linspace(0, len(whole) - 1, 200, dtype=int), *range(-100, 0)]
    flipped = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at:][1:] for at in places)
    for content in (
        *flipped,
        b"",
        whole[:-1],
        whole[: len(whole) // 2],
        whole + b" ",
        b"x" + whole,
    ):
        (tmp_path / "altered").write_bytes(content)
        with pytest.raises(InputError, match=r"altered is refused: it (was altered|is not an)"):
            read_export(tmp_path / "altered")


def forge(source, target, change, compression=zipfile.ZIP_STORED):
    """As someone who has read our code would: with both digests made to fit."""
    with zipfile.ZipFile(source) as archive:
        files, comment = {name: archive.read(name) for name in archive.namelist()}, archive.comment
    change(files)
    inner = hashlib.sha256()
    for name in sorted(n for n in files if n.startswith("scorer/") and n != "scorer/digest"):
        inner.update(f"{name[7:]}\0".encode() + hashlib.sha256(files[name]).digest())
    files["scorer/digest"] = inner.hexdigest().encode()
    with zipfile.ZipFile(target, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
        archive.comment = comment
    body = target.read_bytes()[:-64]
    target.write_bytes(body + hashlib.sha256(body).hexdigest().encode())
    return target


def adding(name, content=b"{}"):
    return lambda files: files.update({name: content})


def in_json(name, change):
    def edit(files):
        change(document := json.loads(files[name]))
        files[name] = json.dumps(document).encode()

    return edit


def in_arrays(**changes):
    def edit(files):
        arrays, out = dict(np.load(io.BytesIO(files[ESTIMATOR]))), io.BytesIO()
        np.savez(out, **arrays | {name: change(arrays[name]) for name, change in changes.items()})
        files[ESTIMATOR] = out.getvalue()

    return edit


class Trap:
    """Unpickling it leaves a file in the working folder."""

    def __reduce__(self):
        return open, ("sprung", "w")


def threshold(value):
    def change(recipe):
        recipe["thresholds"]["overall"][0]["threshold"] = value

    return in_json("scorer/recipe.json", change)


FORGERIES = {
    "parent folder": (adding("scorer/../../escaped.json"), "no part of a model"),
    "absolute path": (adding("/escaped.json"), "no part of a model"),
    "code": (adding("scorer/model/sitecustomize.py"), "no part of a model"),
    "pickle": (adding(ESTIMATOR, pickle.dumps(Trap())), "can be read"),
    "pickled array": (in_arrays(value=lambda _: np.array([Trap()])), "can be read"),
    "other weights": (in_arrays(value=lambda value: -value), "sample cases"),
    "endless tree": (in_arrays(left=np.zeros_like, right=np.zeros_like), "circle"),
    "class to import": (
        in_json("scorer/model/kind.json", lambda stamp: stamp.update(kind="os:system")),
        "cannot read a model of kind",
    ),
    "module as method": (
        in_json("scorer/recipe.json", lambda recipe: recipe.update(method="catalogue")),
        "none of thyroflow's",
    ),
    "huge patches": (adding("scorer/model/networks.json", b'{"patch_px": 99999}'), "larger"),
    "threshold of 7": (threshold(7), "not risks"),
    "threshold of NaN": (threshold(float("nan")), "not risks"),
    "name with a path": (in_json("export.json", lambda x: x.update(study="../x")), "can be read"),
    "later format": (in_json("export.json", lambda label: label.update(format=2)), "newer"),
    "no model": (lambda files: files.pop(ESTIMATOR), "can be read"),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forgery_with_fitting_digests_is_refused(honest, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    change, why = FORGERIES[name]
    with pytest.raises(InputError, match=why):
        read_export(forge(honest[0], tmp_path / "forged", change))
    assert [file.name for file in tmp_path.iterdir()] == ["forged"]


def test_what_would_unpack_without_bound_is_refused(honest, tmp_path, monkeypatch):
    assert read_export(forge(honest[0], tmp_path / "untouched", lambda _: None)).label == LABEL
    with pytest.raises(InputError, match="not packed as"):
        read_export(forge(honest[0], tmp_path / "deflated", lambda _: None, zipfile.ZIP_DEFLATED))
    monkeypatch.setattr("thyroflow.tasks.scoring.export_file._MOST_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="larger than any"):
        read_export(honest[0])
