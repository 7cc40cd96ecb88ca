"""The family of each term, which is the first word of a feature's name."""

from collections import Counter

import numpy as np

from thyroflow.tasks.core.dataset import Texts
from thyroflow.tasks.learners.design import Design

_MAX_FAMILIES = 16


def families_of(design: Design) -> Texts:
    """(terms,). Covariates are `demographic`, but for `site`, which says where the nodule is."""
    columns = [term.column for term in design.terms]
    words = [column.partition("_")[0] for column in columns]
    sizes = Counter(word for word, own in zip(words, design.is_feature, strict=True) if own)
    known = {word for word, size in sizes.most_common(_MAX_FAMILIES) if size > 1}
    features = [word if word in known else "other" for word in words]
    covariates = ["position" if name.lower() == "site" else "demographic" for name in columns]
    return np.where(design.is_feature, np.array(features, str), np.array(covariates, str))
