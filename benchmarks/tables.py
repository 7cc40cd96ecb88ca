"""Reading a synthetic cohort into checked cases, beside pandas loading the same file unchecked."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.measure import Ratio, cpu_seconds, print_ratios
from thyroflow.tasks.study.cohort import read_cohort
from thyroflow.tasks.study.file import load_study
from thyroflow.tasks.synthetic.clinical import generate
from thyroflow.tasks.tables.output import write_table

PEERS = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".xlsx": pd.read_excel}


def compare(frame: pd.DataFrame, suffix: str, folder: Path) -> Ratio:
    table, study = folder / f"cases{suffix}", folder / "study.toml"
    write_table(frame, table, suffix)
    study.write_text(
        'name = "tables"\nmethod = "clinical"\n'
        f'[cohort]\ntable = "{table.name}"\noutcome = "malignant"\ncovariates = "*"\n'
    )
    works = partial(PEERS[suffix], table), partial(read_cohort, load_study(study))
    peer, ours = (cpu_seconds(work, 1, warm=False) for work in works)
    return Ratio(f"{len(frame):,} rows × {frame.shape[1]:,} columns, {suffix}", "s", peer, ours)


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        # Without case_id, so that every row is digested as well.
        long = generate(folder, 100_000, 0).drop(columns="case_id")[:100_000]
        noise = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 1000))).add_prefix("f")
        wide = long[["patient_id", "malignant"]][:400].join(noise)
        tables = [(long[:10_000], ".csv"), (long, ".csv"), (long, ".parquet")]
        tables += [(long[:10_000], ".xlsx"), (wide, ".csv")]
        print_ratios("pandas", [compare(frame, suffix, folder) for frame, suffix in tables])


if __name__ == "__main__":
    main()
