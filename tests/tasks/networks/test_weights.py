import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.tasks.patches import cohorts
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.methods.catalogue import load_model, save_model
from thyroflow.tasks.networks import backbones
from thyroflow.tasks.networks.encoder import Encoder, Network
from thyroflow.tasks.networks.weights import pretrained
from thyroflow.tasks.patches.learner import PatchNetwork


def test_weights_are_a_folder_beside_the_study_or_else_a_name_on_the_hub(tmp_path):
    def source(**options):
        return PatchNetwork.model_validate(options, context={"folder": tmp_path}).source

    (tmp_path / "local/dense").mkdir(parents=True)
    assert source() == "timm/densenet169.tv_in1k"
    assert source(weights="owner/name") == "owner/name"
    assert (
        source(weights="local/dense") == source(weights="local\\dense") == f"{tmp_path}/local/dense"
    )
    assert source(weights="absent") == f"{tmp_path}/absent"


def test_a_folder_without_the_right_weights_is_an_error_that_names_the_option(tmp_path):
    with pytest.raises(InputError, match=r"weights under \[model\].*no readable model.safetensors"):
        pretrained("small", str(tmp_path))
    file = tmp_path / "model.safetensors"
    file.write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="no readable"):
        pretrained("small", str(tmp_path))
    cohorts.small_weights(tmp_path)
    save_file({k: v for k, v in load_file(file).items() if k != "1.conv.weight"}, file)
    with pytest.raises(InputError, match="does not hold the layers of small"):
        pretrained("small", str(tmp_path))


@pytest.mark.slow
def test_a_failed_download_is_an_error_that_names_the_option(tmp_path):
    code = "import thyroflow.tasks.networks.weights as w; w._download('timm/densenet169.tv_in1k')"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HOME": str(tmp_path)}
        environment = os.environ | hub | {"no_proxy": "127.0.0.1"}
        run = subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True
        )
    assert "InputError: weights under [model]" in run.stderr.splitlines()[-1]


@pytest.mark.slow
def test_densenet_121_from_the_hub_trains_a_head_and_loads_again(tmp_path):
    cases = cohorts.darker_cancers(24)
    model = (
        PatchNetwork(backbone="densenet121", train_layers="head").fit(cases, SerialExecutor()).model
    )
    encoder = model.networks["colour"][0].encoder
    # Untrained statistics are exactly 1.
    assert abs(encoder.weights["norm5.running_var"] - 1).min() > 0
    save_model(model, tmp_path)
    alone = [load_model(tmp_path).predict(cases.data.take(np.array([5]))).risk[0]]
    np.testing.assert_allclose(alone, model.predict(cases.data).risk[5], atol=1e-5)
    odd = np.zeros((1, 75, 75, 3), np.uint8)
    assert model.networks["colour"][0].grad_cam(odd).shape == (1, 75, 75)
    spotted = np.full((1, 64, 64, 3), 255, np.uint8)
    spotted[0, :16, 48:] = 80
    seen = encoder.maps(spotted).sum(axis=(0, 1))
    assert seen[0, 3] > 0.99 * seen.sum()


def test_a_nucleus_twice_as_dense_as_its_cytoplasm_weighs_sixteen_times_as_much():
    pixels = np.full((3, 32, 32, 3), 255, np.uint8)
    pixels[0, :16, :16], pixels[0, :16, 16:], pixels[2] = 64, 128, 0
    light = backbones.intensities(pixels, backbones.own_device())
    cell, white, black = backbones.stain_weights(light, (2, 2)).cpu().numpy()[:, 0]
    assert cell[0, 0] / cell[0, 1] == pytest.approx(16, rel=0.02)
    assert cell[1].max() < 1e-6 and cell.mean() == pytest.approx(1)
    assert white == pytest.approx(1) and black == pytest.approx(1)


@pytest.mark.slow
def test_densenet_169_loads_from_a_folder_and_its_grad_cam_is_monais(tmp_path):
    import torch
    from monai.networks.nets import DenseNet169
    from monai.visualize import GradCAM

    torch.manual_seed(0)
    theirs = DenseNet169(spatial_dims=2, in_channels=3, out_channels=1).eval()
    save_file(backbones.weights_of(theirs), tmp_path / "model.safetensors")
    encoder = Encoder("densenet169", pretrained("densenet169", str(tmp_path)).weights)
    output = theirs.class_layers.out
    output.weight.data.abs_()
    ours = Network(encoder, output.weight.detach().numpy()[0].astype(float), 0)

    pixels = np.random.default_rng(0).integers(256, size=(1, 96, 96, 3), dtype=np.uint8)
    batch = backbones.standardised(backbones.intensities(pixels, torch.device("cpu")))
    theirs.class_layers.relu.inplace = False
    expected = GradCAM(theirs, "class_layers.relu", postprocessing=lambda x: x)(batch, class_idx=0)
    # MONAI's gradients include the mean over the 3 × 3 map.
    np.testing.assert_allclose(ours.grad_cam(pixels) / 9, expected.detach().numpy()[0], rtol=1e-3)
