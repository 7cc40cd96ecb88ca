"""A nomogram from CT radiomics and the covariates."""

from thyroflow.tasks.methods import Method
from thyroflow.tasks.radiomics.extractor import CtRadiomics

METHOD = Method(CtRadiomics, learner="lasso-nomogram", synthetic="ct", size="shape_VoxelVolume")
