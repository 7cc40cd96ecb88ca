"""The outliner on TN5000 and DDTI."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.measure import DATA
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.core.outline import NoduleOutlineOptions
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.ultrasound.extractor import BOX, UltrasoundRadiomics


@dataclass(frozen=True)
class Folder:
    """Checkpoints, so that a training which was stopped goes on."""

    path: Path

    def read(self, name: str) -> bytes | None:
        return (self.path / name).read_bytes() if (self.path / name).exists() else None

    def write(self, name: str, content: bytes) -> None:
        (self.path / "partial").write_bytes(content)
        (self.path / "partial").replace(self.path / name)


class Printing(SerialExecutor):
    def log_metric(self, name: str, value: float, step: int) -> None:
        print(f"{step} {name} {value:.3f} at {time.process_time() / 60:.1f} CPU-min", flush=True)


def read(table: str) -> pd.DataFrame:
    """With each row's `inputs`. Without patient IDs, rows that share a picture are one patient."""
    path = DATA / table
    rows = pd.read_csv(path, dtype={"case_id": str})
    rows["inputs"] = [
        Inputs(
            {name: path.parent / row[name] for name in ("image", "mask") if name in row},
            {name: float(row[name]) for name in BOX if name in row},
        )
        for row in rows.to_dict("records")
    ]
    rows["digest"] = [hashlib.sha256(i.files["image"].read_bytes()).digest() for i in rows.inputs]
    rows["patient"] = pd.factorize(rows.get("patient_id", rows.digest))[0]
    return rows


def outliner(rows: pd.DataFrame, path: Path, epochs: int | None = None) -> StoredNetwork:
    """Trained on these rows, unless `path` has it already."""
    if not path.exists():
        extractor, start = UltrasoundRadiomics(scale="pixels"), time.process_time()
        options = NoduleOutlineOptions(learn=True, epochs=epochs)
        examples = [extractor.outline_example(each, options) for each in rows.inputs]
        executor = Printing(Folder(path.parent))
        learnt = extractor.learn_outliner(examples, list(rows.patient), options, executor)
        path.write_bytes(learnt.content)
        print(f"Trained on {len(rows):,} in {(time.process_time() - start) / 60:.1f} CPU-minutes.")
    return StoredNetwork.from_bytes(path.read_bytes())


if __name__ == "__main__":
    import sys

    outliner(read("ultrasound-tn5000/development.csv"), Path(sys.argv[1]) / "tn5000.safetensors")
