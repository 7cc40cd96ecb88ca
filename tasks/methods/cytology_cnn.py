"""Patch networks on cell clusters or slides, in colour, refractive index or both."""

from thyroflow.tasks.methods import Method
from thyroflow.tasks.patches.extractor import CellPatches

METHOD = Method(CellPatches, learner="patch-network", synthetic="clusters", size="n_patches")
