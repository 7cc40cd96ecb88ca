import numpy as np
import pytest

from tests.tasks.networks.tiny import tiny_encoder
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.networks.published_encoder import published_encoder
from thyroflow.tasks.networks.vision_transformer import built
from thyroflow.tasks.ultrasound.extractor import UltrasoundRadiomics

# Every 192nd value from transformers 5.27's AutoModel on the same picture: the class token and the
# mean of the central 8 × 8 tokens, of layernorm(hidden_states[8]) and of last_hidden_state.
DINOV2 = [-0.5229, 0.5277, 1.302, -0.9573, 1.4215, -0.7126, 0.1945, 0.0156]
VIT = [-0.3859, -0.0984, -0.2912, 1.4452, 0.4644, 0.3344, -0.2518, 0.7544]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        pytest.param("facebook/dinov2-small", DINOV2, marks=pytest.mark.slow),
        pytest.param(
            "google/vit-base-patch16-224", VIT, marks=[pytest.mark.slow, pytest.mark.long]
        ),
    ],
)
def test_the_embedding_is_that_of_the_publishers_library(name, expected):
    network = built(published_encoder(name))
    y, x = np.indices((network.side_px, network.side_px))
    found = network.embed(((y * y // 7 + 3 * x) % 256).astype(np.uint8))
    assert found[::192][:8] == pytest.approx(expected, abs=2e-4)


def test_cache_keys_follow_the_weights_and_not_their_folder(tmp_path):
    def signature(**options):
        return UltrasoundRadiomics(**options).settled({"image": 1}).signature(2)

    first, moved, other = (
        signature(encoder=str(tiny_encoder(tmp_path / name, seed)))
        for name, seed in (("a", 0), ("b", 0), ("a", 1))
    )
    assert first == moved != other
    assert str(tmp_path) not in str(first)
    assert not {"encoder", "networks"} & {*signature()[2], *UltrasoundRadiomics().model_dump()}


def test_a_folder_that_holds_no_such_network_is_refused_with_its_cause(tmp_path):
    with pytest.raises(InputError, match="type resnet"):
        published_encoder(str(tiny_encoder(tmp_path, model_type="resnet")))
    with pytest.raises(InputError, match="lacks the layers"):
        published_encoder(str(tiny_encoder(tmp_path, num_hidden_layers=12)))
    (tiny_encoder(tmp_path) / "model.safetensors").write_text("version https://git-lfs")
    for folder in (tmp_path, tmp_path / "missing"):
        with pytest.raises(InputError, match=r"encoder under \[features\].*Copy all three"):
            published_encoder(str(folder))
