"""The five methods, each an extractor with its default learner, and the catalogue of learners."""

from dataclasses import dataclass
from importlib import import_module

from thyroflow.tasks.core.extractor import Extractor

NAMES = ("clinical", "ct-nomogram", "ultrasound-radiomics", "cytomorphometry", "cytology-cnn")


@dataclass(frozen=True)
class Method:
    extractor: type[Extractor]
    learner: str
    synthetic: str
    """The module of `tasks.synthetic` whose `DEMO` generates this method's cohort."""
    size: str = ""
    """Part of the name of the feature that says how large a region was measured."""


def method_named(name: str) -> Method:
    """Import one method, so that a clinical study never pays for the imaging libraries."""
    method: Method = import_module(f"{__name__}.{name.replace('-', '_')}").METHOD
    return method
