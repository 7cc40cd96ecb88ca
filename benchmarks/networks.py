"""Scoring from files beside the bare network, and memory at ten times the cases.

    python -m benchmarks.networks [CASES]

Cases are synthetic PNG files of 768 pixels a side, cut with the default options. Scoring covers
decoding, finding tissue, cutting, writing the cache, streaming it back, the network and the head.
The bare network is the same DenseNet-121, on patches that are already tensors in memory.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.measure import Ratio, cpu_seconds, peak_megabytes, print_ratios
from thyroflow.flows.steps.feature_cache import FeatureCache
from thyroflow.infra.storage import Store
from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.extractor import Arrays, Inputs
from thyroflow.tasks.methods.catalogue import load_model, save_model
from thyroflow.tasks.networks.encoder import Encoder, Network
from thyroflow.tasks.networks.weights import DEFAULTS, pretrained
from thyroflow.tasks.patches.dataset import PatchDataset
from thyroflow.tasks.patches.extractor import CellPatches
from thyroflow.tasks.patches.heads import HeadSpec, MappedCases, fit_head
from thyroflow.tasks.patches.model import PatchModel
from thyroflow.tasks.synthetic.clusters import cluster

EXTRACTOR = CellPatches(um_per_px=0.102)
FOLDS = 3


def build_model() -> PatchModel:
    """The whole DenseNet, once per patch, and the default head on made-up heat maps."""
    rng = np.random.default_rng(0)
    encoder = Encoder("densenet121", pretrained("densenet121", DEFAULTS["densenet121"]).weights)
    networks = [Network(encoder, rng.normal(0, 0.03, 1024), 0) for _ in range(FOLDS)]
    maps, rows = rng.random((300, 1, 3)), np.arange(300)
    cases = Labelled(Dataset(pd.DataFrame(index=rows)), rng.random(300) < maps[:, 0, 0], rows)
    mapped = MappedCases(cases, rows[None] % FOLDS, list(maps))
    head, _ = fit_head(mapped, HeadSpec("xgboost", (0, 1, 2), (), 0))
    return PatchModel(EXTRACTOR.patch_px, {"colour": networks}, head, {}, {})


def cached(folder: Path, count: int) -> Dataset:
    cache = FeatureCache(Store(tempfile.mkdtemp(dir=folder)))
    arrays: list[tuple[Arrays, ...]] = []
    for number in range(count):
        inputs, key = Inputs({"image": folder / f"{number}.png"}), f"{number:032}"
        parts = [cache.put(key, EXTRACTOR.measure(inputs, p), p) for p in EXTRACTOR.plan(inputs)]
        arrays.append(EXTRACTOR.combine(parts).arrays)
    return Dataset(pd.DataFrame(index=range(count)), arrays=tuple(arrays))


def load_and_score(folder: Path, count: int) -> None:
    load_model(folder / "model").predict(cached(folder, count))


def main(count: int) -> None:
    import torch

    from thyroflow.tasks.networks import backbones

    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        folder, rng, model = Path(name), np.random.default_rng(0), build_model()
        save_model(model, folder / "model")
        for number in range(10 * count):
            picture = Image.fromarray(cluster(rng, None).colour).resize((768, 768))
            noisy = np.asarray(picture) + rng.integers(4, size=(768, 768, 3), dtype=np.uint8)
            Image.fromarray(noisy).save(folder / f"{number}.png", compress_level=3)

        patches, cpu = PatchDataset.of(cached(folder, count).arrays or ()), torch.device("cpu")
        batches = [
            backbones.standardised(backbones.intensities(pixels, cpu))
            for pixels in patches.batches("colour", np.arange(len(patches)))
        ]
        bare = backbones.Classifier("densenet121")
        bare.encoder.load_state_dict(
            backbones.tensors_of(model.networks["colour"][0].encoder.weights)
        )
        backbones.placed(bare, cpu)
        with torch.inference_mode():
            peer = cpu_seconds(lambda: [bare(batch) for batch in batches], repeats=2)
        ours = cpu_seconds(lambda: model.predict(cached(folder, count)), repeats=2)
        each = 1000 / len(patches)
        print_ratios("bare network", [Ratio("per patch", "CPU ms", peer * each, ours * each, 0.8)])
        print(
            f"\n{peer / ours:.0%} of the bare network's {len(patches) / peer:.1f} patches a second"
        )
        few, many = (peak_megabytes(load_and_score, folder, n) for n in (count, 10 * count))
        print(f"Peak memory: {few:.0f} MB for {count} cases, {many:.0f} MB for {10 * count}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 8)
