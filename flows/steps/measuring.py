"""What a worker does with a case or one of its parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from thyroflow.flows.steps.feature_cache import FeatureCache
from thyroflow.infra.errors import ServiceError
from thyroflow.registry.files import CaseFiles
from thyroflow.tasks.core.case_errors import case_errors
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Extractor, Features, Overlay, Part

R = TypeVar("R")


@dataclass(frozen=True)
class Job:
    extractor: Extractor
    cache: FeatureCache


@dataclass(frozen=True)
class Task:
    key: str
    files: CaseFiles


def begin(job: Job, task: Task) -> Features | list[Part] | CaseError:
    """Finish a case of one part. Of any other, return the plan, for the parts to be shared out."""

    def work() -> Features | list[Part]:
        inputs = task.files.fetch()
        parts = list(job.extractor.plan(inputs))
        if len(parts) > 1:
            return parts
        return job.extractor.combine([job.extractor.measure(inputs, part) for part in parts])

    found = _tried(task, work)
    return job.cache.put(task.key, found) if isinstance(found, Features) else found


def measure_part(job: Job, item: tuple[Task, Part]) -> Features | CaseError:
    task, part = item
    if cached := job.cache.get(task.key, part):
        return cached
    found = _tried(task, lambda: job.extractor.measure(task.files.fetch(), part))
    return job.cache.put(task.key, found, part) if isinstance(found, Features) else found


def combine(job: Job, item: tuple[Task, Sequence[Features]]) -> Features | CaseError:
    task, parts = item
    found = _tried(task, lambda: job.extractor.combine(parts))
    return job.cache.put(task.key, found) if isinstance(found, Features) else found


def draw(job: Job, task: Task) -> Sequence[Overlay] | CaseError:
    features = job.cache.get(task.key) or Features()
    return _tried(task, lambda: job.extractor.draw(task.files.fetch(), features))


def _tried(task: Task, work: Callable[[], R]) -> R | CaseError:
    try:
        with case_errors(ServiceError):
            found = work()
            task.files.require_unchanged()
    except CaseError as error:
        return CaseError(str(error))
    return found
