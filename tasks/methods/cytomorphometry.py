"""A risk from the size, shape, colour and arrangement of the nuclei in a smear."""

from thyroflow.tasks.cytology.extractor import Cytomorphometry
from thyroflow.tasks.methods import Method

METHOD = Method(Cytomorphometry, learner="stepwise", synthetic="smears")
