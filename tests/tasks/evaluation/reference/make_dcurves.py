"""Writes dcurves.json: the net benefit of r.json's full model, by the Python package dcurves.

python make_dcurves.py path/to/thyroid_clean.csv
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from dcurves import dca

weights = json.loads(Path("r.json").read_text())["models"]["full"]
held = pd.read_csv(sys.argv[1]).query("id % 2 == 0").assign(**{"(Intercept)": 1})
held["full"] = (1 / (1 + np.exp(-held[list(weights)] @ list(weights.values())))).round(6)
thresholds = [percent / 100 for percent in range(5, 100, 5)]
curves = dca(data=held, outcome="mal", modelnames=["full"], thresholds=thresholds)
found = {name: list(curves.net_benefit[curves.model == name]) for name in ("full", "all")}
document = {"version": version("dcurves"), "thresholds": thresholds, **found}
Path("dcurves.json").write_text(json.dumps(document, indent=2) + "\n")
