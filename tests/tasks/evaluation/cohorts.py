"""Synthetic risks whose true AUC and calibration are known."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pandas as pd
from scipy.special import expit

from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.evidence import Evidence


def draw(rng, patients, auc=0.8, most_cases=1):
    """(outcome, risk, patients) with calibrated risks. Half of all cases are positive.

    A patient's cases mostly share their outcome, and 60% of the noise in their risks.
    """
    owner = np.repeat(np.arange(patients), rng.integers(1, most_cases + 1, patients))
    outcome = (rng.random(patients) < 0.5)[owner] ^ (rng.random(len(owner)) < 0.15)
    noise = 0.6**0.5 * rng.normal(size=patients)[owner] + 0.4**0.5 * rng.normal(size=len(owner))
    gap = 2**0.5 * NormalDist().inv_cdf(auc)
    return outcome, expit(gap * (noise + gap * (outcome - 0.5))), owner


def labelled(outcome, patients=None, strata=None, **columns):
    table = pd.DataFrame(columns, index=range(len(outcome)))
    return Labelled(
        Dataset(table, tuple(columns), strata=None if strata is None else np.array(strata, str)),
        np.array(outcome, bool),
        np.arange(len(outcome)) if patients is None else np.asarray(patients),
    )


def evidence_of(outcome, risk, patients=None, strata=None, **changes):
    cases, served = labelled(outcome, patients, strata), np.ones(len(outcome), bool)
    return replace(Evidence(cases, np.array(risk, float), served, {}, 0, 0, 0.0, None), **changes)


def out_of_fold(risk, folds=1):
    risks = np.atleast_2d(np.array(risk, float))
    return OutOfFold(risks, np.broadcast_to(np.arange(risks.shape[1]) % folds, risks.shape))


def scanner(rng, features):
    """A source of tables like radiomics': correlated, skewed, heavy-tailed, tied and constant."""
    loadings = rng.normal(size=(12, features))
    loadings *= 0.8 / np.linalg.norm(loadings, axis=0)
    shapes = [
        lambda z: z,
        lambda z: np.exp(2 * z),
        lambda z: np.sinh(2 * z) * 1e6,
        lambda z: np.floor(np.exp(z)),
        lambda z: np.maximum(z - 1.5, 0),
        lambda z: (z > 2).astype(float),
        lambda z: np.where(z > -1.8, z, np.nan),
        np.zeros_like,
    ]
    names = [f"f{number}" for number in range(features)]

    def table(cases, shift=0.0):
        z = rng.normal(size=(cases, 12)) @ loadings + 0.6 * rng.normal(size=(cases, features))
        z += shift
        for number, shape in enumerate(shapes):
            z[:, number :: len(shapes)] = shape(z[:, number :: len(shapes)])
        return pd.DataFrame(z, columns=names)

    return table
