"""What a worker does with a case or one of its parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from thyroflow.flows.steps.feature_cache import FeatureCache
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.storage import Store
from thyroflow.registry.files import digest_files, fetch_files, require_unchanged
from thyroflow.tasks.core.case import CaseFiles
from thyroflow.tasks.core.case_errors import Fault, case_errors
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Extractor, Features, Overlay, Part
from thyroflow.tasks.core.feature_values import FeatureValues

R = TypeVar("R")
Failed = CaseError | Fault


@dataclass(frozen=True)
class ExtractionJob:
    extractor: Extractor
    cache: FeatureCache


@dataclass(frozen=True)
class ExtractionItem:
    key: str
    files: CaseFiles


@dataclass(frozen=True)
class Found:
    features: Features
    new: bool
    """Whether they were measured now, and not taken from the cache."""

    @classmethod
    def of(cls, features: Features, *, new: bool) -> Self:
        return cls(replace(features, values=FeatureValues.of(features.values)), new)


def digest(cache: Store, files: CaseFiles) -> dict[str, str] | Failed:
    return _guarded(lambda: digest_files(files, cache))


def extract_or_plan(job: ExtractionJob, item: ExtractionItem) -> Found | list[Part] | Failed:
    """Finish a case of one part. Of any other, return the plan, for the parts to be shared out."""
    if cached := job.cache.get(item.key):
        return Found.of(cached, new=False)

    def work() -> Features | list[Part]:
        inputs = fetch_files(item.files)
        parts = list(job.extractor.plan(inputs))
        if len(parts) > 1:
            return parts
        return job.extractor.combine([job.extractor.measure(inputs, part) for part in parts])

    found = _read(item, work)
    if isinstance(found, Features):
        return Found.of(job.cache.put(item.key, found), new=True)
    return found


def measure_part(job: ExtractionJob, work: tuple[ExtractionItem, Part]) -> Features | Failed:
    item, part = work
    if cached := job.cache.get(item.key, part):
        return cached
    found = _read(item, lambda: job.extractor.measure(fetch_files(item.files), part))
    return job.cache.put(item.key, found, part) if isinstance(found, Features) else found


def combine(
    job: ExtractionJob, work: tuple[ExtractionItem, Sequence[Features]]
) -> Features | Failed:
    item, parts = work
    found = _read(item, lambda: job.extractor.combine(parts))
    return job.cache.put(item.key, found) if isinstance(found, Features) else found


def draw(job: ExtractionJob, item: ExtractionItem) -> Sequence[Overlay] | Failed:
    features = job.cache.get(item.key) or Features()
    return _read(item, lambda: job.extractor.draw(fetch_files(item.files), features))


def _read(item: ExtractionItem, work: Callable[[], R]) -> R | Failed:
    def checked() -> R:
        found = work()
        require_unchanged(item.files)
        return found

    return _guarded(checked)


def _guarded(work: Callable[[], R]) -> R | Failed:
    try:
        with case_errors(ServiceError):
            return work()
    except CaseError as error:
        return CaseError(str(error), error.code)
    except Fault as fault:
        return Fault(fault.trace)
