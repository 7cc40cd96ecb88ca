import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError
from scipy.ndimage import binary_dilation

from tests.tasks.learners.cohorts import explained
from tests.tasks.patches import cohorts
from tests.tasks.patches.cohorts import SETTINGS, labelled, noise_case
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.evaluation.auc import auc, fold_aucs
from thyroflow.tasks.methods.catalogue import load_model, save_model
from thyroflow.tasks.networks.encoder import Encoder
from thyroflow.tasks.patches import linear_probe
from thyroflow.tasks.patches.extractor import CellPatches
from thyroflow.tasks.patches.learner import PatchNetwork
from thyroflow.tasks.patches.view import grey
from thyroflow.tasks.report.model_sections import (
    training_sections,
)
from thyroflow.tasks.report.patches.risk_bands import brenner, nuclear_areas_um2
from thyroflow.tasks.report.sections import Figure
from thyroflow.tasks.synthetic.clusters import DEMO, cluster


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's fit on 120 patients, its workbench, and 60 other patients."""
    folder, extractor = tmp_path_factory.mktemp("clusters"), CellPatches(**SETTINGS["features"])
    table, executor = DEMO.generate(folder, 180, 0), SerialExecutor()
    files = ({"image": folder / row.image, "ri": folder / row.ri} for row in table.itertuples())
    cases = labelled([extractor.extract(Inputs(each)).arrays for each in files], table.malignant)
    fit = PatchNetwork(**SETTINGS["model"]).fit(cases.take(np.arange(120)), executor)
    return fit, executor, cases.take(np.arange(120, 180))


@pytest.fixture
def probe(tmp_path):
    weights = cohorts.small_weights(tmp_path / "weights")
    return PatchNetwork(backbone="small", weights=weights, train_layers="head", head="mlp")


def test_both_modalities_together_beat_each_alone(demo):
    fit, _, new = demo
    risks = fit.model.predict(new.data)
    both, alone = (
        auc(new.outcome, risks.risk),
        {n: auc(new.outcome, r) for n, r in risks.compared.items()},
    )
    assert alone.keys() == fit.out_of_fold.compared.keys() == {"colour alone", "RI alone"}
    assert both > max(alone.values()) + 0.05
    assert min(alone.values()) > 0.6


@pytest.mark.parametrize("modality", ["colour", "ri"])
def test_grad_cam_falls_on_the_planted_structures(demo, modality):
    def patch(pixels):
        return np.asarray(Image.fromarray(pixels[24:72, 24:72]).resize((32, 32)))

    rng = np.random.default_rng(1)
    drawn = [each for _ in range(40) if patch((each := cluster(rng, modality)).planted).sum() > 20]
    pictures = [
        d.colour if modality == "colour" else grey(d.tomogram.max(0), (1.33, 1.4)) for d in drawn
    ]
    pixels, planted = (
        np.array(list(map(patch, pictures))),
        np.array([patch(d.planted) for d in drawn]),
    )
    cams = np.mean([network.grad_cam(pixels) for network in demo[0].model.networks[modality]], 0)
    near = binary_dilation(planted, np.ones((1, 3, 3)))
    hits = np.mean([n.flat[cam.argmax()] for n, cam in zip(near, cams, strict=True)])
    assert near.mean() < 0.2
    assert hits >= 0.9


def test_a_risk_is_the_same_alone_in_a_batch_on_a_worker_and_after_loading(demo, tmp_path):
    fit, _, new = demo
    batch = fit.model.predict(new.data)
    alone = [fit.model.predict(new.data.take(np.array([row]))).risk[0] for row in range(20)]
    np.testing.assert_allclose(alone, batch.risk[:20], atol=1e-5)
    save_model(fit.model, tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".npz", ".safetensors"}
    sent = pickle.dumps(fit.model)
    assert b"torch" not in sent
    for twin in (load_model(tmp_path), pickle.loads(sent)):
        risks = twin.predict(new.data)
        np.testing.assert_allclose(risks.risk, batch.risk, atol=1e-9)
        np.testing.assert_allclose(
            risks.compared["RI alone"], batch.compared["RI alone"], atol=1e-9
        )
        sample = twin.predict(twin.sample()).risk
        assert np.isfinite(sample).all()
        np.testing.assert_allclose(sample, fit.model.predict(fit.model.sample()).risk, atol=1e-9)


def test_curves_are_logged_for_each_modality_and_fold(demo):
    logged = {(name, step) for name, _, step in demo[1].metrics}
    assert len(logged) == 2 * 3 * 2 * SETTINGS["model"]["epochs"]
    assert ("ri_fold3_inner_loss", 2) in logged


def figures(sections):
    return {b.name: b for section in sections for b in section.blocks if isinstance(b, Figure)}


def test_the_explanation_draws_heat_maps_and_states_the_models_risk(demo):
    fit, _, new = demo
    case = new.data.take(np.array([1]))
    (section,) = explained(fit.model, new, case)
    assert figures([section]).keys() == {"heat-map-1", "grad-cam-colour", "grad-cam-ri"}
    assert section.blocks[-2].rows[0][1] == pytest.approx(fit.model.predict(case).risk[0])


@pytest.mark.slow
def test_the_report_has_its_figures_and_measures_nuclei(demo):
    sections = training_sections(demo[0])
    paired = {f"{kind}-{m}" for kind in ("grad-cam", "risk-bands") for m in ("colour", "ri")}
    assert figures(sections).keys() == {"network-losses", "t-sne", *paired}
    assert len(sections[0].blocks[-1].rows) == 4
    bands = sections[-1].blocks[-1]
    areas = [row[bands.header.index("mean nuclear area (µm²)")] for row in bands.rows]
    # The generator's radii run from 3.4 to 4.4 µm.
    assert np.median([area for area in areas if area]) == pytest.approx(48, rel=0.15)


@pytest.mark.slow
def test_the_report_of_one_modality_without_colour(probe):
    sections = training_sections(probe.fit(cohorts.darker_cancers(24, ["ri"]), SerialExecutor()))
    assert figures(sections).keys() == {"network-losses", "t-sne", "grad-cam-ri", "risk-bands-ri"}
    assert sections[-1].blocks[-1].header == ("patch risk", "patches", "mean Brenner gradient")


@pytest.mark.slow
def test_nuclei_cut_by_a_patchs_edge_are_not_measured():
    y, x = np.mgrid[:128, :128] * 0.25
    nuclei = (np.hypot(y - 16, x - 16) < 4) | (np.hypot(y - 2, x - 28) < 4)
    patch = np.where(nuclei[..., None], (70, 60, 120), (170, 200, 210)).astype(np.uint8)
    assert list(nuclear_areas_um2(patch, 0.25)) == pytest.approx([np.pi * 16], rel=0.06)


def test_brenner_gradient_of_a_ramp():
    assert brenner(np.tile(np.arange(0, 18, 3, dtype=np.uint8), (1, 5, 1))) == [5 * 4 * 6**2]


def test_a_frozen_trunk_is_stored_once_and_sees_each_patch_once(probe, tmp_path, monkeypatch):
    cases, seen, embed = cohorts.darker_cancers(40, ["colour", "ri"]), [], Encoder.embed
    monkeypatch.setattr(
        Encoder, "embed", lambda t, pixels: seen.append(len(pixels)) or embed(t, pixels)
    )
    fit = probe.fit(cases, SerialExecutor())
    assert sum(seen) == 2 * 140
    assert auc(cases.outcome, fit.model.predict(cases.data).risk) > 0.9
    assert sum(seen) == 4 * 140
    save_model(fit.model, tmp_path / "model")
    assert len(list((tmp_path / "model").glob("trunk-*"))) == 1
    assert not [
        f for f in (tmp_path / "model").iterdir() if tmp_path.name.encode() in f.read_bytes()
    ]


def test_a_cohort_too_large_to_hold_is_sampled_and_still_mapped_whole(probe, monkeypatch):
    monkeypatch.setattr(linear_probe, "MOST_PATCHES", 40)
    cases = cohorts.darker_cancers(40)
    assert auc(cases.outcome, probe.fit(cases, SerialExecutor()).out_of_fold.risk) > 0.9


def test_covariates_enter_the_head_and_are_compared_alone(probe, tmp_path):
    rng, outcome = np.random.default_rng(0), np.arange(60) % 2
    age, sex = 50 + 20 * outcome + rng.normal(0, 6, 60), rng.choice(["F", "M"], 60)
    cases = labelled([noise_case(rng) for _ in outcome], outcome, age=age, sex=sex)
    fit = probe.fit(cases, SerialExecutor())
    found = {name: auc(cases.outcome, risk) for name, risk in fit.out_of_fold.compared.items()}
    assert min(auc(cases.outcome, fit.out_of_fold.risk), found["covariates alone"]) > 0.9
    assert found["images alone"] < 0.7

    save_model(fit.model, tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert model.inputs == ("age", "sex")
    table = cases.data.table.assign(sex=["X", *sex[1:]], age=[*age[:-1], np.nan])
    risks = model.predict(replace(cases.data, table=table))
    assert list(np.isnan(risks.risk)) == [True] + [False] * 59
    assert risks.compared.keys() == found.keys()


def test_a_case_with_other_modalities_gets_no_risk(demo, probe):
    rng = np.random.default_rng(0)
    kinds = (["colour"], ["ri"], ["colour", "ri"])
    cases = labelled([noise_case(rng, modalities=kind) for kind in kinds], [0, 0, 0])
    assert list(np.isnan(demo[0].model.predict(cases.data).risk)) == [True, True, False]
    of_ri = probe.fit(cohorts.darker_cancers(24, ["ri"]), SerialExecutor()).model
    assert list(np.isnan(of_ri.predict(cases.data).risk)) == [True, False, True]
    with pytest.raises(InputError, match=r"2 have image and 2 have ri\. Set modalities"):
        probe.fit(cases, SerialExecutor())


def test_a_head_on_random_weights_is_refused():
    with pytest.raises(ValidationError, match="needs trained weights"):
        PatchNetwork(weights="None", train_layers="head")


@pytest.mark.long
@pytest.mark.parametrize("layers", ["head", "all"])
def test_nothing_is_learnt_from_shuffled_outcomes(probe, layers):
    """Each patient has two cases with the same look, which a leak between folds would reward."""
    changes = {"train_layers": layers, "head": "xgboost", "epochs": 4, "learning_rate": 0.005}
    patients, per_fold, held_out = np.arange(160) // 2, [], []
    for seed in range(50):
        rng = np.random.default_rng(seed)
        looks = rng.integers(-40, 40, (80, 1, 2, 2, 3)).repeat(16, 2).repeat(16, 3)
        arrays = [noise_case(rng, shift=looks[patient], count=2) for patient in patients]
        cases = labelled(arrays, rng.permutation(np.arange(80) % 2)[patients], patients)
        training, new = cases.take(np.arange(100)), cases.take(np.arange(100, 160))
        fit = probe.model_copy(update=changes | {"seed": seed}).fit(training, SerialExecutor())
        per_fold += [*fold_aucs(training.outcome, fit.out_of_fold.risks, fit.out_of_fold.folds)]
        held_out.append(auc(new.outcome, fit.model.predict(new.data).risk))
    print(f"per fold {np.mean(per_fold):.3f}, held out {np.mean(held_out):.3f}")  # noqa: T201
    assert 0.47 <= np.mean(per_fold) <= 0.53
    assert 0.47 <= np.mean(held_out) <= 0.53
