"""From a table of CT cases to the gate's judgement, in one process."""

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.gate import judge
from thyroflow.tasks.evaluation.options import Limits
from thyroflow.tasks.learners.nomogram import LassoNomogram


def labelled(table, folder, extractor, covariates):
    names = [column.name for column in extractor.columns()]
    found = [
        extractor.extract(Inputs({name: folder / row[name] for name in names if row.get(name)}))
        for row in table.to_dict("records")
    ]
    features = pd.DataFrame([case.values for case in found])
    replicates = {
        reader: pd.DataFrame([case.replicates.get(reader, {}) for case in found])
        for reader in found[0].replicates
    }
    data = Dataset(features.join(table[list(covariates)]), covariates, tuple(features))
    patients = pd.factorize(table.patient_id)[0]
    return Labelled(data, table.malignant.to_numpy() == 1, patients, replicates)


def judged(cases, quarter=0):
    """Every fourth patient is held out."""
    held = cases.patients % 4 == quarter
    training, validation = cases.take(np.flatnonzero(~held)), cases.take(np.flatnonzero(held))
    risks = LassoNomogram().fit(training, SerialExecutor()).model.predict(validation.data)
    served = np.ones(len(validation), bool)
    return judge(Evidence(validation, risks.risk, served, risks.compared, 0, 0, 0, None), Limits())
