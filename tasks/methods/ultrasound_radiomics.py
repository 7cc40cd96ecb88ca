"""Sonographic and radiomics features of a nodule, chosen by consensus for an SVM."""

from thyroflow.tasks.methods import Method
from thyroflow.tasks.ultrasound.extractor import UltrasoundRadiomics

METHOD = Method(
    UltrasoundRadiomics, learner="consensus-svm", synthetic="ultrasound", size="size_area_"
)
