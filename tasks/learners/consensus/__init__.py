"""An SVM on the features that most often survive three steps of selection in bootstraps."""

from thyroflow.tasks.learners.consensus.learner import ConsensusSvm
from thyroflow.tasks.learners.consensus.model import ConsensusModel

__all__ = ["ConsensusModel", "ConsensusSvm"]
