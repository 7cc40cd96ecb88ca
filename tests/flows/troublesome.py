"""An extractor and a model for cases that say what to do with them."""

from pathlib import Path

import numpy as np

from tests.infra.chores import misbehave
from thyroflow.tasks.core.extractor import Column, Extractor, Features
from thyroflow.tasks.core.learner import Risks


class Troublesome(Extractor):
    cache_name = "Troublesome"

    log: str
    scale: float = 1

    def columns(self):
        return (Column("image", "image"),)

    def plan(self, inputs):
        return [(word,) for word in inputs.files["image"].read_text().split()]

    def measure(self, inputs, part):
        (word,) = part
        with Path(self.log).open("a") as log:
            log.write(word + "\n")
        if word == "rewrite":
            inputs.files["image"].write_text("7")
            return Features()
        if word == "once" and Path(self.log).read_text().count("once") == 1:
            raise OSError(28, "No space left on device")
        number = 0 if word == "once" else float(misbehave(None, word))
        return Features({"sum": number * self.scale}, arrays=({"ones": np.ones(int(number))},))

    def combine(self, parts):
        total = sum(part.values.get("sum", 0) for part in parts)
        return Features(
            {"sum": total}, arrays=tuple(each for part in parts for each in part.arrays)
        )


class TroublesomeModel:
    heavy = True

    def predict(self, data):
        return Risks(np.array([float(misbehave(None, word)) for word in data.table.word]))
