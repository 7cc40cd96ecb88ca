"""A risk from the table alone: the covariates are the features."""

from thyroflow.tasks.core.extractor import Column, Extractor, Features, Inputs, Part
from thyroflow.tasks.methods import Method


class Clinical(Extractor):
    cache_name = "Clinical"

    def columns(self) -> tuple[Column, ...]:
        return ()

    def measure(self, inputs: Inputs, part: Part) -> Features:
        return Features()


METHOD = Method(Clinical, learner="logistic", synthetic="clinical")
