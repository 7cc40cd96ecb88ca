"""How often the drift rule alerts falsely, and how soon it finds a real change.

python -m benchmarks.drift_rates [YEARS]

A synthetic year has 20 cases a night with 1,409 features, and a look at the last 14 nights each
night. An alert is counted when a night finds drift and the night before did not.
"""

import sys

import numpy as np

from tests.tasks.evaluation.nights import false_alerts, nights_of_drift

if __name__ == "__main__":
    years = int(sys.argv[1]) if len(sys.argv) > 1 else 4
    for training in (60, 200, 600):
        alerts = [false_alerts(training, seed) for seed in range(years)]
        # From the 15th night, a tenth of the features stand one SD higher.
        delays = [
            np.argmax([*nights_of_drift(training, seed, 28, change_on=14)[14:], True]) + 1
            for seed in range(years)
        ]
        print(
            f"{training} training cases: {sum(alerts)} false alerts in {years} years; "
            f"a change is found after {min(delays)} to {max(delays)} nights"
        )
