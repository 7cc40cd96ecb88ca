"""PyRadiomics' features, from compiled kernels that load only when a region is measured."""

from thyroflow.tasks.radiomics.extractor import extract_features

__all__ = ["extract_features"]
